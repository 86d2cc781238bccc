"""A picture of labels on their slide, to check before they are imported."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import shapely

from histoloop.geometry import Box, Bytes, Grid, overlapping
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.formats.outlines import Group
from histoloop.labels.raster import Painting
from histoloop.labels.shapes import rectangle
from histoloop.maps.overlay import beside, picture_grid, save_picture
from histoloop.slides.slide import Slide

_SIDE = 900
_OPACITY = 0.25
_CLOSE_UP_UM = (200, 2000)


def write_alignment(path: Path, slide: Slide, groups: Sequence[Group], title: str) -> None:
    """A close-up of the largest label, beside the whole slide with its place framed in black."""
    groups = [group for group in groups if group.polygons]
    polygons = [polygon for group in groups for polygon in group.polygons]
    seen = shapely.total_bounds([rectangle(slide.scan.scanned), *polygons])
    whole = picture_grid(Box.between(*seen), _SIDE)
    box = _close_up(slide, max(polygons, key=lambda polygon: polygon.area))
    close = Grid.about(box, max(box.width, box.height) / _SIDE)
    painting = Painting(
        {n: list(group.polygons) for n, group in enumerate(groups)},
        {n: n % UNKNOWN for n in range(len(groups))},
        whole,
    )
    overview = _drawn(_overview(slide, whole), whole, groups, painting)
    cv2.polylines(overview, _rings([rectangle(box)], whole), True, (0, 0, 0), 2)
    rgb = beside(_drawn(slide.read(close).rgb, close, groups, painting), overview)
    legend = [(group.name, group.rgb) for group in groups]
    titled = replace(slide, name=f"{slide.name}: {title}")
    save_picture(path, titled, close, rgb, np.zeros(rgb.shape[:2], bool), legend, {})


@lru_cache(1)  # A slide's crops come one after another.
def _overview(slide: Slide, grid: Grid) -> Bytes:
    return slide.read(grid, quick=True).rgb


def _close_up(slide: Slide, polygon: shapely.Polygon) -> Box:
    """A square around the polygon or, if that is too large to judge by, on its outline."""
    left, top, right, bottom = polygon.bounds
    whole, wanted = slide.box, 1.4 * max(right - left, bottom - top)
    least, most = (um / slide.um_per_px for um in _CLOSE_UP_UM)
    side = max(1, int(min(max(wanted, least), most, whole.width, whole.height)))
    middle = shapely.Point((left + right) / 2, (top + bottom) / 2)
    if wanted > side:
        middle = shapely.get_point(shapely.shortest_line(polygon.boundary, middle), 0)
    x = min(max(middle.x - side / 2, 0), whole.width - side)
    y = min(max(middle.y - side / 2, 0), whole.height - side)
    return Box(int(x), int(y), side, side)


def _drawn(rgb: Bytes, grid: Grid, groups: Sequence[Group], painting: Painting) -> Bytes:
    """Outlines are drawn as lines, so that a label smaller than a pixel still shows."""
    values, picture = painting.values(grid), np.array(rgb)
    for number, group in enumerate(groups):
        own = values == number
        picture[own] = (1 - _OPACITY) * rgb[own] + _OPACITY * np.array(group.rgb)
    for group in groups:
        cv2.polylines(picture, _rings(group.polygons, grid), True, group.rgb, 2)
    return picture


def _rings(polygons: Sequence[shapely.Polygon], grid: Grid) -> list[cv2.typing.MatLike]:
    shapes = np.array(polygons, object)
    near = shapes[overlapping(shapely.bounds(shapes), grid)]
    points, ring = shapely.get_coordinates(shapely.get_rings(near), return_index=True)
    pixels = ((points - (grid.x, grid.y)) / (grid.step_x, grid.step_y)).astype(np.int32)
    return list(np.split(pixels, np.flatnonzero(np.diff(ring)) + 1)) if len(near) else []
