"""ASAP's XML. It measures from the slide's own corner, and has no holes."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from histoloop.labels.formats.markup import DECLARATION, elements, points_of, tag
from histoloop.labels.formats.outlines import Group, Outlines, rings_of
from histoloop.labels.formats.sketch import NO_AREA, PLACEHOLDER, SQUARE, Sketch, in_box, names_of
from histoloop.labels.holes import solid_parts
from histoloop.labels.matching import HOLE, Names
from histoloop.slides.slide import Slide

_NO_AREAS = ("dot", "pointset", "measurement")
_EXCLUSIONS = ("exclusion", "exclusions")
_NO_GROUP = "None"
_PART = re.compile(r"(.+ \d+), part \d+")  # Of a polygon that `write` cut up.
_DEEPEST = 20


def read(path: Path, slide: Slide) -> Sketch:
    """A spline is read as the polygon of its points, as in the masks that ASAP makes."""
    sketch, shapes, groups = Sketch(), [], {}
    for element in elements(path, ("Annotation", "Group")):
        kind = element.get("Type", "").lower()
        if element.tag == "Group":
            groups[element.get("Name", "")] = dict(element.attrib)
            for note in element.iterfind("Attributes/Attribute[@histoloop_model]"):
                sketch.model = note.get("histoloop_model")
        elif kind in _NO_AREAS:
            sketch.skipped[NO_AREA] += 1
        else:
            points = points_of(
                sorted(element.iter("Coordinate"), key=lambda c: int(c.get("Order", 0)))
            )
            boxed = kind == "rectangle" and len(points) == 2
            shapes.append((dict(element.attrib), in_box(SQUARE, points) if boxed else points))
    for shape, points in shapes:
        part = _PART.fullmatch(shape.get("Name", ""))
        sketch.add(_names(shape, groups), [points], part_of=part and part[1])
    return sketch


def write(path: Path, outlines: Outlines) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(DECLARATION + "<ASAP_Annotations>\n<Annotations>\n")
        for group in outlines.groups:
            file.writelines(_annotations(group))
        file.write("</Annotations>\n<AnnotationGroups>\n")
        # A group's attributes are all that ASAP keeps when it saves the file again.
        notes = "".join(
            tag("Attribute", True, **{f"histoloop_{key}": text})
            for key, text in outlines.provenance.items()
        )
        for group in outlines.groups:
            file.write(tag("Group", Name=group.name, PartOfGroup=_NO_GROUP, Color=group.color))
            file.write(f"<Attributes>\n{notes}</Attributes>\n</Group>\n")
        file.write("</AnnotationGroups>\n</ASAP_Annotations>\n")


def _names(shape: Mapping[str, str], groups: Mapping[str, Mapping[str, str]]) -> Names:
    """Its group and the groups around that or, where nobody named those, its own name."""
    texts, group = list[str](), shape.get("PartOfGroup", _NO_GROUP)
    color = groups.get(group, shape).get("Color")
    if group == _NO_GROUP and group in groups:  # A class may have that name.
        texts.append(group)
    while group != _NO_GROUP and len(texts) < _DEEPEST:
        texts.append(group)
        group = groups.get(group, {}).get("PartOfGroup", _NO_GROUP)
    name = shape.get("Name", "")
    if all(map(PLACEHOLDER.fullmatch, texts)) and not PLACEHOLDER.fullmatch(name):
        texts.insert(0, name)
    names = names_of(texts, color)
    return (names[0], HOLE) if names[0].lower() in _EXCLUSIONS else names


def _annotations(group: Group) -> Iterator[str]:
    for number, (polygon, caption) in enumerate(group.snapped(), 1):
        name, parts = caption or f"{group.name} {number}", solid_parts(polygon)
        for index, part in enumerate(parts, 1):
            own = f"{name}, part {index}" if len(parts) > 1 else name
            yield tag(
                "Annotation", Name=own, Type="Polygon", PartOfGroup=group.name, Color=group.color
            )
            yield "<Coordinates>\n"
            for order, (x, y) in enumerate(rings_of(part)[0][:-1]):
                yield f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>\n'
            yield "</Coordinates>\n</Annotation>\n"
