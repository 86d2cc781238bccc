"""A coarse copy of a large slide that has no coarse level, so that it is decoded whole once."""

from pathlib import Path

from histoloop.files import key_of, locked, replacing
from histoloop.geometry import Box, Grid
from histoloop.parallel import core_count, map_ahead
from histoloop.slides.fingerprint import fingerprint
from histoloop.slides.isolation import stop_decoders
from histoloop.slides.slide import LEVEL_TOLERANCE, Pixels, Scan, Slide, side_read_at_once

# Nuclei still show at this scale, so even pale tissue is not flat.
OVERVIEW_UM_PER_PX = 8.0
# A slide gets one if drawing it at that scale decodes this many pixels, and shrinks them this much.
_LEAST_PIXELS, _LEAST_REDUCTION = 2**24, 3
_MOST_READERS = 4


def keep_overview(slide: Slide, cache: Path) -> None:
    """Make the slide's overview, if it needs one and has none."""
    path, grid = _file(slide, cache), slide.grid(OVERVIEW_UM_PER_PX)
    if slide.box.width * slide.box.height < _LEAST_PIXELS or path.exists():
        return
    reduction = slide.reduction(grid)
    if reduction < _LEAST_REDUCTION or grid.rows * grid.columns * reduction**2 < _LEAST_PIXELS:
        return
    with locked(path.with_suffix(".lock"), f"reading {slide.name}"):
        if not path.exists():
            with replacing(path) as partial:
                _write(slide, grid, side_read_at_once(reduction), partial)
            stop_decoders()  # They are full of pixels that no one will ask for again.


def read_coarse(slide: Slide, grid: Grid, cache: Path, quick: bool = False) -> Pixels:
    """Like `Slide.read`, but from the overview, if there is one and it is fine enough."""
    kept, path = slide.grid(OVERVIEW_UM_PER_PX), _file(slide, cache)
    across, down = grid.step_x / kept.step_x, grid.step_y / kept.step_y
    if min(across, down) * LEVEL_TOLERANCE < 1 or not path.exists() or not path.stat().st_size:
        return slide.read(grid, quick)
    box = Box(0, 0, kept.columns, kept.rows)
    scan = Scan(fingerprint(path), box.width, box.height, box, None)
    overview = Slide(slide.name, path.absolute(), scan, kept.step_x * slide.um_per_px)
    on_it = Grid(*grid.shape, across, down, grid.x / kept.step_x, grid.y / kept.step_y)
    return overview.read(on_it, quick)


def _file(slide: Slide, cache: Path) -> Path:
    key = key_of(slide.scan.fingerprint, slide.grid(OVERVIEW_UM_PER_PX).shape)
    return cache / "overviews" / f"{key}.tiff"


def _write(slide: Slide, grid: Grid, rows: int, path: Path) -> None:
    """A damaged slide leaves an empty file, and is read itself: only it can tell what is unread."""
    import tifffile

    strips = [grid[window] for window in grid.strips()]
    bands = [strip[window] for strip in strips for window in strip.blocks(rows, grid.columns)]
    place = tifffile.imwrite(
        path, shape=(*grid.shape, 3), dtype="uint8", photometric="rgb", returnoffset=True
    )
    assert place
    with path.open("rb+") as file:
        file.seek(place[0])
        for rgb, unread in map_ahead(slide.read, bands, min(core_count(), _MOST_READERS)):
            if unread.any():
                file.truncate(0)
                return
            file.write(rgb.tobytes())
