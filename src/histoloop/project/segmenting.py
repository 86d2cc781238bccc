"""Writing the maps of a batch of slides."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from histoloop.errors import OutputError, SlideError, count, finish_batch, some
from histoloop.labels.formats import MAP_WRITERS, writers_for
from histoloop.maps.cleaning import CleanUp
from histoloop.maps.outputs import OutputFolder
from histoloop.progress import Advance, part_of, progress
from histoloop.slides.slide import Slide

if TYPE_CHECKING:
    from histoloop.maps.map import Map

log = logging.getLogger(__name__)

_EMBEDDING_SHARE = 0.8


class Job(NamedTuple):
    slide: Slide
    make: Callable[[Advance], "Map"]  # Its calls to advance add up to 1.


@dataclass(frozen=True)
class Segmented:
    files: list[Path]
    areas: dict[str, dict[str, float]]  # mm² by slide, then class.
    unfamiliar: list[str]  # The slides that are unlike any that the model's labels came from.


def write_maps(
    jobs: Sequence[Job],
    folder: OutputFolder,
    formats: Sequence[str],
    failures: Sequence[str],
    clean_up: CleanUp,
) -> Segmented:
    """Each slide's map in each format and its overlay, and the table of areas.

    With no format, there is only the table.
    """
    from histoloop.maps.areas import AREAS_FILE, AreaTable
    from histoloop.maps.overlay import OVERLAY_ENDING, scan_in

    endings = [writer.ending for writer in writers_for("maps", formats, MAP_WRITERS)]
    endings += [OVERLAY_ENDING] * bool(formats)
    folder.check(AREAS_FILE)
    result, failed = Segmented([], {}, []), list(failures)
    with (
        progress(f"Mapping {count(len(jobs), 'slide')}", len(jobs)) as advance,
        AreaTable(folder) as table,
    ):
        for slide, make in jobs:
            try:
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
                slide_map = make(part_of(advance, _EMBEDDING_SHARE if endings else 1))
                slide_map = slide_map.cleaned(*astuple(clean_up))
                result.unfamiliar.extend([slide.name] * slide_map.is_unfamiliar)
                result.areas[slide.name] = slide_map.areas()
                made_by = slide_map.provenance["model"] + f" less {clean_up}" * bool(clean_up)
                table.add(slide.name, result.areas[slide.name], made_by)
                for ending in endings:
                    result.files.append(slide_map.write(folder, slide.name + ending))
                    advance((1 - _EMBEDDING_SHARE) / len(endings))
            except (SlideError, OutputError) as error:
                failed.append(str(error))
    others = {writer.ending for writer in MAP_WRITERS.values()} - set(endings)
    earlier = sorted(name + ending for name in result.areas for ending in others)
    if earlier := [name for name in earlier if (folder.path / name).exists()]:
        log.warning("%s: from an earlier run, and perhaps not as in areas.csv.", some(earlier))
    if result.unfamiliar:
        log.warning(
            "Unlike any slide that was labelled: %s. Check those maps, or label there.",
            some(result.unfamiliar),
        )
    if result.areas:
        result.files.append(folder.path / AREAS_FILE)
    return finish_batch(result, failed)
