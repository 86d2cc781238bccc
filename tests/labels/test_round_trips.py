import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from making import ArrayRaster, paper_slide, random_polygon

from histoloop import Box, HistoloopError
from histoloop.labels.classes import UNSURE, parse_classes
from histoloop.labels.formats import VECTOR_WRITERS, WRITERS, read_labels
from histoloop.labels.formats.outlines import Outlines
from histoloop.labels.shapes import Shape, flatten
from histoloop.labels.tracing import trace

NAMES = ["tumor", 'a <b> & "c": µ', "None"]
CLASSES = parse_classes(NAMES)[0]
SLIDE = paper_slide(2000, 2000, scanned=Box(300, 500, 1200, 1200))
every_vector_format = pytest.mark.parametrize("kind", VECTOR_WRITERS)


def written(folder, kind, layer, **more):
    ending, write = WRITERS[kind]
    about = {"slide": SLIDE, "classes": CLASSES, "provenance": {}} | more
    write(folder / f"a{ending}", SimpleNamespace(polygons=lambda: layer, **about))
    return folder / f"a{ending}"


def nested_layer(rng):
    """Islands in holes in islands, of their own class or another, among shapes that overlap."""
    shapes = [
        Shape(meaning, shapely.affinity.translate(random_polygon(rng, 500), 700, 900))
        for meaning in (1, 2, 3, UNSURE)
    ]
    centre = shapely.Point(rng.uniform(800, 1100, 2))
    for radius in (150, 110, 70, 30):
        ring = centre.buffer(radius, 3).difference(centre.buffer(radius - rng.uniform(5, 25), 3))
        shapes += [Shape(-1, centre.buffer(radius, 3)), Shape(int(rng.integers(1, 3)), ring)]
    return flatten(shapes)


def speckled_layer(rng):
    """Traced pixels, whose holes touch each other and their shells at corners."""
    raster = ArrayRaster(rng.choice(np.uint8([1, 2, 255]), (16, 16), p=[0.7, 0.15, 0.15]))
    return {
        value: [shapely.affinity.affine_transform(p, [7.3, 0, 0, 7.3, 400, 600]) for p in own]
        for value, own in trace(raster, raster.grid).items()
    }


@every_vector_format
@pytest.mark.parametrize("make", [nested_layer, speckled_layer])
def test_holes_and_islands_survive_a_round_trip(tmp_path, seen, kind, make):
    names, holes = {c.id: c.name for c in CLASSES} | {UNSURE: "unsure"}, 0
    for seed in range(12):
        layer = make(np.random.default_rng(seed))
        back = seen(written(tmp_path, kind, layer), NAMES, slide=SLIDE)
        assert back.keys() == {names[meaning] for meaning in layer}
        for meaning, polygons in layer.items():
            before = shapely.union_all(polygons)
            # Rounding moves an outline by under 0.01 px.
            assert before.symmetric_difference(back[names[meaning]]).area < 0.01 * before.length
            holes += shapely.get_num_interior_rings(polygons).sum()
    assert holes > 40


@every_vector_format
def test_a_polygon_with_holes_comes_back_in_one_piece(tmp_path, kind):
    holes = [shapely.box(x, 700, x + 9, 720).exterior for x in range(420, 580, 20)]
    sieve = shapely.Polygon(shapely.box(400, 600, 600, 800).exterior, holes)
    path = written(tmp_path, kind, {1: [sieve]}, provenance={"model": "abc"})
    drawing = read_labels(path, SLIDE)
    ((names, back),) = drawing.areas
    assert (names, drawing.model) == (("tumor",), "abc")
    assert back.equals(sieve)


@every_vector_format
def test_regions_come_back_as_frames_and_never_as_labels(tmp_path, seen, kind):
    ending, write = VECTOR_WRITERS[kind]
    regions = [(Box(400, 600, 50, 50), "Region 1: like <tumor>")]
    write(path := tmp_path / f"a{ending}", Outlines.of_regions(SLIDE, regions, CLASSES))
    assert [frame.bounds for frame in read_labels(path, SLIDE).frames] == [(400, 600, 450, 650)]
    assert seen(path, mapping={"*": "tumor"}, slide=SLIDE) == {}


@pytest.mark.parametrize(("kind", "corner"), [("asap", 400), ("aperio", 400), ("dsa", 100)])
def test_each_viewer_gets_its_own_origin(tmp_path, kind, corner):
    text = written(tmp_path, kind, {1: [shapely.box(400, 600, 450, 650)]}).read_text()
    if kind == "dsa":
        xs = [x for x, _, _ in json.loads(text)["elements"][0]["points"]]
    else:
        xs = map(float, re.findall(' X="(.*?)"', text))
    assert min(xs) == corner


JUNK = [b"", b"nan", b"1e999", b"-7", b"x", b"[]", b"{}", b"null", b"9" * 400, b"\xff", b"&a;"]


def mangled(data, rng, is_text):
    start = int(rng.integers(len(data)))
    stop, way = start + int(rng.integers(1, 60)), rng.integers(8 if is_text else 4)
    if way < 4:
        flipped = bytes([data[start] ^ 1 << int(rng.integers(8))]) + data[start + 1 :]
        return data[:start] + [b"", data[stop:], data[start:stop] + data[start:], flipped][way]
    # Most files should stay well formed, so that the readers see them and not only the parsers.
    pattern = [rb'(?<=")[\w .#]+(?=")', rb"-?\d+\.?\d*", rb"\[[^][]*\]|<[^<>]*/>", rb' \w+="[^"]*"']
    tokens = list(re.finditer(pattern[way - 4], data)) or list(re.finditer(rb"\w+", data))
    token = tokens[rng.integers(len(tokens))]
    return data[: token.start()] + JUNK[rng.integers(len(JUNK))] + data[token.end() :]


def outcomes(path, areas_in, rounds):
    original, rng, refusals = path.read_bytes(), np.random.default_rng(0), []
    for _ in range(rounds):
        path.write_bytes(mangled(original, rng, path.suffix not in (".png", ".tiff")))
        try:
            found = areas_in(path, mapping={"*": "tumor"}, slide=SLIDE)
            assert sum(found.values()) <= 2000**2 + 1
        except HistoloopError as error:
            refusals.append(str(error))
    assert all(path.name in message and "\n" in message for message in refusals)
    return len(refusals)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_mangled_file_gives_labels_or_a_message(tmp_path, areas_in, kind):
    ring = shapely.box(400, 600, 900, 900).difference(shapely.box(500, 700, 600, 800))
    raster = ArrayRaster(np.eye(20, dtype=np.uint8))
    pixels = {"grid": raster.grid, "values": lambda grid: np.eye(*grid.shape, dtype=np.uint8)}
    path = written(tmp_path, kind, {1: [ring], 2: [shapely.box(520, 720, 540, 740)]}, **pixels)
    assert 20 < outcomes(path, areas_in, 250) < 250


@pytest.mark.parametrize(
    "name", ["halo/test_types.annotations", "dsa/luna-Annotation.json", "asap/wsidicom-polygon.xml"]
)
def test_a_mangled_real_file_gives_labels_or_a_message(tmp_path, samples, areas_in, name):
    path = tmp_path / name.replace("/", "-")
    path.write_bytes((samples / "annotations" / name).read_bytes())
    assert outcomes(path, areas_in, 150) > 20
