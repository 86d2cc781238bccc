"""DICOM slides, through pydicom."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from histoloop.geometry import Box, Bytes
from histoloop.slides import refusals
from histoloop.slides.backends import pyramid
from histoloop.slides.backends.dicom_frames import Frames
from histoloop.slides.backends.dicom_headers import Header, header_of, levels_of
from histoloop.slides.backends.pasting import paste, tiles_under

_CACHED_FRAMES = 64
# A frame's file, number and corner.
_Placed = tuple[Frames, int, int, int]


class DicomBackend:
    def __init__(self, path: Path, scene: int) -> None:
        self._files = [[Frames(header) for header in level] for level in levels_of(path)]
        headers = [files[0].header for files in self._files]
        for files in self._files:
            files[0].check_compression()
        self.levels = pyramid([(header.width, header.height) for header in headers])
        self.scanned = Box(0, 0, headers[0].width, headers[0].height)
        self.um_per_px = _pixel_size(headers[0])
        lights = headers[0].tags.get("OpticalPathSequence")
        self.icc_profile = lights[0].get("ICCProfile") if lights else None
        self._placed = cache(self._place)
        self._decoded = lru_cache(_CACHED_FRAMES)(Frames.decode)

    def read(self, level: int, box: Box) -> Bytes:
        rgb = np.full((box.height, box.width, 3), 255, np.uint8)
        tags, placed = self._files[level][0].header.tags, self._placed(level)
        for square in tiles_under(box, tags.Columns, tags.Rows):
            for frames, index, x, y in placed.get(square, ()):
                paste(self._decoded(frames, index), x, y, rgb, box)
        return rgb

    def _place(self, level: int) -> dict[tuple[int, int], list[_Placed]]:
        """The frames that touch each square of a grid. Sparse frames need not lie on it."""
        placed = defaultdict(list)
        for frames in self._files[level]:
            width, height = frames.header.tags.Columns, frames.header.tags.Rows
            for index, (x, y) in enumerate(frames.corners()):
                for square in tiles_under(Box(x, y, width, height), width, height):
                    placed[square].append((frames, index, x, y))
        return placed


def survey(path: Path) -> int:
    if header_of(path).tags.get("SeriesInstanceUID") is None:
        raise refusals.cut_short(path)
    for level in levels_of(path):
        if any(header.is_fluorescence for header in level):
            raise refusals.fluorescence(path, "its channels are grey, or lit by epifluorescence")
        wholes = {h.tags.get("ConcatenationUID", h.tags.SOPInstanceUID) for h in level}
        planes = int(level[0].tags.get("TotalPixelMatrixFocalPlanes", 1))
        if (planes := planes * (len(wholes) if level[0].tiled_full else 1)) > 1:
            raise refusals.stack(path, planes)
        for header in level:
            if not Frames(header).is_whole():
                raise refusals.cut_short(path, header.path)
        if _lacks_frames(level):
            raise refusals.incomplete(path, "a file with some of its tiles is missing")
    return 1


def _lacks_frames(level: Sequence[Header]) -> bool:
    first = level[0]
    tiles = -(-first.width // first.tags.Columns) * -(-first.height // first.tags.Rows)
    too_few_files = len(level) < first.tags.get("InConcatenationTotalNumber", 1)
    return too_few_files or (first.tiled_full and sum(h.frames for h in level) < tiles)


def _pixel_size(header: Header) -> float | None:
    try:
        measures = header.tags.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
        down_mm, across_mm = map(float, measures.PixelSpacing)
    except AttributeError, IndexError, TypeError:
        return None
    return 1000 * math.sqrt(down_mm * across_mm)


open_file = DicomBackend
