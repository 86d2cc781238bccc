import pytest
import shapely
from making import paper_slide

from histoloop.labels.classes import MARKS, parse_classes
from histoloop.labels.formats import read_labels
from histoloop.labels.matching import Matcher
from histoloop.labels.reading import shapes_in
from histoloop.labels.shapes import flatten


@pytest.fixture
def seen():
    """What a file labels, as one geometry by class name."""

    def read(path, classes="tumor,stroma", mapping=None, slide=None, place=None):
        classes, slide = parse_classes(classes)[0], slide or paper_slide(200_000, 200_000)
        content, matcher = read_labels(path, slide, place), Matcher(classes, {}, mapping or {})
        names = {c.id: c.name for c in classes} | {mark: name for name, mark in MARKS.items()}
        layer = flatten(shapes_in(content, path, slide, matcher))
        return {names[meaning]: shapely.union_all(own) for meaning, own in layer.items()}

    return read


@pytest.fixture
def areas_in(seen):
    return lambda *args, **more: {name: own.area for name, own in seen(*args, **more).items()}
