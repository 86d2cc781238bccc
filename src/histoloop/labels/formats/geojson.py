"""GeoJSON as QuPath writes and reads it.

QuPath measures from the corner of the scanned area, which on MRXS and SCN slides is not the
slide's. It snaps coordinates to 0.01 px, and does not read geometry collections.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import shapely

from histoloop.labels.formats.outlines import Outlines
from histoloop.labels.formats.sketch import NO_AREA, Sketch, names_of
from histoloop.labels.matching import Names
from histoloop.slides.slide import Slide

_CELLS = ("cell", "PathCellObject", "tmaCore", "TMACoreObject")
_DETECTIONS = ("detection", "PathDetectionObject", "tile", "PathTileObject")
_ROOTS = ("root", "PathRootObject")


def read(content: Any, slide: Slide) -> Sketch:
    """A collection, a list of features, one feature, a bare geometry, or a whole hierarchy."""
    sketch = Sketch((slide.scan.scanned.x, slide.scan.scanned.y))
    if isinstance(content, dict) and (model := content.get("histoloop", {}).get("model")):
        sketch.model = str(model)
    _add(sketch, content)
    return sketch


def write(path: Path, outlines: Outlines) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(
            f'{{"type": "FeatureCollection", "histoloop": {json.dumps(outlines.provenance)},'
        )
        file.write(' "features": [')
        for index, feature in enumerate(_features(outlines)):
            file.write((",\n" if index else "\n") + feature)
        file.write("\n]}\n")


def _add(sketch: Sketch, node: Any) -> None:
    if isinstance(node, list):
        for each in node:
            _add(sketch, each)
    elif members := node.keys() & {"features", "root"}:
        _add(sketch, node[min(members)])
    else:
        properties = node.get("properties") or {}
        _add_feature(sketch, node, properties)
        _add(sketch, properties.get("childObjects") or properties.get("children") or [])


def _add_feature(sketch: Sketch, feature: dict[str, Any], properties: dict[str, Any]) -> None:
    kinds = (properties.get(key) for key in ("objectType", "object_type", "type"))
    kind = next(filter(None, kinds), feature.get("id"))
    if kind in _CELLS or "nucleusGeometry" in feature:
        sketch.skipped["cells and cores"] += 1
    elif kind in _DETECTIONS and not (properties.get("classification") or properties.get("name")):
        sketch.skipped["detections with no class"] += 1
    elif kind not in _ROOTS:
        parts = _polygons(feature["geometry"] if feature["type"] == "Feature" else feature)
        names = _names(properties)
        for rings in parts:
            sketch.add(names, rings)
        if not parts:
            sketch.skipped[NO_AREA] += 1


def _names(properties: dict[str, Any]) -> Names:
    name = properties.get("classification")
    if isinstance(name, dict):
        name = name.get("name") or ": ".join(name.get("names", []))
    if name:  # A derived class, such as "Tumor: Positive", is also its parent.
        return names_of([name, str(name).partition(":")[0]])
    # The last two are what the Digital Slide Archive's GeoJSON has.
    label = properties.get("label")
    label = label.get("value") if isinstance(label, dict) else label
    color = properties.get("color", properties.get("colorRGB"))
    if isinstance(color, int):
        color = f"#{color & 0xFFFFFF:06x}"
    elif isinstance(color, list):
        color = "#" + bytes(int(level) % 256 for level in color[:3]).hex()
    return names_of([properties.get("name"), properties.get("group"), label], color)


def _polygons(geometry: dict[str, Any] | None) -> list[Any]:
    """The rings of each."""
    if geometry is None or geometry["type"].endswith(("Point", "LineString")):
        return []
    if geometry["type"] == "GeometryCollection":
        return [part for each in geometry["geometries"] for part in _polygons(each)]
    if geometry["type"] not in ("Polygon", "MultiPolygon"):
        raise ValueError(f"{geometry['type']!r} is not a type of geometry")
    return [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]


def _features(outlines: Outlines) -> Iterator[str]:
    scanned = outlines.slide.scan.scanned
    for group in outlines.groups:
        classification = {"name": group.name, "color": group.rgb}
        for polygon, caption in group.snapped((scanned.x, scanned.y)):
            # Frames are locked, so that QuPath's brush paints inside them and not on them.
            frame = {"name": caption, "isLocked": True} if caption else {}
            properties = {"objectType": "annotation", "classification": classification, **frame}
            yield (
                f'{{"type": "Feature", "geometry": {shapely.to_geojson(polygon)}, '
                f'"properties": {json.dumps(properties)}}}'
            )
