"""Pyramidal OME-TIFF of class values, written a tile at a time."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from histoloop.geometry import Grid
from histoloop.labels.formats.contents import Segmentation, notes

_TILE = 512


def write(path: Path, segmentation: Segmentation) -> None:
    import tifffile

    slide, full = segmentation.slide, segmentation.grid
    per_cm = 1e4 / slide.um_per_px
    halvings = max(1, math.ceil(math.log2(max(full.shape) / _TILE)))
    metadata: dict[str, Any] = {
        "axes": "YX",
        "Name": slide.name,
        "Channel": {"Name": "class"},
        "PhysicalSizeX": full.step_x * slide.um_per_px,
        "PhysicalSizeY": full.step_y * slide.um_per_px,
        "MapAnnotation": notes(segmentation),
    }
    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as file:
        for level in range(halvings + 1):
            # Each level is read afresh from the source, since class values cannot be averaged.
            grid = Grid.fitting(slide.box, *(max(1, size >> level) for size in full.shape))
            file.write(
                (segmentation.values(grid[tile]) for tile in grid.blocks(_TILE, _TILE)),
                shape=grid.shape,
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                photometric="minisblack",
                compression="zlib",
                compressionargs={"level": 1},
                # Left alone, tifffile gathers 512 MB of tiles before it compresses any.
                maxworkers=1,
                resolution=(per_cm / grid.step_x, per_cm / grid.step_y),
                resolutionunit="CENTIMETER",
                subifds=None if level else halvings,
                subfiletype=1 if level else 0,
                metadata=None if level else metadata,
            )
