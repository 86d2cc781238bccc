import json

import numpy as np
import pytest
import shapely
import tifffile
from making import feature, paper_slide, write_geojson
from PIL import Image

from histoloop import Box, HistoloopError
from histoloop.labels.classes import parse_classes
from histoloop.labels.formats import geojson, read_labels
from histoloop.labels.formats.outlines import Outlines
from histoloop.labels.matching import Matcher
from histoloop.labels.reading import shapes_in
from histoloop.labels.shapes import area_of, flatten

CLASSES = parse_classes("background,Tumor,grey matter")[0]


def read_shapes(path, slide, matcher):
    return shapes_in(read_labels(path, slide), path, slide, matcher)


def areas(path, slide=None, **mapping):
    shapes = read_shapes(path, slide or paper_slide(200, 100), Matcher(CLASSES, {}, mapping))
    layer = flatten(shapes)
    return {c.name: area_of(layer[c.id]) for c in CLASSES if c.id in layer}


def test_names_match_whatever_their_case_and_spacing(tmp_path):
    path = write_geojson(
        tmp_path / "a.geojson",
        feature("TUMOR ", shapely.box(0, 0, 10, 10)),
        feature(None, shapely.box(20, 0, 25, 10)) | {"properties": {"name": "Grey_Matter"}},
    )
    assert areas(path) == {"Tumor": 100, "grey matter": 50}


def test_an_unknown_class_is_named_with_the_option_that_fixes_it(tmp_path):
    path = write_geojson(tmp_path / "a.geojson", feature("Tumour", shapely.box(0, 0, 10, 10)))
    with pytest.raises(HistoloopError, match=r"(?s)a\.geojson.*'Tumour'.*--map"):
        areas(path)
    assert areas(path, tumour="tumor") == areas(path, **{"*": "tumor"}) == {"Tumor": 100}
    assert areas(path, Tumour="skip") == {}


def test_the_smaller_shape_wins_and_holes_and_islands_stay(tmp_path):
    ring = shapely.box(0, 0, 100, 100).difference(shapely.box(50, 50, 90, 90))
    path = write_geojson(
        tmp_path / "a.geojson",
        feature("tumor", shapely.box(10, 10, 20, 20)),
        feature("grey matter", ring.union(shapely.box(60, 60, 70, 70))),
    )
    assert areas(path) == {"Tumor": 100, "grey matter": 10000 - 1600 + 100 - 100}


def test_what_is_not_an_area_is_left_out_and_counted(tmp_path, caplog):
    caplog.set_level("INFO")
    open_ring = feature("tumor", shapely.box(0, 0, 10, 10))
    open_ring["geometry"]["coordinates"] = [[[0, 0], [10, 0], [10, 10], [0, 10]]]
    path = write_geojson(
        tmp_path / "a.geojson",
        open_ring,
        feature("ruler", shapely.LineString([(0, 0), (5, 5)])),
        feature("tumor", shapely.box(50, 50, 55, 55), objectType="cell"),
        feature("Region*", shapely.box(0, 0, 90, 90)),
    )
    assert areas(path) == {"Tumor": 100}
    assert "empty shapes (1); cells and cores (1); region frames (1)" in caplog.text


def test_qupath_coordinates_start_at_the_scanned_area(tmp_path):
    slide = paper_slide(9000, 9000, scanned=Box(3000, 5000, 2000, 2000))
    path = write_geojson(tmp_path / "a.geojson", feature("tumor", shapely.box(0, 0, 10, 10)))
    (shape,) = read_shapes(path, slide, Matcher(CLASSES, {}, {}))
    assert shape.geometry.bounds == (3000, 5000, 3010, 5010)
    geojson.write(path, Outlines.of_regions(slide, [(Box(3000, 5000, 10, 10), "one")], CLASSES))
    assert shapely.from_geojson(path.read_text()).bounds == (0, 0, 10, 10)


def test_shapes_off_the_slide_are_an_error(tmp_path):
    path = write_geojson(tmp_path / "a.geojson", feature("tumor", shapely.box(900, 0, 990, 10)))
    with pytest.raises(HistoloopError, match="outside"):
        areas(path)


@pytest.mark.parametrize("seed", range(10))
def test_mangled_geojson_gives_shapes_or_a_message(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "a.geojson"
    ring = shapely.box(0, 0, 90, 90).difference(shapely.box(5, 5, 9, 9))
    junk = [None, 7, "x", [], {}, [[]], [1], 1e300, float("nan"), True, 10**400]
    refused = []
    for _ in range(60):
        node = content = json.loads(write_geojson(path, feature("tumor", ring)).read_text())
        while True:
            key = list(node if isinstance(node, dict) else range(len(node)))[
                -rng.integers(1, 3) % len(node)
            ]
            if not isinstance(node[key], dict | list) or rng.random() < 0.15:
                break
            node = node[key]
        node[key] = junk[rng.integers(len(junk))]
        path.write_text(json.dumps(content))
        try:
            assert sum(areas(path).values()) <= 200 * 100
        except HistoloopError as error:
            refused.append(str(error))
    assert refused
    assert all("a.geojson" in message for message in refused)


@pytest.mark.parametrize("text", ["", "{", "[" * 100_000, "null", '{"a": 1}', "<xml/>"], ids=len)
def test_a_file_that_is_not_geojson_is_refused(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(HistoloopError, match=r"a\.json is not GeoJSON"):
        areas(tmp_path / "a.json")


def mask():
    values = np.full((50, 100), 255, np.uint8)
    values[:10, :10], values[20, 20] = 0, 1
    return values


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "I;16", "tiff", "tiled"])
def test_masks_at_another_scale_in_any_container(tmp_path, mode):
    path = tmp_path / ("a.tif" if mode in ("tiff", "tiled") else "a.png")
    if path.suffix == ".tif":
        tifffile.imwrite(path, mask(), tile=(16, 16) if mode == "tiled" else None)
    else:
        Image.fromarray(mask()).convert(mode).save(path)
    assert areas(path) == {"background": 400, "Tumor": 4}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (mask()[:, :60], "not the shape of"),
        (mask() // 2, "holds 127"),
        (np.dstack([mask(), mask(), 255 - mask()]), "holds '#0000ff'"),
        (mask().astype(np.uint16) * 2, "other than 0 to 255"),
    ],
)
def test_a_mask_that_would_be_misread_is_refused(tmp_path, values, cause):
    Image.fromarray(values).save(tmp_path / "a.png")
    with pytest.raises(HistoloopError, match=rf"a\.png.*{cause}"):
        areas(tmp_path / "a.png")
