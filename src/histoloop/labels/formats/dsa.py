"""The Digital Slide Archive's annotation documents, as HistomicsUI downloads and uploads them.

Like QuPath, it measures from the corner of the scanned area.
"""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from histoloop.labels.formats.outlines import Outlines, rings_of
from histoloop.labels.formats.sketch import CIRCLE, SQUARE, Sketch, names_of
from histoloop.labels.matching import FRAME, Names
from histoloop.slides.slide import Slide

_BOXED = {"rectangle": SQUARE, "ellipse": CIRCLE}
_OVERLAYS = ("heatmap", "griddata", "image", "pixelmap", "rectanglegrid")
# HistomicsTK's names for the frame of what was annotated.
_FRAMES = ("roi", "evaluation_roi")
_NO_GROUP = "default"  # What HistomicsUI draws in until someone makes a group.


def is_annotation(content: Any) -> bool:
    return any(
        isinstance(document, dict) and document.keys() & {"annotation", "elements"}
        for document in _documents(content)
    )


def read(content: Any, slide: Slide) -> Sketch:
    sketch = Sketch((slide.scan.scanned.x, slide.scan.scanned.y))
    for wrapped in _documents(content):
        document = wrapped.get("annotation", wrapped)
        if model := (document.get("attributes") or {}).get("histoloop", {}).get("model"):
            sketch.model = str(model)
        for element in document.get("elements", []):
            if element["type"] in _OVERLAYS:
                sketch.skipped["heatmaps, grids and overlays"] += 1
            else:
                sketch.add(_names(element, document), _rings(element))
    return sketch


def write(path: Path, outlines: Outlines) -> None:
    made = outlines.provenance
    kind = f"map {made['model']}" if "model" in made else "labels" if made else "regions"
    name = json.dumps(f"histoloop {kind}")
    attributes = json.dumps({"histoloop": made})
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"name": {name}, "attributes": {attributes}, "elements": [')
        for index, element in enumerate(_elements(outlines)):
            file.write((",\n" if index else "\n") + json.dumps(element, separators=(",", ":")))
        file.write("\n]}\n")


def own_names(element: dict[str, Any]) -> list[str]:
    """Its group and its label, where someone chose them."""
    texts = (element.get("group"), (element.get("label") or {}).get("value"))
    return [str(text) for text in texts if text and text != _NO_GROUP]


def _documents(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content]


def _names(element: dict[str, Any], document: dict[str, Any]) -> Names:
    own = own_names(element) or [document.get("name", "")]
    names = names_of([*own, element.get("group")], _color(element))
    return (names[0], FRAME) if names[0].lower() in _FRAMES else names


def _color(element: dict[str, Any]) -> str | None:
    color = element.get("lineColor") or ""
    if color.startswith("rgb"):
        return "#" + bytes(int(level) % 256 for level in re.findall(r"\d+", color)[:3]).hex()
    return "#" + "".join(2 * digit for digit in color[1:4]) if len(color) in (4, 5) else color[:7]


def _rings(element: dict[str, Any]) -> list[Any]:
    kind = element["type"]
    if kind == "polyline":
        points = element["points"]
        closed = element.get("closed") or np.array_equal(points[:1], points[-1:])
        return [points, *(element.get("holes") or [])] if closed else []
    if kind == "circle":
        return [CIRCLE * float(element["radius"]) + element["center"][:2]]
    if kind in _BOXED:
        angle = element.get("rotation", 0)
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        size = np.array([element["width"], element["height"]], float)
        return [(_BOXED[kind] * size / 2) @ turn + element["center"][:2]]
    if kind not in ("point", "arrow"):
        raise ValueError(f"{kind!r} is not a type of element")
    return []


def _elements(outlines: Outlines) -> Iterator[dict[str, Any]]:
    scanned = outlines.slide.scan.scanned
    for group in outlines.groups:
        levels = ",".join(map(str, group.rgb))
        for polygon, caption in group.snapped((scanned.x, scanned.y)):
            shell, *holes = ([[x, y, 0] for x, y in ring[:-1]] for ring in rings_of(polygon))
            yield {
                "type": "polyline",
                "closed": True,
                "group": group.name,
                "label": {"value": caption or group.name},
                "lineColor": f"rgb({levels})",
                "lineWidth": 2,
                "fillColor": f"rgba({levels},{0 if caption else 0.25})",
                "points": shell,
                **({"holes": holes} if holes else {}),
            }
