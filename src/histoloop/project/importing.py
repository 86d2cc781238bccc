"""Bringing label files into the log."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from histoloop.errors import HistoloopError, SlideError, finish_batch
from histoloop.labels.classes import MARKS
from histoloop.labels.coverage import Outline
from histoloop.labels.formats import read_labels
from histoloop.labels.history import Purpose, Source
from histoloop.labels.reading import shapes_in
from histoloop.labels.shapes import Layer, Shape, area_of, flatten
from histoloop.labels.updates import uncovered
from histoloop.progress import progress
from histoloop.project.catalog import find
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels, label_edit, new_id
from histoloop.project.pairing import Pairing, label_files
from histoloop.project.slide_list import Sources, as_paths
from histoloop.project.workspace import Workspace
from histoloop.slides.glass import cached_glass

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Imported:
    file: Path
    slide: str
    mm2: dict[str, float]  # By class.
    changed: bool  # False where the log already had exactly this.


def import_labels(
    workspace: Workspace,
    sources: Sources,
    slide: str | None,
    mapping: Mapping[str, str],
    reader: str,
    purpose: Purpose,
    replace: bool,
) -> list[Imported]:
    entries = workspace.catalog.current()
    files, pairing = given_files(sources, workspace.catalog.all()), Pairing(entries)
    chosen = find(entries, slide) if slide else None
    action, imported, failures = new_id(), [], []
    seen: dict[object, Path] = {}
    with workspace.lock("import", "importing"), progress("Importing", len(files)) as advance:
        labels = workspace.log.snapshot()
        matcher, reader = workspace.matcher(labels, mapping), labels.reader(reader)
        for file in files:
            try:
                entry = chosen or pairing.slide_of(file)
                content = read_labels(file, entry.slide)
                source = Source.ACCEPTED if content.model else Source.IMPORTED
                edit = label_edit(
                    entry,
                    reader,
                    source,
                    purpose,
                    origin=file.name,
                    model=content.model,
                    action=action,
                )
                if (other := seen.setdefault(edit.import_key, file)) != file:
                    raise _would_replace(f"{file} has the same name as {other}.", entry)
                shapes = shapes_in(content, file, entry.slide, matcher)
                same = [e for e in labels.edits_on(entry) if e.import_key == edit.import_key]
                earlier = labels.shapes(same[-1]) if same else []
                if not replace:
                    _refuse_loss(file, entry, earlier, shapes, labels)
            except HistoloopError as error:
                failures.append(str(error))
                continue
            finally:
                advance(1)
            if changed := shapes != earlier:
                workspace.log.append(edit, shapes)
            if content.model:
                log.info(
                    "%s is a model's map: it may be trained on, but is never truth.", file.name
                )
            layer = flatten(shapes)
            _warn_of_placing(workspace, file, entry, layer, labels)
            names = _names(labels)
            mm2 = {names[c]: entry.slide.mm2(area_of(layer[c])) for c in names if c in layer}
            imported.append(Imported(file, entry.name, mm2, changed))
    return finish_batch(imported, failures)


def given_files(sources: Sources, entries: Sequence[Entry]) -> list[Path]:
    files = []
    for path in as_paths(sources):
        if not path.exists():
            raise HistoloopError(f"{path} does not exist.\nGive label files, or a folder of them.")
        found = label_files(path, entries) if path.is_dir() else [path]
        if not found:
            raise HistoloopError(f"There are no GeoJSON files or masks in {path}.\nCheck the path.")
        files += found
    return list(dict.fromkeys(files))


def _names(labels: Labels) -> dict[int, str]:
    return {c.id: c.name for c in labels.classes} | {mark: name for name, mark in MARKS.items()}


def _refuse_loss(
    file: Path, entry: Entry, earlier: Sequence[Shape], shapes: Sequence[Shape], labels: Labels
) -> None:
    if lost := uncovered(earlier, shapes):
        names, areas = _names(labels), defaultdict[str, float](float)
        for meaning, geometry in lost:
            areas[names[meaning]] += entry.slide.mm2(geometry.area)
        listed = ", ".join(f"{mm2:.3g} mm² of {name}" for name, mm2 in areas.items())
        x, y, *_ = max((shape.geometry for shape in lost), key=lambda g: g.area).bounds
        raise _would_replace(
            f"{file.name} was imported before, and some of those labels are gone from it or have "
            f"another class: {listed} (the largest near x {x:.0f}, y {y:.0f}).",
            entry,
            "Pass --replace if you meant that. ",
        )


def _would_replace(cause: str, entry: Entry, option: str = "") -> HistoloopError:
    return HistoloopError(
        f"{cause}\n{option}To keep both, rename the new file like {entry.name}.round2.geojson."
    )


def _warn_of_placing(
    workspace: Workspace, file: Path, entry: Entry, layer: Layer, labels: Labels
) -> None:
    if entry.split == "test" and layer:
        log.info("%s is a test slide: its labels are never trained on.", entry.name)
    glass_class = workspace.cohort.glass_class(labels)
    tissue = [p for c, polygons in layer.items() if c > 0 and c != glass_class for p in polygons]
    if not tissue or not workspace.settings.skip_glass:
        return
    try:
        glass = cached_glass(entry.slide, workspace.cohort.cache)
    except SlideError:  # The labels are safe, and whatever next needs the slide says what is wrong.
        return
    shares = Outline(tissue).shares(glass.grid)
    if (missed := shares[glass.bare].sum() / max(shares.sum(), 1e-9)) > 0.25:
        log.warning(
            "%.0f%% of the tissue labelled in %s lies on what looks like bare glass. If it was "
            "drawn on another slide or scale, run `histoloop undo`. If the tissue is very pale, "
            "set skip_glass = false.",
            *(100 * missed, file.name),
        )
