"""Mapping slides with a project's model, cache and labels."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from histoloop.errors import HistoloopError, choose
from histoloop.files import PathLike
from histoloop.geometry import Box
from histoloop.labels.history import Purpose
from histoloop.maps.cleaning import CleanUp
from histoloop.maps.outputs import OutputFolder
from histoloop.progress import Advance
from histoloop.project.batches import workers_at
from histoloop.project.catalog import find
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels
from histoloop.project.model import Model
from histoloop.project.opening import open_slides
from histoloop.project.segmenting import Job, Segmented, write_maps
from histoloop.project.sight import Sight
from histoloop.project.slide_list import (
    SPLITS,
    Sources,
    Split,
    as_paths,
    list_slides,
    name_clash,
    same_name_key,
)
from histoloop.project.tasks import Needs
from histoloop.project.workspace import Workspace
from histoloop.slides.slide import Slide
from histoloop.slides.tissue import TissueSlide

if TYPE_CHECKING:
    from histoloop.maps.map import Map, Reading


def output_folder(workspace: Workspace, out: PathLike, overwrite: bool) -> OutputFolder:
    return OutputFolder(out, overwrite, [entry.slide.path for entry in workspace.catalog.all()])


def job_for(
    workspace: Workspace,
    model: Model,
    entry: Entry,
    labels: Labels,
    device: str | None = None,
    for_scoring: bool = False,
    area: Box | None = None,
) -> Job:
    """Labels override the model, except in a map that is `for_scoring`."""

    def make(advance: Advance) -> Map:
        slide = seen_by(workspace, model, entry, labels)
        reading = reading_of(labels, None if for_scoring else entry)
        return model.map_of(slide, device or workspace.settings.device, advance, reading, area)

    return Job(entry.slide, make)


def seen_by(workspace: Workspace, model: Model, entry: Entry, labels: Labels) -> TissueSlide:
    """The project keeps the slide open, for its next region."""
    cohort, skip_glass = workspace.cohort, _skips_glass(workspace, model)
    if model.space:
        return cohort.open(entry, model.space, labels, skip_glass)
    return cohort.tissue(entry, labels, skip_glass)


def batch_job(
    workspace: Workspace,
    model: Model,
    target: Entry | Slide,
    labels: Labels,
    device: str | None,
    reading: Reading,
    shortcut: bool = False,
) -> Job:
    """A job with no tie to the database. `target` is a slide of the project, or any other.

    Only another takes the `shortcut`: a project's own slides need their true features.
    """
    cohort, skip_glass = workspace.cohort, _skips_glass(workspace, model)
    if isinstance(target, Slide):
        sight = Sight(target, cohort.cache, skip_glass)
    else:
        sight, shortcut = cohort.sight(target, labels, skip_glass), False
    device = device or workspace.settings.device
    return Job(sight.slide, partial(_map, model, sight, device, reading, shortcut))


def _map(
    model: Model, sight: Sight, device: str, reading: Reading, shortcut: bool, advance: Advance
) -> Map:
    make = model.map_by_shortcut if shortcut else model.map_of
    return make(sight.open(model.space), device, advance, reading)


def _skips_glass(workspace: Workspace, model: Model) -> bool:
    return model.card.skip_glass and workspace.settings.skip_glass


def reading_of(labels: Labels, entry: Entry | None) -> Reading:
    from histoloop.maps.map import Reading

    return Reading(labels.classes, labels.merges, labels.on(entry, tuple(Purpose)) if entry else {})


def segment(
    workspace: Workspace,
    model: Model,
    out: PathLike,
    slides: Sources,
    split: Split | None,
    formats: Sequence[str],
    slide_um_per_px: float | None,
    device: str | None,
    overwrite: bool,
    clean_up: CleanUp,
    cluster: str | None,
    shortcut: bool,
) -> Segmented:
    entries, labels = workspace.catalog.current(), workspace.log.snapshot()
    targets, failures = _targets(entries, as_paths(slides), slide_um_per_px)
    if split:
        side = choose("split", split, SPLITS)
        targets = [t for t in targets if isinstance(t, Slide) or t.split == side]
    if not targets and not failures:
        raise HistoloopError(
            f"There are no {split or 'such'} slides to map.\nSee `histoloop status`."
        )
    jobs = []
    for target in targets:
        reading = reading_of(labels, None if isinstance(target, Slide) else target)
        jobs.append(batch_job(workspace, model, target, labels, device, reading, shortcut))
    protected = [entry.slide.path for entry in workspace.catalog.all()]
    folder = OutputFolder(out, overwrite, protected + [job.slide.path for job in jobs])
    needs = Needs(folder, workspace.cohort.cache, model.space)
    with workers_at(cluster) as workers:
        return write_maps(workers, jobs, needs, formats, failures, clean_up)


def _targets(
    entries: Sequence[Entry], given: Sequence[Path], slide_um_per_px: float | None
) -> tuple[list[Entry | Slide], list[str]]:
    """What the user named: slides of the project, or files, folders and lists of any slides."""
    if not given:
        return list(entries), []
    names = {same_name_key(entry.name) for entry in entries}
    paths = [p for p in given if p.exists() and same_name_key(str(p)) not in names]
    files, by_file = set(paths), defaultdict(list)
    inside = {e.id: e for e in (find(entries, str(name)) for name in given if name not in files)}
    for entry in entries:
        by_file[entry.slide.path].append(entry)
    outside = []
    for item in list_slides(paths):
        scenes = by_file[item.path]
        if known := [e for e in scenes if item.scene in (None, e.slide.scan.scene or 1)]:
            inside |= {entry.id: entry for entry in known}
        else:
            outside.append(item)
    taken = {same_name_key(entry.name): entry.slide.path for entry in inside.values()}
    for item in outside:
        if other := taken.get(same_name_key(item.name)):
            raise name_clash(other, item.path)
    opened, failures = open_slides(outside, slide_um_per_px)
    return [*inside.values(), *(item.slide for item in opened)], failures
