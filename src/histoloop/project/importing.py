"""Bringing label files into the log."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from histoloop.errors import HistoloopError, SlideError, finish_batch
from histoloop.labels.classes import ERASED, MARKS, SKIP
from histoloop.labels.coverage import Outline
from histoloop.labels.formats import ending_of, read_labels
from histoloop.labels.formats.mask import Mask
from histoloop.labels.formats.outlines import groups_of
from histoloop.labels.history import Purpose, Source
from histoloop.labels.matching import HOLE
from histoloop.labels.reading import shapes_in
from histoloop.labels.shapes import Layer, Shape, area_of, flatten
from histoloop.labels.updates import uncovered
from histoloop.maps.outputs import OutputFolder
from histoloop.progress import progress
from histoloop.project.catalog import find
from histoloop.project.crops import Target, crop_rows, listed_target, named_target
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels, label_edit, new_id
from histoloop.project.pairing import ALIGNMENT_ENDING, Pairing, label_files, stem_of
from histoloop.project.slide_list import Sources, as_paths
from histoloop.project.workspace import Workspace
from histoloop.slides.glass import cached_glass
from histoloop.tables import TABLE_ENDINGS, Row

log = logging.getLogger(__name__)

PREVIEW_FOLDER = "import-preview"


@dataclass(frozen=True)
class Imported:
    file: Path
    slide: str
    mm2: dict[str, float]  # By class.
    changed: bool  # False where the log already had exactly this.
    read_as: dict[str, str]  # The class of each of the file's names, values or colours.
    new_slide: bool  # True for a crop that joins the project as a slide.
    picture: Path | None = None  # From a dry run.
    downsample: float | None = None  # For a mask: the slide's level-0 pixels to one of its own.


def import_labels(
    workspace: Workspace,
    sources: Sources,
    slide: str | None,
    mapping: Mapping[str, str],
    reader: str,
    purpose: Purpose,
    replace: bool,
    pictures: OutputFolder | None = None,
    source: Source = Source.IMPORTED,
) -> list[Imported]:
    """With a folder for `pictures`, it is a dry run: it draws each file, and saves no label."""
    catalog, entries = workspace.catalog, workspace.catalog.current()
    chosen, pairing = find(entries, slide) if slide else None, Pairing(entries)
    items: list[Path | Row] = []
    imported, failures = [], []
    for file in given_files(sources, catalog.all()):
        try:
            items += crop_rows(file) if file.suffix.lower() in TABLE_ENDINGS else [file]
        except HistoloopError as error:
            failures.append(str(error))
    with workspace.lock("import", "importing"), progress("Importing", len(items)) as advance:
        labels, known = workspace.log.snapshot(), catalog.all()
        workspace.matcher(labels, mapping)  # A wrong mapping is one error, not one a file.
        batch = _Batch(
            workspace, labels, mapping, labels.reader(reader), purpose, source, replace, pictures
        )
        for item in items:
            try:
                if isinstance(item, Path):
                    target = named_target(item, pairing, chosen)
                else:
                    target = listed_target(item, known, chosen)
                imported.append(batch.take(target))
                known = catalog.all() if target.joining else known
            except HistoloopError as error:
                failures.append(str(error))
            advance(1)
    return finish_batch(imported, failures)


@dataclass
class _Batch:
    """The files of one import, which are undone together."""

    workspace: Workspace
    labels: Labels
    mapping: Mapping[str, str]
    reader: str
    purpose: Purpose
    source: Source
    may_drop: bool
    pictures: OutputFolder | None
    action: str = field(default_factory=new_id)
    seen: dict[object, Target] = field(default_factory=dict)

    def take(self, target: Target) -> Imported:
        file, entry, labels = target.file, target.entry, self.labels
        content = read_labels(file, entry.slide, target.place)
        if (other := self.seen.setdefault((entry.name, target.origin), target)) != target:
            cause = "is given twice" if other.file == file else f"has the same name as {other.file}"
            raise _would_replace(f"{file} {cause}.", target)
        matcher = self.workspace.matcher(labels, self.mapping)
        shapes = shapes_in(content, file, entry.slide, matcher)
        source = Source.ACCEPTED if content.model else self.source
        about = {"origin": target.origin, "model": content.model, "action": self.action}
        edit = label_edit(entry, self.reader, source, self.purpose, **about)
        same = [e for e in labels.edits_on(entry) if e.import_key == edit.import_key]
        earlier = labels.shapes(same[-1]) if same else []
        changed = shapes != earlier
        if changed and not self.may_drop:
            _refuse_loss(target, earlier, shapes, labels)
        if not self.pictures:
            entry = target.joined(self.workspace.catalog)
            if changed:
                self.workspace.log.append(replace(edit, slide=entry.id), shapes)
        if content.model:
            log.info("%s is a model's map: it may be trained on, but is never truth.", file.name)
        layer, names = flatten(shapes), _names(labels)
        _warn_of_placing(self.workspace, file, entry, layer, labels, saved=not self.pictures)
        targets = {None: SKIP, ERASED: HOLE} | names
        return Imported(
            file,
            entry.name,
            {names[c]: entry.slide.mm2(area_of(layer[c])) for c in names if c in layer},
            changed,
            {name: targets[meaning] for name, meaning in matcher.read_as.items()},
            target.is_new,
            self._picture(target, layer),
            content.grid.step_x if isinstance(content, Mask) else None,
        )

    def _picture(self, target: Target, layer: Layer) -> Path | None:
        if not self.pictures or not layer:
            return None
        from histoloop.maps.alignment import write_alignment

        slide, name = target.entry.slide, re.sub("[/:]+", "_", target.origin)
        stem = name if name.startswith(f"{slide.name}.") else f"{slide.name}.{name}"
        groups = groups_of(self.labels.classes, layer)
        return self.pictures.write(stem + ALIGNMENT_ENDING, write_alignment, slide, groups, name)


def given_files(sources: Sources, entries: Sequence[Entry]) -> list[Path]:
    files = []
    for path in as_paths(sources):
        if not path.exists():
            raise HistoloopError(f"{path} does not exist.\nGive label files, or a folder of them.")
        found = label_files(path, entries) if path.is_dir() else [path]
        if not found:
            raise HistoloopError(f"There are no label files in {path}.\nCheck the path.")
        files += found
    return list(dict.fromkeys(files))


def _names(labels: Labels) -> dict[int, str]:
    return {c.id: c.name for c in labels.classes} | {mark: name for name, mark in MARKS.items()}


def _refuse_loss(
    target: Target, earlier: Sequence[Shape], shapes: Sequence[Shape], labels: Labels
) -> None:
    if lost := uncovered(earlier, shapes):
        names, areas = _names(labels), defaultdict[str, float](float)
        for meaning, geometry in lost:
            areas[names[meaning]] += target.entry.slide.mm2(geometry.area)
        listed = ", ".join(f"{mm2:.3g} mm² of {name}" for name, mm2 in areas.items())
        x, y, *_ = max((shape.geometry for shape in lost), key=lambda g: g.area).bounds
        raise _would_replace(
            f"{target.origin} was imported before, and some of those labels are gone from it or "
            f"have another class: {listed} (the largest near x {x:.0f}, y {y:.0f}).",
            target,
            "Pass --replace if you meant that. ",
        )


def _would_replace(cause: str, target: Target, option: str = "") -> HistoloopError:
    stem = stem_of(target.file) if target.place else target.entry.name
    return HistoloopError(
        f"{cause}\n{option}To keep both, rename the new file like "
        f"{stem}.round2{ending_of(target.file)}."
    )


def _warn_of_placing(
    workspace: Workspace, file: Path, entry: Entry, layer: Layer, labels: Labels, saved: bool
) -> None:
    if entry.split == "test" and layer:
        log.info("%s is a test slide: its labels are never trained on.", entry.name)
    glass_class = workspace.cohort.glass_class(labels)
    tissue = [polygons for c, polygons in layer.items() if c > 0 and c != glass_class]
    if not tissue or not workspace.settings.skip_glass:
        return
    try:
        glass = cached_glass(entry.slide, workspace.cohort.cache)
    except SlideError:  # The labels are safe, and whatever next needs the slide says what is wrong.
        return
    shares = Outline(*tissue).shares(glass.grid)
    if (missed := shares[glass.bare].sum() / max(float(shares.sum()), 1e-9)) > 0.25:
        log.warning(
            "%.0f%% of the tissue labelled in %s lies on what looks like bare glass. If it was "
            "drawn on another slide or scale, %s. If the tissue is very pale, "
            "set skip_glass = false.",
            *(100 * missed, file.name, "run `histoloop undo`" if saved else "do not import it"),
        )
