"""Turning a slide file into pixels on a grid. This runs in a decoder process."""

import io
import math
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms

from histoloop.errors import SlideError, count
from histoloop.geometry import Box, Bytes, Flags, Grid, Integers, mirrored
from histoloop.slides import refusals
from histoloop.slides.backends import Backend, Level, backends_for, open_backend, survey
from histoloop.slides.backends.pasting import paste, tiles_under
from histoloop.slides.companions import named_files
from histoloop.slides.darkness import glows_on_black
from histoloop.slides.fingerprint import fingerprint, of_scene, reachable, stamp
from histoloop.slides.slide import LEVEL_TOLERANCE, Pixels, Scan, side_read_at_once

# Every read is put together from the same blocks of a level, so tiled reads equal one large read,
# and a damaged tile costs only the blocks that it touches.
_BLOCK = 256
_CACHED_BLOCKS = 512
_WHITE = np.full((_BLOCK, _BLOCK, 3), 255, np.uint8)
# Opening a slide costs several tiles' time, and each reader of a server looks at another.
_OPEN_FILES, _FILES_WITH_PIXELS = 12, 2
_PLAUSIBLE_UM_PER_PX = (0.05, 20.0)
_MOST_PIXELS = 10**12  # A whole double-width glass at 0.1 µm/px has a third as many.


def count_scenes(path: Path) -> int:
    return survey(path)


def describe(path: Path, scene: int) -> Scan:
    if scene > (scenes := survey(path)):
        raise SlideError(f"{path.name} has no scene {scene}.\nIt has {count(scenes, 'scene')}.")
    _files.clear()  # Its other files may have changed.
    file = _SlideFile(path, scene)
    full = file.backend.levels[0]
    if min(full.width, full.height) < 1 or full.width * full.height > _MOST_PIXELS:
        raise SlideError(
            f"{path.name} claims to be {full.width:,} × {full.height:,} px, which no slide is.\n"
            "Copy it again, or export it as a pyramidal RGB TIFF."
        )
    if glows_on_black(file.backend):
        raise refusals.fluorescence(path, "it glows on a dark background")
    um_per_px, (finest, coarsest) = file.backend.um_per_px, _PLAUSIBLE_UM_PER_PX
    plausible = um_per_px if um_per_px and finest <= um_per_px <= coarsest else None
    return Scan(file.fingerprint, full.width, full.height, file.backend.scanned, plausible, scene)


def read(path: Path, scan: Scan, grid: Grid, quick: bool) -> Pixels:
    file = _open(path, scan.scene)
    if file.fingerprint != scan.fingerprint:
        raise SlideError(f"{path.name} changed while it was being read.\nRun the command again.")
    return file.read(grid, quick)


def reduction(path: Path, scan: Scan, grid: Grid) -> float:
    return _open(path, scan.scene).level_for(grid)[1]


def parts_of(path: Path) -> list[Path]:
    """The files that `path` names, less those that are slides in their own right."""
    named = named_files(path)
    if named and "tiff" in backends_for(path):
        from histoloop.slides.backends.tiff import first_files

        slides = first_files(path)
        return [file for file in [path, *named] if slides and file.resolve() not in slides]
    return named


def passed_over(path: Path) -> list[str]:
    from histoloop.slides.backends import tiff

    return tiff.passed_over(path)


def dicom_series(path: Path) -> tuple[str | None, int]:
    """What the files of one DICOM slide share, if it is a slide's, and its width of tissue."""
    from histoloop.slides.backends.dicom_headers import header_of

    header = header_of(path)
    return header.series, header.width if header.shows_tissue else 0


def best_level(levels: list[Level], downsample: float) -> int:
    """The coarsest level that is fine enough."""
    fine_enough = downsample * LEVEL_TOLERANCE
    return max((i for i, level in enumerate(levels) if level.downsample <= fine_enough), default=0)


class _SlideFile:
    def __init__(self, path: Path, scene: int) -> None:
        self.path, self._scene = path, scene
        self.fingerprint = of_scene(fingerprint(path), scene)
        self.backend = self._open_backend()
        self._to_srgb = _srgb_transform(self.backend.icc_profile)
        self.block = lru_cache(_CACHED_BLOCKS)(self._decode_block)

    def level_for(self, grid: Grid) -> tuple[int, float]:
        """The level to read, and how many of its pixels lie along one of the grid's."""
        level = best_level(self.backend.levels, min(grid.step_x, grid.step_y))
        return level, max(grid.step_x, grid.step_y) / self.backend.levels[level].downsample

    def read(self, grid: Grid, quick: bool = False) -> Pixels:
        level, reduction = self.level_for(grid)
        side = side_read_at_once(reduction)
        rgb, unread = np.empty((*grid.shape, 3), np.uint8), np.zeros(grid.shape, bool)
        # A picture of a whole slide is read once. A part shares blocks with the next that is read.
        full, box = self.backend.levels[0], Box.around(grid)
        is_whole = box.width >= full.width and box.height >= full.height
        for window in grid.blocks(side, side):
            rgb[window], unread[window] = self._resample(level, grid[window], quick)
            if is_whole and min(grid.shape) > side and not quick:
                self.block.cache_clear()
        if unread.any() and of_scene(fingerprint(self.path), self._scene) != self.fingerprint:
            raise SlideError(f"{self.path.name} changed while it was being read.\nTry again.")
        return Pixels(rgb, unread)

    def _resample(self, index: int, grid: Grid, quick: bool) -> tuple[Bytes, Flags | bool]:
        level = self.backend.levels[index]
        left, top, right, bottom = (corner / level.downsample for corner in grid.corners)
        reduction = max(grid.step_x, grid.step_y) / level.downsample
        # The bicubic filter reaches two output pixels past the grid, and so into more blocks.
        kernel, reach = Image.Resampling.BICUBIC, math.ceil(2 * max(1, reduction)) + 1
        size = (grid.columns, grid.rows)
        as_stored = (right - left, bottom - top) == size and left % 1 == top % 1 == 0
        if as_stored or (quick and reduction.is_integer()):
            kernel, reach = Image.Resampling.BOX, 0
        x, y = math.floor(left) - reach, math.floor(top) - reach
        columns = mirrored(x, math.ceil(right) + reach, level.width)
        rows = mirrored(y, math.ceil(bottom) + reach, level.height)
        source, failed = self._gather(index, rows, columns)
        if as_stored and not self._to_srgb:
            return source, False if failed is None else failed
        area = (left - x, top - y, right - x, bottom - y)
        image = Image.fromarray(source).resize(size, kernel, area)
        if self._to_srgb:
            ImageCms.applyTransform(image, self._to_srgb, inPlace=True)
        if failed is None:
            return np.asarray(image), False
        touched = Image.fromarray(failed.astype(np.float32)).resize(
            size, Image.Resampling.BOX, area
        )
        return np.asarray(image), np.asarray(touched) > 0

    def _gather(self, index: int, rows: Integers, columns: Integers) -> tuple[Bytes, Flags | None]:
        """These rows and columns of a level, and which of its pixels could not be decoded."""
        box = Box.between(columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
        canvas, failed = np.empty((box.height, box.width, 3), np.uint8), None
        # Row by row, since a row of blocks shares its strips.
        for column, row in sorted(tiles_under(box, _BLOCK, _BLOCK), key=lambda place: place[1]):
            x, y = column * _BLOCK, row * _BLOCK
            try:
                paste(self.block(index, x, y), x, y, canvas, box)
            except SlideError:
                raise
            except Exception:  # Decoders raise anything at all for a damaged tile.
                failed = np.zeros(canvas.shape[:2], np.uint8) if failed is None else failed
                paste(_WHITE, x, y, canvas, box)
                paste(_WHITE[..., 0], x, y, failed, box)
        down, across = _as_slice(rows - box.y), _as_slice(columns - box.x)
        return canvas[down][:, across], None if failed is None else failed[down][:, across] > 0

    def _decode_block(self, index: int, x: int, y: int) -> Bytes:
        level = self.backend.levels[index]
        box = Box(x, y, min(_BLOCK, level.width - x), min(_BLOCK, level.height - y))
        try:
            with reachable(self.path):
                return self.backend.read(index, box)
        except SlideError:
            raise
        except Exception:
            # One bad tile poisons an OpenSlide handle. If the file is gone, reopening says so.
            self.backend = self._open_backend()
            raise

    def _open_backend(self) -> Backend:
        try:
            return open_backend(self.path, self._scene)
        except SlideError:
            raise
        except Exception as error:
            fingerprint(self.path)  # Raises a better message if the file cannot be reached.
            raise SlideError(
                f"{self.path.name} cannot be opened as a slide: {error}.\n"
                "Copy it again if it is incomplete, or export it as a pyramidal RGB TIFF."
            ) from None


# By path, stamp and scene, so that a changed file is opened anew. The last used is last.
_files: dict[tuple[Path, str, int], _SlideFile] = {}


def _open(path: Path, scene: int) -> _SlideFile:
    key = path, stamp(path), scene
    _files[key] = _files.pop(key) if key in _files else _SlideFile(path, scene)
    for age, (other, file) in enumerate(reversed(list(_files.items()))):
        if age >= _FILES_WITH_PIXELS:
            file.block.cache_clear()
            if age >= _OPEN_FILES or not getattr(file.backend, "shares_cache", False):
                del _files[other]
    return _files[key]


def _srgb_transform(icc_profile: bytes | None) -> ImageCms.ImageCmsTransform | None:
    if not icc_profile:
        return None
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
        if ImageCms.getProfileDescription(profile).startswith("sRGB"):
            return None
        intent = ImageCms.Intent(ImageCms.getDefaultIntent(profile))
        return ImageCms.buildTransform(
            profile, ImageCms.createProfile("sRGB"), "RGB", "RGB", intent
        )
    except OSError, ImageCms.PyCMSError:  # Damaged, or not for RGB: viewers ignore it too.
        return None


def _as_slice(indices: Integers) -> Integers | slice:
    """A slice where one will do: it needs no copy."""
    first, last = int(indices[0]), int(indices[-1])
    return slice(first, last + 1) if last - first == len(indices) - 1 else indices
