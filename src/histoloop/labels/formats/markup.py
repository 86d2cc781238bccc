"""What the XML formats share: reading a file a shape at a time, and writing tags."""

from collections.abc import Collection, Iterable, Iterator
from html import escape
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse

import numpy as np

from histoloop.geometry import Doubles

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'


def elements(path: Path, tags: Collection[str]) -> Iterator[Element]:
    """Those with these tags, each as it ends. It is emptied afterwards, to keep memory small."""
    with path.open("rb") as file:
        for _, element in iterparse(file):
            if element.tag in tags:
                yield element
                element.clear()


def points_of(vertices: Iterable[Element]) -> Doubles:
    """(n, 2). Viewers write decimal commas on computers that are set to use them."""
    texts = [vertex.attrib[axis].replace(",", ".") for vertex in vertices for axis in "XY"]
    return np.array(list(map(float, texts))).reshape(-1, 2)


def tag(name: str, /, empty: bool = False, **attributes: object) -> str:
    listed = "".join(f' {key}="{escape(str(value))}"' for key, value in attributes.items())
    return f"<{name}{listed}{'/' * empty}>\n"
