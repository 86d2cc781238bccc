"""GeoJSON as QuPath writes and reads it.

QuPath measures from the corner of the scanned area, which on MRXS and SCN slides is not the
slide's. It snaps coordinates to 0.01 px, and does not read geometry collections.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely import Polygon
from shapely.geometry.base import BaseGeometry

from histoloop.errors import LabelFileError
from histoloop.geometry import Box
from histoloop.labels.classes import MARKS
from histoloop.labels.formats.contents import UNCLASSIFIED, Drawing, Segmentation
from histoloop.labels.shapes import polygons_of, rectangle
from histoloop.slides.slide import Slide

# QuPath's class for frames. A name that ends in * is left out of its own training too.
_FRAME_CLASS = "Region*"
_FRAME_COLOR, _MARK_COLOR = (0, 0, 180), (128, 128, 128)
_CELL_TYPES = ("cell", "PathCellObject", "tmaCore", "TMACoreObject")
_MOST_BYTES = 1_000_000_000
_FARTHEST = 1e9


def read(path: Path, slide: Slide) -> Drawing:
    if path.stat().st_size > _MOST_BYTES:
        raise LabelFileError(f"{path.name} is over 1 GB.\nExport the annotations without cells.")
    drawing = Drawing()
    try:
        content = json.loads(path.read_bytes())
        features = content.get("features", [content]) if isinstance(content, dict) else content
        if isinstance(content, dict):
            drawing.model = content.get("histoloop", {}).get("model")
        for feature in features:
            _add(drawing, feature, slide.scan.scanned)
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise LabelFileError(
            f"{path.name} is not GeoJSON that can be read: {cause}.\n"
            "In QuPath, use File > Export objects as GeoJSON."
        ) from None
    return drawing


def write(path: Path, segmentation: Segmentation) -> None:
    looks = {c.id: (c.name, c.rgb) for c in segmentation.classes}
    looks |= {mark: (name, _MARK_COLOR) for name, mark in MARKS.items()}
    features = (
        feature
        for meaning, polygons in sorted(segmentation.polygons().items())
        for feature in _features(polygons, segmentation.slide, *looks[meaning])
    )
    _write_collection(path, features, segmentation.provenance)


def write_regions(path: Path, slide: Slide, regions: Sequence[tuple[Box, str]]) -> None:
    """Named frames, locked so that QuPath's brush paints inside them and not on them."""
    features = (
        feature
        for box, name in regions
        for feature in _features(
            [rectangle(box)], slide, _FRAME_CLASS, _FRAME_COLOR, name=name, isLocked=True
        )
    )
    _write_collection(path, features, {})


def _add(drawing: Drawing, feature: dict[str, Any], scanned: Box) -> None:
    properties = feature.get("properties") or {}
    geometry = feature["geometry"] if feature["type"] == "Feature" else feature
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    name = _class_name(properties)
    if kind in _CELL_TYPES:
        drawing.skipped["cells and cores"] += 1
    elif name == _FRAME_CLASS:
        drawing.frames += _polygons(geometry, (scanned.x, scanned.y))
    elif parts := _polygons(geometry, (scanned.x, scanned.y)):
        drawing.areas += [(name, part) for part in parts]
    else:
        drawing.skipped["points, lines and empty shapes"] += 1


def _class_name(properties: dict[str, Any]) -> str:
    classification = properties.get("classification")
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", []))
    return str(classification or properties.get("name") or UNCLASSIFIED)


def _polygons(geometry: dict[str, Any] | None, origin: tuple[int, int]) -> list[BaseGeometry]:
    if geometry is None or geometry["type"].endswith(("Point", "LineString")):
        return []
    if geometry["type"] == "GeometryCollection":
        return [part for each in geometry["geometries"] for part in _polygons(each, origin)]
    if geometry["type"] not in ("Polygon", "MultiPolygon"):
        raise ValueError(f"{geometry['type']!r} is not a type of geometry")
    parts = [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
    polygons: list[BaseGeometry] = []
    for part in parts:
        if part and len(part[0]) >= 3:
            rings = [np.array(ring, float)[:, :2] + origin for ring in part if len(ring) >= 3]
            if not all((np.abs(ring) < _FARTHEST).all() for ring in rings):
                raise ValueError("a coordinate is not a number of pixels")
            polygons.append(Polygon(rings[0], rings[1:]))
    return polygons


def _features(
    polygons: Sequence[Polygon], slide: Slide, label: str, rgb: Sequence[int], /, **more: object
) -> Iterable[str]:
    origin = np.array([slide.scan.scanned.x, slide.scan.scanned.y])
    moved = shapely.transform(np.array(polygons, object), lambda points: points - origin)
    snapped, _ = polygons_of(list(shapely.set_precision(moved, 0.01)))
    properties = json.dumps(
        {"objectType": "annotation", "classification": {"name": label, "color": rgb}, **more}
    )
    for geometry in shapely.to_geojson(np.array(snapped, object)):
        yield f'{{"type": "Feature", "geometry": {geometry}, "properties": {properties}}}'


def _write_collection(path: Path, features: Iterable[str], provenance: Mapping[str, str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"type": "FeatureCollection", "histoloop": {json.dumps(provenance)},')
        file.write(' "features": [')
        for index, feature in enumerate(features):
            file.write((",\n" if index else "\n") + feature)
        file.write("\n]}\n")
