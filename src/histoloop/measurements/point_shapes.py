"""Points in annotation files: GeoJSON, Digital Slide Archive JSON and ASAP XML."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from defusedxml import ElementTree

from histoloop.errors import HistoloopError, count
from histoloop.labels.formats.dsa import own_names
from histoloop.measurements.points import MOST_BYTES, Gatherer, Points
from histoloop.slides.slide import Slide

log = logging.getLogger(__name__)

_DETECTIONS = ("cell", "detection", "PathCellObject", "PathDetectionObject")
_WIDEST_CELL_UM = 200


class _Spot(NamedTuple):
    """A point, or an outline's centroid."""

    x: float
    y: float
    width: float = 0
    area: float = 0
    kind: str = ""
    is_outline: bool = False  # False if its file says that it is a point or a detection.


def read_point_shapes(path: Path, slide: Slide) -> Points:
    """Outlines not marked as detections count only if they are small, and are all that there is."""
    if path.stat().st_size > MOST_BYTES:
        raise HistoloopError(f"{path.name} is over 2 GB.\nExport it without measurements.")
    gatherer = Gatherer(path.name)
    try:
        spots = list(_asap(path) if path.suffix.lower() == ".xml" else _json(path, slide))
        counted = [spot for spot in spots if not spot.is_outline] or [
            spot for spot in spots if spot.width * slide.um_per_px <= _WIDEST_CELL_UM
        ]
        for spot in counted:
            gatherer.add(spot.kind, spot.x, spot.y)
    except (
        *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError),
        *(SyntaxError, shapely.errors.ShapelyError),
    ) as error:
        raise HistoloopError(
            f"{path.name} is not a file of points that can be read: {error}.\n"
            "Export them as GeoJSON, or as a table with x and y."
        ) from None
    if spots and not counted:
        raise HistoloopError(
            f"{path.name} holds areas, and no points or cells.\nExport the detections."
        )
    if others := len(spots) - len(counted):
        log.info("%s: left out as neither point nor cell: %s.", path.name, count(others, "shape"))
    return gatherer.points()


def _json(path: Path, slide: Slide) -> Iterator[_Spot]:
    scanned = slide.scan.scanned  # QuPath measures from its corner.

    # Outlines and measurements are dropped as they are parsed, or they would fill the memory.
    def condensed(item: dict[str, Any]) -> dict[str, Any]:
        item.pop("measurements", None)
        if "coordinates" in item:
            spots = _geometry(item["type"], item["coordinates"])
            return {"spots": [s._replace(x=s.x + scanned.x, y=s.y + scanned.y) for s in spots]}
        if "geometries" in item:
            return {"spots": [spot for part in item["geometries"] for spot in part["spots"]]}
        return item

    return _spots_in(json.loads(path.read_bytes(), object_hook=condensed))


def _spots_in(item: Any) -> Iterator[_Spot]:
    if isinstance(item, list):
        for each in item:
            yield from _spots_in(each)
    elif inner := {"features", "annotation"} & item.keys():
        yield from _spots_in(item[inner.pop()])
    elif "elements" in item:
        yield from map(_element, item["elements"])
    elif "geometry" in item:
        yield from _feature(item)
    elif "spots" in item:
        yield from item["spots"]
    else:
        raise ValueError("it is neither GeoJSON nor Digital Slide Archive JSON")


def _geometry(kind: str, coordinates: Any) -> list[_Spot]:
    if kind.startswith("Multi"):
        return [spot for part in coordinates for spot in _geometry(kind[5:], part)]
    if not coordinates:
        return []
    if kind == "Point":
        return [_Spot(float(coordinates[0]), float(coordinates[1]))]
    return [_outline(coordinates[0]) if kind == "Polygon" else _NO_CELL]


_NO_CELL = _Spot(0, 0, np.inf, is_outline=True)


def _outline(vertices: Any) -> _Spot:
    if len(vertices) < 3:
        return _NO_CELL
    corners = np.array(vertices, float)[:, :2]
    if not np.isfinite(corners).all():
        raise ValueError("a coordinate is not a number of pixels")
    polygon = shapely.polygons(corners)
    (x, y), *_ = shapely.get_coordinates(shapely.centroid(polygon)).tolist()
    left, top, right, bottom = shapely.bounds(polygon).tolist()
    width = max(right - left, bottom - top)
    return _Spot(x, y, width, float(shapely.area(polygon)), is_outline=True)


def _feature(feature: dict[str, Any]) -> list[_Spot]:
    properties = feature.get("properties") or {}
    kind = properties.get("classification") or ""
    if isinstance(kind, dict):
        kind = kind.get("name") or ": ".join(kind.get("names", []))
    spots = [s._replace(kind=str(kind)) for s in (feature["geometry"] or {}).get("spots", [])]
    role = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    largest = max(spots, key=lambda spot: spot.area, default=_NO_CELL)
    if role in _DETECTIONS and largest.area:  # One cell, even if it is in pieces.
        return [largest._replace(is_outline=False)]
    return spots


def _element(element: dict[str, Any]) -> _Spot:
    spot = _outline(element["points"]) if element.get("closed") else _NO_CELL
    if "center" in element:
        width = max(2 * element.get("radius", 0), element.get("width", 0), element.get("height", 0))
        x, y = map(float, element["center"][:2])
        spot = _Spot(x, y, width, is_outline=element["type"] != "point")
    return spot._replace(kind=next(iter(own_names(element)), ""))


def _asap(path: Path) -> Iterator[_Spot]:
    root = ElementTree.parse(path).getroot()
    if root is None or root.tag != "ASAP_Annotations":
        raise ValueError("it is not ASAP's XML")
    for annotation in root.iter("Annotation"):
        # ASAP writes decimal commas where the computer's language has them.
        vertices = [
            [float(vertex.attrib[axis].replace(",", ".")) for axis in "XY"]
            for vertex in annotation.iter("Coordinate")
        ]
        group, shape = annotation.get("PartOfGroup", "None"), annotation.get("Type")
        if shape in ("Dot", "PointSet"):
            spots = [_Spot(x, y) for x, y in (vertices[:1] if shape == "Dot" else vertices)]
        else:
            spots = [_outline(vertices)]
        yield from (spot._replace(kind="" if group == "None" else group) for spot in spots)
