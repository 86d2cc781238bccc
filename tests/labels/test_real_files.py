"""Files that other tools wrote. Expected areas come from their text, without the product's code."""

import csv
import json
import math
import re

import numpy as np
import pytest
from making import paper_slide
from matplotlib.path import Path as Curve
from PIL import Image

from histoloop import Box, HistoloopError
from histoloop.labels.formats.contents import Place
from histoloop.project.crops import crop_rows, named_target
from histoloop.project.entry import Entry
from histoloop.project.pairing import Pairing

ANY = {"*": "tumor"}
# HALO's samples reach left of its origin, which on an MRXS slide is far from the corner.
MIRAX = paper_slide(200_000, 200_000, scanned=Box(51_200, 25_600, 90_000, 120_000))


@pytest.fixture
def files(samples):
    return samples / "annotations"


def shoelace(ring):
    x, y = (np.array(ring, float)[:, :2] - ring[0][:2]).T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def sampled(named_rings, side=300):
    """Areas by counting points. The smaller ring wins, and the name None is a hole."""
    corners = np.concatenate([ring for _, ring in named_rings])
    low, size = corners.min(axis=0), np.ptp(corners, axis=0)
    points = low + size * (np.indices((side, side)).reshape(2, -1).T + 0.5) / side
    owner = np.full(len(points), None)
    for name, ring in sorted(named_rings, key=lambda pair: -shoelace(pair[1])):
        near = np.flatnonzero(((points >= ring.min(axis=0)) & (points <= ring.max(axis=0))).all(1))
        owner[near[Curve(np.vstack([ring, ring[:1]])).contains_points(points[near])]] = name
    return {name: (owner == name).mean() * size.prod() for name in set(owner) - {None}}


def chunks(path, start):
    """The text from each such tag to the next, and the points in it."""
    return [
        (text, np.array(re.findall(r' X="(.*?)" Y="(.*?)"', text), float))
        for text in path.read_text().split(start)[1:]
    ]


def attribute(text, name):
    return re.search(f'{name}="(.*?)"', text)[1]


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("histoqc-geojson_example.json", ["Tumor", "Invborder"]),
        ("dlup-qupath05.geojson", ["UT", "I", "I"]),
        ("histoqc-holed.geojson", ["unclassified"]),
        ("lmd-objects2.geojson", ["Tumor", "nicecircle"]),
        ("wsidicom-ellipse.json", ["ellipse"]),
    ],
)
def test_qupath_shapes_keep_their_class_and_area(files, areas_in, name, classes):
    content = json.loads((files / "qupath" / name).read_text())
    features = content.get("features", [content]) if isinstance(content, dict) else content
    expected = dict.fromkeys(classes, 0)
    for own, feature in zip(classes, features, strict=True):
        parts = feature["geometry"]["coordinates"]
        for shell, *holes in [parts] if feature["geometry"]["type"] == "Polygon" else parts:
            expected[own] += shoelace(shell) - sum(map(shoelace, holes))
    for own, area in expected.items():
        found = areas_in(
            files / "qupath" / name, mapping={"*": "skip", "Tumor": "skip", own: "tumor"}
        )
        assert found == {"tumor": pytest.approx(area)}


def test_qupath_nuclei_win_over_their_cells(files, areas_in):
    path = files / "qupath/wsidicom-polygon-cell-classified.json"
    rings = [
        (f["properties"]["classification"]["name"], np.array(f["geometry"]["coordinates"][0]))
        for f in json.loads(path.read_text())
    ]
    assert areas_in(path, "Cell,Nucleus") == pytest.approx(sampled(rings, 700), rel=0.02)


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("qupath/wsidicom-multipoint.json", "points, lines and empty shapes (1)"),
        ("qupath/luna-object_classification.geojson", "cells and cores (1)"),
        ("dsa/histomicstk-annotation1.json", "points, lines and empty shapes (2)"),
    ],
)
def test_what_is_no_region_gives_no_label_and_is_counted(files, seen, caplog, name, note):
    caplog.set_level("INFO")
    assert seen(files / name, mapping=ANY) == {}
    assert note in caplog.text


@pytest.mark.parametrize("name", ["CMU-1_classification.xml", "CMU-1_detection.xml"])
def test_asap_groups_of_one_colour_stay_apart(files, areas_in, name):
    shapes = chunks(files / "asap" / name, "<Annotation ")
    rings = [(attribute(text, "PartOfGroup"), ring) for text, ring in shapes if "Dot" not in text]
    found = areas_in(files / "asap" / name, "malignant,benign")
    assert found == pytest.approx(sampled(rings, 1200), rel=0.04 if "detection" in name else 0.003)


def test_asap_with_no_group_must_be_mapped(files, areas_in):
    path = files / "asap/wsidicom-polygon.xml"
    with pytest.raises(HistoloopError, match="'unclassified'"):
        areas_in(path)
    area = shoelace(chunks(path, "<Annotation ")[0][1])
    assert areas_in(path, mapping={"unclassified": "tumor"}) == {"tumor": pytest.approx(area)}


def test_imagescope_layers_have_the_areas_that_imagescope_recorded(files, areas_in):
    path = files / "imagescope/slideseg-example.xml"
    with pytest.raises(HistoloopError, match='--map "BALT hyperplasia=CLASS"'):
        areas_in(path)
    for text, _ in chunks(path, "<Annotation "):
        name, recorded = attribute(text, "Name"), sum(map(float, re.findall(' Area="(.*?)"', text)))
        found = areas_in(path, mapping={name: "tumor", "*": "skip"})
        assert found == {"tumor": pytest.approx(recorded, rel=0.002)}


def test_imagescope_type_may_be_a_class_number(files, areas_in):
    path = files / "imagescope/wsitools-example.xml"
    rings = {attribute(text, "Text"): ring for text, ring in chunks(path, "<Region ")}
    expected = {name: shoelace(rings[name]) for name in ("malignant", "normal", "lymph", "Region")}
    expected["fat"] = math.pi / 4 * np.ptp(rings["fat"], axis=0).prod()
    expected["ink"], expected["null"] = shoelace(rings["ink"]), shoelace(rings["null"])
    for name, area in expected.items():
        found = areas_in(path, mapping={name: "tumor", "*": "skip"})
        assert found == {"tumor": pytest.approx(area, rel=0.002)}
    assert areas_in(path, mapping={"offset": "tumor", "*": "skip"}) == {}


@pytest.mark.parametrize("name", ["test_types", "test_findholes", "test_layers"])
def test_halo_shapes_are_expanded_and_their_holes_cut(files, areas_in, name):
    path, rings = files / f"halo/{name}.annotations", []
    turn = np.linspace(0, 2 * np.pi, 200)
    for text, ring in chunks(path, "<Region "):
        layer = re.findall('<Annotation Name="(.*?)"', path.read_text().split(text)[0])[-1]
        if (kind := attribute(text, "Type")) == "Rectangle":
            ring = np.c_[ring[[0, 1, 1, 0], 0], ring[[0, 0, 1, 1], 1]]
        elif kind == "Ellipse":
            ring = ring.mean(axis=0) + np.c_[np.cos(turn), np.sin(turn)] * (ring[1] - ring[0]) / 2
        elif kind != "Polygon" or attribute(text, "HasEndcaps") == "1":
            continue
        rings.append((None if attribute(text, "NegativeROA") == "1" else layer, ring))
    found = areas_in(path, "Layer 1,myfirstlayer,secondlayer,thishasafour", slide=MIRAX)
    assert found == pytest.approx(sampled(rings, 600), rel=0.005)


def test_dsa_frames_are_not_tissue(files, areas_in, caplog):
    caplog.set_level("INFO")
    path = files / "dsa/TCGA-A2-A0YE_MergePolygons.json"
    elements = [e for each in json.loads(path.read_text()) for e in each["annotation"]["elements"]]
    rings = [(e["group"], np.array(e["points"])[:, :2]) for e in elements if e["group"] != "roi"]
    found = areas_in(path, sorted({name for name, _ in rings}), {"*": "mostly_tumor"})
    assert found == pytest.approx(sampled(rings), rel=0.015)
    assert "region frames (20)" in caplog.text


def test_dsa_circles_rectangles_and_bare_documents(files, areas_in):
    assert areas_in(files / "dsa/luna-Annotation.json", "tumor,normal liver") == pytest.approx(
        {"tumor": math.pi * 147.2232044**2, "normal liver": 532.2685083 * 351.0707182}
    )
    found = areas_in(files / "dsa/histomicsui-sample.anot", mapping={"Sample": "tumor"})
    assert found == {"tumor": abs(26 * -35 - 50 * 48) / 2}  # From its diagonals.


def test_a_map_of_exact_colours_keeps_each_ones_pixels(files, areas_in):
    path = files / "png/adp-008_crop_3788.png"
    counts = {"#" + bytes(rgba[:3]).hex(): n for n, rgba in Image.open(path).getcolors()}
    mapping = {color: f"class {color[1:]}" for color in counts}
    found = areas_in(path, list(mapping.values()), mapping, paper_slide(2176, 2176))
    assert found == pytest.approx({mapping[c]: 4 * n for c, n in counts.items()}, rel=0.002)


def test_a_map_with_blended_edges_needs_only_its_main_colours(files, areas_in):
    path = files / "png/skin-BCC_11_0004.png"
    counts = {"#" + bytes(rgb).hex(): n for n, rgb in Image.open(path).getcolors() if n > 100}
    mapping = {color: f"class {color[1:]}" for color in counts}
    found = areas_in(path, list(mapping.values()), mapping, paper_slide(256, 256))
    assert found == pytest.approx({mapping[c]: n for c, n in counts.items()}, rel=0.01)


def test_a_bcss_mask_lies_where_its_name_says(files, seen):
    (path,) = (files / "png").glob("bcss-*.png")
    with (files / "png/bcss-gtruth_codes.tsv").open() as file:
        codes = {row["GT_code"]: row["label"] for row in csv.DictReader(file, delimiter="\t")}
    slide = paper_slide(100_000, 60_000, 0.5)
    entry = Entry(1, slide, "", False, None, "train", None, None)
    place = named_target(path, Pairing([]), entry).place
    assert place == Place(45749, 25055, 0.5)
    counts = {codes[str(value)]: n for n, value in Image.open(path).getcolors()}
    mapping = {value: name for value, name in codes.items() if name in counts}
    found = seen(path, list(counts), mapping, slide, place)
    assert {name: 4 * own.area for name, own in found.items()} == counts
    bounds = np.array([own.bounds for own in found.values()])
    assert [*bounds.min(0)[:2], *bounds.max(0)[2:]] == [45749, 25055, 47446, 26288.5]


def test_a_table_of_codes_is_no_list_of_crops(files):
    with pytest.raises(HistoloopError, match="no column called 'path'"):
        crop_rows(files / "png/bcss-gtruth_codes.tsv")
