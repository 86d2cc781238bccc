"""Pyramidal OME-TIFF of class values or of probabilities, written a tile at a time."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from histoloop.geometry import Bytes, Grid, square_of
from histoloop.labels.formats.contents import Prediction, Segmentation, notes

_TILE = 512


def write(path: Path, segmentation: Segmentation) -> None:
    metadata = {"Channel": {"Name": "class"}, "MapAnnotation": notes(segmentation)}
    _write(path, segmentation, [segmentation.values], metadata)


def write_probabilities(path: Path, prediction: Prediction) -> None:
    """A channel for each class, on the same pixels as the map."""
    classes = prediction.classes
    colors = [int.from_bytes(bytes([*c.rgb, 255]), signed=True) for c in classes]
    provenance = {key: text for key, text in prediction.provenance.items() if key != "clean_up"}
    metadata = {
        "Channel": [{"Name": c.name, "Color": n} for c, n in zip(classes, colors, strict=True)],
        "MapAnnotation": {**provenance, "values": "probability times 255"},
    }
    channels = [partial(prediction.likelihoods, index) for index in range(len(classes))]
    _write(path, prediction, channels, metadata)


def _write(
    path: Path,
    segmentation: Segmentation,
    channels: Sequence[Callable[[Grid], Bytes]],
    metadata: dict[str, Any],
) -> None:
    import tifffile

    slide, full = segmentation.slide, segmentation.grid
    per_cm = 1e4 / slide.um_per_px
    halvings = max(1, math.ceil(math.log2(max(full.shape) / _TILE)))
    planes = (len(channels),) if len(channels) > 1 else ()
    metadata = metadata | {
        "axes": "CYX" if planes else "YX",
        "Name": slide.name,
        "PhysicalSizeX": full.step_x * slide.um_per_px,
        "PhysicalSizeY": full.step_y * slide.um_per_px,
    }
    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as file:
        for level in range(halvings + 1):
            # Each level is read afresh from the source, since class values cannot be averaged.
            grid = Grid.fitting(slide.box, *(max(1, size >> level) for size in full.shape))
            tiles = (read(grid[tile]) for read in channels for tile in grid.blocks(_TILE, _TILE))
            file.write(
                map(_compressed, tiles),
                shape=(*planes, *grid.shape),
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                photometric="minisblack",
                compression="zlib",
                resolution=(per_cm / grid.step_x, per_cm / grid.step_y),
                resolutionunit="CENTIMETER",
                subifds=None if level else halvings,
                subfiletype=1 if level else 0,
                metadata=None if level else metadata,
            )


def _compressed(tile: Bytes) -> bytes:
    """On flat areas zlib-ng is over ten times as fast as the library that tifffile would use."""
    from imagecodecs import zlibng_encode

    return bytes(zlibng_encode(square_of(tile, 0, 0, _TILE).tobytes(), level=2))
