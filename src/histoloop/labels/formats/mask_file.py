"""Opening the PNG or TIFF file of a mask."""

import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from histoloop.geometry import Box, Bytes
from histoloop.labels.classes import UNKNOWN


class MaskFile(NamedTuple):
    width: int
    height: int
    read: Callable[[Box], NDArray[Any]]
    notes: dict[str, str]  # Empty unless histoloop wrote it.
    colors: dict[int, str]  # Its palette, less the transparent entries.


def open_mask(path: Path) -> MaskFile:
    return _open_png(path) if path.suffix.lower() == ".png" else _open_tiff(path)


def _color_table(entries: Bytes) -> dict[int, str]:
    """From rows of RGB or RGBA. A palette that merely shows each value as its grey says nothing."""
    if (entries[:, :3] == np.arange(len(entries))[:, None]).all():
        return {}
    return {v: "#" + row[:3].tobytes().hex() for v, row in enumerate(entries) if row[3:].all()}


def _open_png(path: Path) -> MaskFile:
    from histoloop.slides.backends.image import open_image

    with open_image(path) as image:
        if image.format != "PNG":
            raise ValueError("it is a JPEG, whose compression changes class values")
        samples, table = np.atleast_3d(np.asarray(image)), {}
        notes = {str(k): str(v) for k, v in image.info.items()} if "histoloop" in image.info else {}
        # A palette's entries, or one value or colour, can be transparent with no alpha channel.
        if image.mode == "P":
            image.apply_transparency()
            entries = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
            table, clear = _color_table(entries), np.flatnonzero(entries[:, 3] == 0)
            if len(clear):
                samples = np.dstack([samples, ~np.isin(samples, clear)])
        elif "transparency" in image.info:
            samples = np.dstack([samples, (samples != image.info["transparency"]).any(axis=2)])
    height, width, _ = samples.shape
    return MaskFile(width, height, lambda b: samples[b.y : b.bottom, b.x : b.right], notes, table)


def _open_tiff(path: Path) -> MaskFile:
    import tifffile
    from defusedxml.ElementTree import fromstring

    from histoloop.slides.tiff_plane import TiffPlane

    file = tifffile.TiffFile(path)
    try:
        if len(file.series[0].pages) > 1:
            raise ValueError("it has several planes or channels")
        page = file.series[0].keyframe
        plane = TiffPlane(page, fill=UNKNOWN)
        table = (
            {} if page.colormap is None else _color_table((page.colormap.T >> 8).astype(np.uint8))
        )
    except Exception:
        file.close()
        raise
    weakref.finalize(plane, file.close)
    xml = file.ome_metadata or ""
    pairs = fromstring(xml).iterfind(".//{*}M") if 'K="histoloop"' in xml else ()
    notes = {pair.get("K", ""): pair.text or "" for pair in pairs}
    return MaskFile(plane.width, plane.height, plane.read, notes, table)
