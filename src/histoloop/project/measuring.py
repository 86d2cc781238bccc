"""The `measure` step: one table for a batch of slides."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from histoloop.errors import HistoloopError, choose, count, finish_batch, some
from histoloop.files import PathLike
from histoloop.measurements.dab import Dab
from histoloop.measurements.rows import Cells, island_columns
from histoloop.project.batches import run_batch, workers_at
from histoloop.project.catalog import find
from histoloop.project.entry import Entry
from histoloop.project.measurement_files import ISLANDS, MeasurementFiles
from histoloop.project.point_files import PointFiles
from histoloop.project.slide_list import SPLITS, Sources, Split, as_paths
from histoloop.project.slide_rows import Request, slide_rows
from histoloop.project.subjects import Subjects
from histoloop.project.tasks import Needs, Task

log = logging.getLogger(__name__)

_ABOUT = ("slide", "patient", "site", "group", "split")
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
    cluster: str | None = None,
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
    pictures = files.pictures if dab and files else None
    needs = Needs(
        pictures, workspace.cohort.cache if model else None, model.space if model else None
    )
    with workers_at(cluster) as workers:
        given = PointFiles(points, entries, wanted) if points else None
        request = Request(dab, preview, chosen, given.kinds if given else None)
        tasks = []
        for entry in wanted:
            own = given.by_slide.get(entry.name) if given else None
            tasks.append(Task(entry.slide, partial(slide_rows, subjects.of(entry), request, own)))
        found, failed = run_batch(workers, f"Measuring {count(len(tasks), 'slide')}", tasks, needs)
    made_by: Cells = {"model": model.id if model else None, "label_edits": labels.position}
    made_by |= {"clean_up": str(subjects.clean_up)} if subjects.clean_up else {}
    result, failures = Measured(), (given.failures if given else []) + failed
    by_name, doubts = {entry.name: entry for entry in wanted}, defaultdict(list)
    for each in found:
        entry = by_name[each.slide]
        about: Cells = {"slide": entry.name} | {k: getattr(entry, k) for k in _ABOUT[1:]}
        result.rows.extend(about | row | made_by for row in each.rows)
        result.islands.extend(about | row for row in each.islands)
        result.pictures.extend(pictures.just_written(each.pictures) if pictures else [])
        for sign in each.doubts:
            doubts[sign].append(entry.name)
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
