"""What the writers of vector formats take: a slide's polygons, in named groups."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from shapely import Polygon

from histoloop.geometry import Box
from histoloop.labels.classes import MARKS, TissueClass
from histoloop.labels.formats.contents import Segmentation
from histoloop.labels.matching import FRAME
from histoloop.labels.shapes import Layer, polygons_of, rectangle
from histoloop.slides.slide import Slide

_FRAME_COLOR, _MARK_COLOR = (0, 0, 180), (128, 128, 128)


class Group(NamedTuple):
    name: str
    rgb: tuple[int, int, int]
    polygons: Sequence[Polygon]
    captions: Sequence[str] = ()  # One for each polygon, if they are frames.

    @property
    def color(self) -> str:
        return "#" + bytes(self.rgb).hex()

    def snapped(self, origin: tuple[int, int] = (0, 0)) -> list[tuple[Polygon, str]]:
        """Its polygons and their captions, measured from `origin`.

        They are valid on QuPath's grid of 0.01 px, and wind as GeoJSON asks.
        """
        moved = shapely.transform(np.array(self.polygons, object), lambda points: points - origin)
        rounded = shapely.transform(moved, lambda points: points.round(2))
        spoilt = ~shapely.is_valid(rounded)  # Snapping mends these, but is many times slower.
        rounded[spoilt] = shapely.set_precision(moved[spoilt], 0.01)
        parts, owners = polygons_of(list(shapely.remove_repeated_points(rounded)))
        wound = shapely.orient_polygons(np.array(parts, object))
        captions = (self.captions[owner] if self.captions else "" for owner in owners)
        return list(zip(wound, captions, strict=True))


class Outlines(NamedTuple):
    """Every class has a group, even if it is empty, for a reader to draw in."""

    slide: Slide
    groups: list[Group]
    provenance: Mapping[str, str]

    @classmethod
    def of(cls, segmentation: Segmentation) -> Outlines:
        groups = groups_of(segmentation.classes, segmentation.polygons())
        return cls(segmentation.slide, groups, segmentation.provenance)

    @classmethod
    def of_regions(
        cls, slide: Slide, regions: Sequence[tuple[Box, str]], classes: Sequence[TissueClass]
    ) -> Outlines:
        boxes, captions = zip(*regions, strict=True)
        frames = Group(FRAME, _FRAME_COLOR, [rectangle(box) for box in boxes], captions)
        return cls(slide, [frames, *groups_of(classes, {})], {})


def rings_of(polygon: Polygon) -> list[list[list[float]]]:
    """The points of its shell, then of each hole. The last of each repeats the first."""
    rings = shapely.get_rings(polygon) if shapely.get_num_interior_rings(polygon) else [polygon]
    return [shapely.get_coordinates(ring).round(2).tolist() for ring in rings]


def groups_of(classes: Sequence[TissueClass], layer: Layer) -> list[Group]:
    return [
        *(Group(c.name, c.rgb, layer.get(c.id, [])) for c in classes),
        *(Group(name, _MARK_COLOR, layer.get(mark, [])) for name, mark in MARKS.items()),
    ]
