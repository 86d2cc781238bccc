import json
import random
from contextlib import suppress

import numpy as np
import pytest
import shapely
from known_slide import GREY_UM2, known_project, write_known_slide
from making import feature, paper_slide, write_geojson

from histoloop import BatchError, Box, HistoloopError
from histoloop.measurements.point_shapes import read_point_shapes
from histoloop.measurements.point_tables import read_point_table

# In level-0 pixels of slide a: in grey, in white, in tumor, and in what is excluded.
CELLS = [("T", 700.5, 500), ("T", 800, 900.25), ("B", 220, 900), ("B", 1500, 300)]
CELLS += [("T", 300, 300), ("T", 1500, 900)]


def lines(header, template):
    rows = (
        template.format(k=k, x=x, y=y, um=(x / 2, y / 2), lo=(x - 4, y - 6), hi=(x + 4, y + 6))
        for k, x, y in CELLS
    )
    return "\n".join([header, *rows])


def cells_as_geojson(**properties):
    cells = [feature(k, shapely.Point(x, y).buffer(8, 2), **properties) for k, x, y in CELLS]
    return json.dumps([*cells, feature("region", shapely.box(0, 0, 900, 900))])


DSA_POINTS = [{"type": "point", "center": [x, y, 0], "group": kind} for kind, x, y in CELLS]
FILES = {
    "a.csv": lines("x,y,class", "{x},{y},{k}"),
    "A_cells.csv": "\ufeff" + lines("Cells\n\nX;Y;Class", "{x};{y};{k}").replace(".", ","),
    "qupath.tsv": lines(
        "Image\tObject type\tClassification\tCentroid X µm\tCentroid Y µm\n"
        "a.tiff\tAnnotation\tT\t400\t400",
        "a.tiff - Series 1\tCell\t{k}\t{um[0]}\t{um[1]}",
    ),
    "a.tiff Detections.txt": lines("Class\tCentroid X px\tCentroid Y px", "{k}\t{x}\t{y}"),
    "halo.csv": lines(
        "Image Location,XMin,XMax,YMin,YMax,Class",
        "D:\\scans\\a.tiff,{lo[0]},{hi[0]},{lo[1]},{hi[1]},{k}",
    ),
    "a.geojson": cells_as_geojson(objectType="cell"),
    "a.nuclei.geojson": cells_as_geojson(),
    "a.points.geojson": json.dumps(
        [feature(k, shapely.MultiPoint([c[1:] for c in CELLS if c[0] == k])) for k in "TB"]
    ),
    "a.json": json.dumps({"annotation": {"elements": DSA_POINTS}}),
    "a.xml": lines(
        "<ASAP_Annotations>",
        '<Annotation Type="Dot" PartOfGroup="{k}"><Coordinate X="{x}" Y="{y}"/></Annotation>',
    )
    + "</ASAP_Annotations>",
}


@pytest.fixture(scope="module")
def known(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("points")
    slides = [write_known_slide(folder / "a.tiff"), write_known_slide(folder / "b.tiff", 2)]
    return known_project(folder, slides, encoder)


def counted(known, folder, files):
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    return known.measure(points=folder, from_labels=True).rows


@pytest.mark.parametrize("name", FILES)
def test_points_are_counted_by_class_and_kind_whatever_wrote_them(known, tmp_path, name):
    rows = counted(known, tmp_path, {name: FILES[name]})
    found = [(row["points"], row["points_T"], row["points_B"]) for row in rows]
    assert found[:4] == [(0, 0, 0), (3, 2, 1), (1, 0, 1), (1, 1, 0)]
    assert found[4:] == [(None,) * 3] * 6  # The absent class, and the slide with no file.
    assert rows[1]["points_per_mm2"] == pytest.approx(3e6 / GREY_UM2)
    assert (rows[1]["slide_points"], rows[5]["slide_points"]) == (6, None)


def test_a_file_with_no_points_counts_as_none_found(known, tmp_path):
    rows = counted(known, tmp_path, {"a.csv": "x,y\n", "b.geojson": '{"features": []}'})
    assert rows[1]["points"] == rows[6]["points"] == 0


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "x,y\n2400,300\n5000,300\n300,300"}, "2 of its 3 points outside a"),
        ({"a.csv": 'x,y\n"1,500",300'}, "line 2: x is '1,500', which may or may not mean thous"),
        ({"a.csv": "x,y\n300,"}, "line 2: y is empty"),
        ({"a.csv": "x,z\n300,1"}, "no x and y"),
        ({"cells.csv": "x,y\n300,300"}, "which slide"),
        ({"cells.csv": "slide,x,y\nc,300,300"}, "the project lacks: c"),
        ({name: FILES[name] for name in ("a.csv", "a.geojson")}, "may hold the same cells"),
        ({"a.csv": "x,y\n300,300", "a.json": FILES["a.json"]}, "may hold the same cells"),
        ({"a_2.csv": "x,y\n300,300"}, "which slide"),
        ({"a.csv": FILES["a.csv"], "a.json": "{"}, "not a file of points"),
        ({"a.geojson": json.dumps(feature("T", shapely.box(0, 0, 900, 900)))}, "holds areas"),
    ],
)
def test_doubtful_points_leave_their_slide_blank_and_say_why(known, tmp_path, files, message):
    with pytest.raises(BatchError, match=message) as failed:
        counted(known, tmp_path, files | {"b.csv": "x,y\n150.125,100"})
    rows = failed.value.result.rows
    assert (rows[1]["points"], rows[6]["points"]) == (None, 1)


def table(column, *kinds):
    """Of points that lie on both slides, and in grey on slide a."""
    return "\n".join([f"x,y,{column}", *(f"230,230,{kind}" for kind in kinds)])


def counts(row):
    return {k: n for k, n in row.items() if k.startswith("points") and not k.endswith("_per_mm2")}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.csv": table("label", *range(150))}, {"": 150}),
        ({"a.csv": table("label", 1, 2, 2)}, {"": 3, "_1": 1, "_2": 2}),
        ({"a.csv": table("class", "T", "Subcellular spot: DAB object")}, {"": 1, "_T": 1}),
        ({"a.csv": table("class", "Subcellular spot")}, {"": 1, "_Subcellular spot": 1}),
        ({"a.csv": table("class", "CD8", "CD8-")}, {"": 2, "_CD8": 1, "_CD8-": 1}),
        ({"a.csv": table("class", "per_mm2", "")}, {"": 2, "_per mm2": 1}),
        (
            {"a_CD3.csv": table("z", 0, 0), "a_CD8_cells.csv": table("class", "Pos")},
            {"": 3, "_CD3": 2, "_CD8 Pos": 1},
        ),
        (
            {"a.csv": table("class", "CD8", "Neg"), "b.csv": table("class", "CD3", "Neg")},
            {"": 2, "_CD8": 1, "_CD3": None, "_Neg": 1},
        ),
        (
            {"a.csv": table("class", "Neg"), "b.csv": table("class", "Pos", "Neg")},
            {"": 1, "_Pos": 0, "_Neg": 1},
        ),
        ({"a.csv": table("z", 0), "b.csv": table("class", "Pos", "")}, {"": 1, "_Pos": None}),
    ],
)
def test_kinds_are_what_was_counted_on_the_slide(known, tmp_path, files, expected):
    grey = counted(known, tmp_path, files)[1]
    assert counts(grey) == {f"points{kind}": n for kind, n in expected.items()}
    assert grey["points_per_mm2"] == pytest.approx(expected[""] * 1e6 / GREY_UM2)


def test_points_that_are_all_of_other_slides_are_an_error_that_names_them(known, tmp_path):
    (tmp_path / "b.csv").write_text(table("class", "T"))
    with pytest.raises(BatchError, match=r"for a\. These files are of other slides: b\.csv"):
        known.measure(slides=["a"], points=tmp_path, from_labels=True)


def test_qupath_measures_from_the_corner_of_the_scanned_area(tmp_path):
    slide = paper_slide(900, 900, 0.25, scanned=Box(100, 200, 500, 500))
    write_geojson(tmp_path / "a.geojson", feature(None, shapely.Point(40, 80)))
    (tmp_path / "a.tsv").write_text("Centroid X µm\tCentroid Y µm\n10\t20", "utf-8")
    assert read_point_shapes(tmp_path / "a.geojson", slide)[""].tolist() == [[140, 280]]
    assert read_point_table(tmp_path / "a.tsv", lambda _: slide)["paper"][""].tolist() == [
        [140, 280]
    ]


def test_qupaths_own_cells_are_read(samples):
    path = samples / "annotations/qupath/luna-object_classification.geojson"
    cells = json.loads(path.read_text())
    expected = sorted(shapely.geometry.shape(cell["geometry"]).centroid.coords[0] for cell in cells)
    found = np.vstack(list(read_point_shapes(path, paper_slide(10**5, 10**5)).values()))
    assert np.array(sorted(found.tolist())) == pytest.approx(np.array(expected), abs=0.01)


@pytest.mark.parametrize("name", FILES)
def test_a_mangled_file_gives_points_or_a_message(tmp_path, name):
    rng, slide, path = random.Random(0), paper_slide(2000, 1200), tmp_path / name
    for _ in range(60):
        text, at = FILES[name], rng.randrange(len(FILES[name]))
        junk = rng.choice(["", '"', "[]", "null", "NaN", "1e99", "-", ",", "{}", "\n"])
        path.write_text(text[:at] + junk + text[at + rng.randrange(6) :], "utf-8")
        with suppress(HistoloopError):
            if path.suffix in (".csv", ".tsv", ".txt"):
                points = read_point_table(path, lambda _: slide).get("paper", {})
            else:
                points = read_point_shapes(path, slide)
            assert all(np.isfinite(xy).all() for xy in points.values())
