"""The `measure` step: one table for a batch of slides."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from histoloop.errors import (
    HistoloopError,
    OutputError,
    SlideError,
    choose,
    count,
    finish_batch,
    some,
)
from histoloop.files import PathLike
from histoloop.measurements.dab import SCALE_TOLERANCE, Dab
from histoloop.measurements.rows import Cells, class_rows, island_columns, island_rows
from histoloop.measurements.slide import measure_slide
from histoloop.progress import part_of, progress
from histoloop.project.catalog import find
from histoloop.project.entry import Entry
from histoloop.project.measurement_files import ISLANDS, MeasurementFiles
from histoloop.project.point_files import PointFiles
from histoloop.project.slide_list import SPLITS, Sources, Split, as_paths
from histoloop.project.subjects import Subjects

log = logging.getLogger(__name__)

_ABOUT = ("slide", "patient", "site", "group", "split")
_MAPPING_SHARE = 0.3
_DOUBTS = {
    "unfamiliar": "Unlike any slide that was labelled: %s. Check those maps, or label there.",
    "unread": "Part of the file cannot be decoded, as slide_unread_mm2 says: %s.",
    "eosin": "What counts as DAB looks like eosin on: %s. See the pictures.",
    "grey": "With no colour, so that DAB cannot be measured and is blank: %s.",
    "coarse": "Scanned too coarsely for the DAB scale, and so measured at their own: %s. "
    "To compare slides, pass the coarsest as --dab-um-per-px.",
}


@dataclass(frozen=True)
class Measured:
    """Each row has the table's columns, with None for a blank."""

    rows: list[Cells] = field(default_factory=list)  # By slide and class.
    islands: list[Cells] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)
    pictures: list[Path] = field(default_factory=list)


def measure(
    subjects: Subjects,
    out: PathLike | None,
    slides: Sources,
    split: Split | None,
    dab: Dab | None,
    preview: bool,
    points: Sources,
    islands: Sequence[str],
    overwrite: bool,
) -> Measured:
    workspace, labels, model = subjects.workspace, subjects.labels, subjects.model
    entries = workspace.catalog.current()
    wanted = _wanted(entries, slides, split)
    if preview and (out is None or points or islands):
        raise HistoloopError(
            "A preview draws DAB, and writes no table.\nPass --out, and no --points or --islands."
        )
    if subjects.clean_up and not model:
        raise HistoloopError(
            "Labels are never cleaned up.\nLeave out the smallest island and hole."
        )
    ids = [labels.matcher().class_id(name) for name in islands]
    chosen = [c.value for c in labels.classes if c.id in ids]
    files = None if out is None else MeasurementFiles(workspace, Path(out).expanduser(), overwrite)
    if files and not preview:
        files.check(bool(chosen))
    given = PointFiles(points, entries, wanted) if points else None
    made_by: Cells = {"model": model.id if model else None, "label_edits": labels.position}
    made_by |= {"clean_up": str(subjects.clean_up)} if subjects.clean_up else {}
    result, failures, doubts = Measured(), given.failures if given else [], defaultdict(list)
    with progress(f"Measuring {count(len(wanted), 'slide')}", len(wanted)) as advance:
        for entry in wanted:
            try:
                subject, unfamiliar = subjects.of(entry, part_of(advance, _MAPPING_SHARE))
                load, signs = None, {"unfamiliar": unfamiliar}
                if not preview:
                    own = given.by_slide.get(entry.name) if given else None
                    rest = part_of(advance, 1 - _MAPPING_SHARE)
                    found = measure_slide(subject, dab, own, chosen, rest)
                    about: Cells = {"slide": entry.name} | {
                        k: getattr(entry, k) for k in _ABOUT[1:]
                    }
                    rows = class_rows(subject, found, dab, given.kinds if given else None)
                    result.rows.extend(about | row | made_by for row in rows)
                    result.islands.extend(about | row for row in island_rows(subject, found))
                    load, signs["unread"] = found.load, bool(rows[0]["slide_unread_mm2"])
                if dab:
                    signs["eosin"] = bool(load and load.is_eosin)
                    signs["grey"] = bool(load and load.is_grey)
                    signs["coarse"] = entry.slide.um_per_px * (1 - SCALE_TOLERANCE) > dab.um_per_px
                for sign in filter(signs.get, signs):
                    doubts[sign].append(entry.name)
                if dab and files:
                    result.pictures.append(files.picture(subject, dab, load))
            except (SlideError, OutputError) as error:
                failures.append(str(error))
    for sign, names in doubts.items():
        log.warning(_DOUBTS[sign], some(names))
    if files and result.rows:
        tables = {"": (list(result.rows[0]), result.rows)}
        if chosen:
            tables[ISLANDS] = [*_ABOUT, *island_columns(labels.classes)], result.islands
        result.tables.extend(files.write(tables, failures))
    return finish_batch(result, failures)


def _wanted(entries: Sequence[Entry], slides: Sources, split: Split | None) -> list[Entry]:
    named = {find(entries, str(name)).id for name in as_paths(slides)}
    side = choose("split", split, SPLITS) if split else None
    wanted = [e for e in entries if (e.id in named or not named) and side in (None, e.split)]
    if not wanted:
        raise HistoloopError(
            f"There are no {split or 'such'} slides to measure.\nSee `histoloop status`."
        )
    return wanted
