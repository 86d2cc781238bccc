"""Writing the maps of a batch of slides."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from operator import call
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from histoloop.errors import BatchError, OutputError, SlideError, count, finish_batch, some
from histoloop.labels.formats import MAP_WRITERS, VECTOR_WRITERS, writers_for
from histoloop.maps.cleaning import CleanUp
from histoloop.maps.outputs import OutputFolder
from histoloop.parallel import core_count, map_ahead, one_thread_each
from histoloop.progress import Advance, part_of
from histoloop.project.batches import Workers, run_batch
from histoloop.project.tasks import Needs, Task
from histoloop.slides.slide import Slide

if TYPE_CHECKING:
    from histoloop.maps.map import Map

log = logging.getLogger(__name__)

_EMBEDDING_SHARE = 0.8


class Job(NamedTuple):
    slide: Slide
    make: Callable[[Advance], Map]  # Its calls to advance add up to 1.


@dataclass(frozen=True)
class Segmented:
    files: list[Path]
    areas: dict[str, dict[str, float]]  # mm² by slide, then class.
    unfamiliar: list[str]  # The slides that are unlike any that the model's labels came from.


class Mapped(NamedTuple):
    slide: str
    areas: dict[str, float]
    made_by: str
    is_unfamiliar: bool


def write_maps(
    workers: Workers,
    jobs: Sequence[Job],
    needs: Needs,
    formats: Sequence[str],
    failures: Sequence[str],
    clean_up: CleanUp,
) -> Segmented:
    """Each slide's map in each format and its overlay, and the table of areas.

    With no format, there is only the table.
    """
    from histoloop.maps.areas import AREAS_FILE, AreaTable
    from histoloop.maps.overlay import OVERLAY_ENDING

    folder = needs.folder
    assert folder
    endings = [writer.ending for writer in writers_for("maps", formats, MAP_WRITERS)]
    endings += [OVERLAY_ENDING] * bool(formats)
    folder.check(AREAS_FILE)
    tasks, refused = [], []
    for job in jobs:
        try:
            _check(folder, job.slide, endings)
            tasks.append(Task(job.slide, partial(_write_map, job, endings, clean_up)))
        except OutputError as error:
            refused.append(str(error))
    with AreaTable(folder) as table:
        mapped, failed = run_batch(
            *(workers, f"Mapping {count(len(tasks), 'slide')}", tasks, needs),
            lambda each: table.add(each.slide, each.areas, each.made_by),
        )
    result = Segmented(
        folder.just_written(each.slide + ending for each in mapped for ending in endings),
        {each.slide: each.areas for each in mapped},
        [each.slide for each in mapped if each.is_unfamiliar],
    )
    others = {writer.ending for writer in MAP_WRITERS.values()} - set(endings)
    earlier = sorted(name + ending for name in result.areas for ending in others)
    if earlier := [name for name in earlier if (folder.path / name).exists()]:
        log.warning("%s: from an earlier run, and perhaps not as in areas.csv.", some(earlier))
    warn_of_unfamiliar(result.unfamiliar)
    if result.areas:
        result.files.append(folder.path / AREAS_FILE)
    return finish_batch(result, [*failures, *refused, *failed])


def warn_of_unfamiliar(slides: Sequence[str]) -> None:
    if slides:
        log.warning(
            "Unlike any slide that was labelled: %s. Check those maps, or label there.",
            some(slides),
        )


def _check(folder: OutputFolder, slide: Slide, endings: Sequence[str]) -> None:
    from histoloop.maps.overlay import OVERLAY_ENDING, scan_in

    for ending in endings:
        folder.check(slide.name + ending)
    overlay = folder.path / (slide.name + OVERLAY_ENDING)
    if (
        endings
        and not folder.overwrite
        and overlay.exists()
        and scan_in(overlay) != slide.scan.fingerprint
    ):
        raise OutputError(
            f"{folder.path} has the map of another scan that is called {slide.name}.\n"
            "Write to another folder, or pass --overwrite to replace it."
        )


def _write_map(
    job: Job, endings: Sequence[str], clean_up: CleanUp, folder: OutputFolder, advance: Advance
) -> Mapped:
    from histoloop.maps.overlay import OVERLAY_ENDING

    slide_map = job.make(part_of(advance, _EMBEDDING_SHARE if endings else 1))
    slide_map = slide_map.cleaned(*astuple(clean_up))
    made_by = slide_map.provenance["model"] + f" less {clean_up}" * bool(clean_up)
    areas: dict[str, float] = {}
    failures: dict[str, str] = {}

    def write(*own: str) -> None:
        for ending in own:
            try:
                slide_map.write(folder, job.slide.name + ending)
            except (SlideError, OutputError) as error:
                failures[ending] = str(error)

    # Outlines take longest, so they start at once, and most memory, so their formats take turns.
    # The overlay is next, to end before that memory peaks.
    outlines = [writer.ending for writer in VECTOR_WRITERS.values() if writer.ending in endings]
    others = sorted((e for e in endings if e not in outlines), key=lambda e: e != OVERLAY_ENDING)
    steps: list[Callable[[], None]] = [partial(write, *outlines)] if outlines else []
    steps += [*(partial(write, e) for e in others), lambda: areas.update(slide_map.areas())]
    with one_thread_each():
        for _ in map_ahead(call, steps, core_count()):
            advance((1 - _EMBEDDING_SHARE) / len(steps) if endings else 0)
    mapped = Mapped(job.slide.name, areas, made_by, slide_map.is_unfamiliar)
    if failures:
        # Every format of outlines fails alike where a map is too intricate.
        raise BatchError(list(dict.fromkeys(failures[e] for e in sorted(failures))), mapped)
    return mapped
