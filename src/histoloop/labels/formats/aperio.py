"""Aperio ImageScope's XML, and HALO's, which is a dialect of it.

Both have layers of regions. A hole is a negative region, which is cut out of its own layer.
"""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from histoloop.geometry import Doubles
from histoloop.labels.formats.markup import DECLARATION, elements, points_of, tag
from histoloop.labels.formats.outlines import Group, Outlines, rings_of
from histoloop.labels.formats.sketch import CIRCLE, SQUARE, Sketch, in_box, names_of
from histoloop.slides.slide import Slide

# ImageScope's numbers. Its arrows and rulers, 3 and 4, have two vertices and so no area.
_KINDS = {"1": "rectangle", "2": "ellipse", "5": "points"}
_NO_AREAS = ("points", "point", "pin", "ruler", "arrow", "line", "polyline")
_TRUE = ("1", "true")
_NOTE = "histoloop "
_HALO_TILE = 256


def read(path: Path, slide: Slide) -> Sketch:
    sketch, regions, layer = Sketch(), [], 0
    for element in elements(path, ("Region", "Annotation")):
        if element.tag == "Region":
            negative = element.get("NegativeROA", "").lower() in _TRUE
            regions.append(([element.get("Text"), *_texts(element)], _ring(element), negative))
            if "HasEndcaps" in element.attrib:
                # HALO measures from the tile in which the scanned area begins.
                x, y = slide.scan.scanned.x, slide.scan.scanned.y
                sketch.origin = x - x % _HALO_TILE, y - y % _HALO_TILE
            continue
        if element.find("Coordinates") is not None:
            raise ValueError("it has ASAP's shapes, but does not start with <ASAP_Annotations>")
        for note in element.iterfind(f"Attributes/Attribute[@Name='{_NOTE}model']"):
            sketch.model = note.get("Value")
        shared, color = [element.get("Name"), *_texts(element)], _color(element)
        for texts, ring, negative in regions:
            sketch.add(names_of([*texts, *shared], color), [ring], layer, negative)
        regions, layer = [], layer + 1
    if regions:
        raise ValueError("it has regions that are in no layer")
    return sketch


def write(path: Path, outlines: Outlines) -> None:
    um_per_px = outlines.slide.um_per_px
    notes = "".join(
        tag("Attribute", True, Name=_NOTE + key, Id=0, Value=text)
        for key, text in outlines.provenance.items()
    )
    with path.open("w", encoding="utf-8") as file:
        file.write(DECLARATION + tag("Annotations", MicronsPerPixel=f"{um_per_px:f}"))
        for number, group in enumerate(outlines.groups, 1):
            color = int.from_bytes(bytes(group.rgb), "little")
            look = {"Type": 4, "LineColor": color, "Visible": 1, "Selected": 0}
            flags = dict.fromkeys(
                ("ReadOnly", "NameReadOnly", "LineColorReadOnly", "Incremental"), 0
            )
            file.write(tag("Annotation", False, Id=number, Name=group.name, **flags, **look))
            file.write(
                f"<Attributes>\n{notes}</Attributes>\n<Regions>\n<RegionAttributeHeaders/>\n"
            )
            file.writelines(_regions(group, um_per_px))
            file.write("</Regions>\n<Plots/>\n</Annotation>\n")
        file.write("</Annotations>\n")


def _texts(element: Element) -> list[str | None]:
    """What was typed into the attributes of a layer or region. Scripts put a class in the name."""
    return [
        note.get("Value") or (None if name == "Description" or name.isdecimal() else name)
        for note in element.findall("Attributes/Attribute")
        if not (name := note.get("Name", "")).startswith(_NOTE)
    ]


def _color(layer: Element) -> str | None:
    color = layer.get("LineColor")
    return color and "#" + (int(color) & 0xFFFFFF).to_bytes(3, "little").hex()


def _ring(region: Element) -> Doubles:
    points = points_of(vertex for vertex in region.iter() if vertex.tag in ("Vertex", "V"))
    # Where there is a GeoShape, Type holds a class's number.
    kind = (region.get("GeoShape") or region.get("Type", "")).lower()
    kind = _KINDS.get(kind, kind)
    if kind in _NO_AREAS or region.get("HasEndcaps", "").lower() in _TRUE:  # HALO's open lines.
        return points[:0]
    if kind in ("rectangle", "ellipse") and len(points) == 2:
        return in_box(CIRCLE if kind == "ellipse" else SQUARE, points)
    if kind == "ellipse" and len(points) == 4:  # The ends of its axes, or else its box's corners.
        if len(set(points[:, 0])) == len(set(points[:, 1])) == 2:
            return in_box(CIRCLE, points)
        centre = points.mean(axis=0)
        return np.asarray(centre + CIRCLE @ (points[:2] - centre))
    return points


def _regions(group: Group, um_per_px: float) -> Iterator[str]:
    number = 0
    for polygon, caption in group.snapped():
        for index, ring in enumerate(rings_of(polygon)):
            number += 1
            filled = shapely.polygons(ring)
            sizes = {"Length": filled.length, "Area": filled.area}
            sizes["LengthMicrons"] = sizes["Length"] * um_per_px
            sizes["AreaMicrons"] = sizes["Area"] * um_per_px**2
            measured = " ".join(f'{key}="{size:.1f}"' for key, size in sizes.items())
            yield tag(
                f'Region Id="{number}" Type="0" Zoom="1" Selected="0" {measured}',
                Text=caption,
                NegativeROA=int(index > 0),
                InputRegionId=0,
                Analyze=1,
                DisplayId=number,
            )
            yield "<Attributes/>\n<Vertices>\n"
            yield from (f'<Vertex X="{x}" Y="{y}" Z="0"/>\n' for x, y in ring)
            yield "</Vertices>\n</Region>\n"
