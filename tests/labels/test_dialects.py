"""What each format's own program can write, beyond what the sample files hold."""

import gzip
import json
import math
import zipfile

import numpy as np
import pytest
import shapely
from making import feature, paper_slide, write_geojson
from PIL import Image

from histoloop import Box, HistoloopError


def square(low, high):
    return [(low, low), (high, low), (high, high), (low, high)]


def region(points, attributes='Type="0"', inner=""):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    return f"<Region {attributes}>{inner}<Vertices>{vertices}</Vertices></Region>"


def imagescope(folder, *layers):
    text = "".join(
        f"<Annotation {attributes}><Regions>{''.join(regions)}</Regions></Annotation>"
        for attributes, *regions in layers
    )
    (folder / "a.xml").write_text(f"<Annotations>{text}</Annotations>")
    return folder / "a.xml"


def asap(folder, shapes, groups=""):
    text = ""
    for group, points in shapes:
        listed = [f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, (x, y) in enumerate(points)]
        text += f'<Annotation Name="Annotation 1" Type="Polygon" PartOfGroup="{group}">'
        text += f"<Coordinates>{''.join(listed[1::2] + listed[::2])}</Coordinates></Annotation>"
    (folder / "a.xml").write_text(
        f"<ASAP_Annotations><Annotations>{text}</Annotations>"
        f"<AnnotationGroups>{groups}</AnnotationGroups></ASAP_Annotations>"
    )
    return folder / "a.xml"


def test_a_negative_region_cuts_only_its_own_layer_in_any_order(tmp_path, areas_in):
    hole, island = region(square(20, 80), 'NegativeROA="1"'), region(square(40, 50))
    under = ('Name="stroma"', region(square(0, 200)))
    for regions in ([hole, island, region(square(0, 100))], [region(square(0, 100)), island, hole]):
        path = imagescope(tmp_path, ('Name="Tumor"', *regions), under)
        assert areas_in(path) == {"tumor": 6500, "stroma": 40_000 - 6500}


def test_a_large_negative_region_trims_a_small_shape(tmp_path, areas_in):
    regions = region(square(0, 20)), region(square(10, 500), 'NegativeROA="1"')
    assert areas_in(imagescope(tmp_path, ('Name="tumor"', *regions))) == {"tumor": 300}


def test_imagescope_ellipses_are_expanded_and_rulers_left_out(tmp_path, areas_in):
    ends = [(5, 5), (45, 25)]
    layer = 'Name="tumor"', *(region(ends, f'Type="{kind}"') for kind in (2, 3, 4))
    assert areas_in(imagescope(tmp_path, layer)) == {"tumor": pytest.approx(math.pi * 200)}


def test_a_regions_own_text_comes_before_its_layers_name(tmp_path, areas_in):
    described = '<Attributes><Attribute Name="1" Value="Stroma"/></Attributes>'
    regions = region(square(0, 10), 'Text="see me"'), region(square(20, 22), 'Text="stroma"')
    path = imagescope(tmp_path, ('Name="tumor"', *regions, region(square(30, 33), "", described)))
    assert areas_in(path) == {"tumor": 100, "stroma": 13}


def test_a_colour_names_a_class_unless_it_is_just_the_viewers_own(tmp_path, areas_in):
    (classes := tmp_path / "classes.csv").write_text("name,color\ntumor,#ff0000\nstroma,#00ff00")
    green = 'Name="" LineColor="65280"', region(square(0, 10))
    red = 'Name="Layer 2" LineColor="255"', region(square(20, 22))
    assert areas_in(imagescope(tmp_path, green, red), classes) == {"stroma": 100, "tumor": 4}
    with pytest.raises(HistoloopError, match="#00ff00=CLASS"):
        areas_in(imagescope(tmp_path, green), classes)
    with pytest.raises(HistoloopError, match="'necrosis'"):
        areas_in(imagescope(tmp_path, ('Name="necrosis" LineColor="255"', red[1])), classes)


def test_halo_measures_from_the_tile_where_the_scan_begins(tmp_path, seen):
    box = region([(-5, 0), (10, 10)], 'Type="Rectangle" HasEndcaps="0"')
    slide = paper_slide(9000, 9000, scanned=Box(1030, 2050, 2000, 2000))
    found = seen(imagescope(tmp_path, ('Name="tumor"', box)), slide=slide)
    assert found["tumor"].bounds == (1019, 2048, 1034, 2058)


@pytest.mark.parametrize(("group", "mapping"), [("Exclusion", {}), ("_2", {"_2": "hole"})])
def test_an_exclusion_group_is_cut_out_and_its_island_stays(tmp_path, areas_in, group, mapping):
    shapes = [(group, square(20, 80)), ("Tumor", square(0, 100)), ("Tumor", square(40, 50))]
    assert areas_in(asap(tmp_path, shapes), mapping=mapping | {"*": "stroma"}) == {"tumor": 6500}


def test_asap_subgroups_and_decimal_commas(tmp_path, areas_in):
    groups = '<Group Name="nests" PartOfGroup="tumor"/><Group Name="tumor" PartOfGroup="nests"/>'
    assert areas_in(asap(tmp_path, [("nests", square("0,5", "10,5"))], groups)) == {"tumor": 100}


def test_dsa_rotation_holes_and_what_is_no_area(tmp_path, seen):
    box = {"center": [100, 100, 0], "width": 100, "height": 10, "rotation": math.pi / 4}
    ring = {"points": square(300, 400), "holes": [square(310, 320)], "closed": True}
    elements = [
        {"type": "ellipse", "label": {"value": "tumor"}, **box},
        {"type": "polyline", **ring},
        {"type": "polyline", "points": square(500, 600)},
        {"type": "heatmap", "points": [[1, 2, 0, 1]] * 4},
    ]
    (tmp_path / "a.json").write_text(json.dumps({"name": "Stroma", "elements": elements}))
    found = seen(tmp_path / "a.json")
    assert (found["tumor"].area, found["stroma"].area) == pytest.approx((math.pi * 250, 9900))
    assert found["tumor"].contains(shapely.Point(130, 130))


def test_qupath_hierarchies_and_derived_classes(tmp_path, areas_in):
    child = feature(None, shapely.box(0, 0, 5, 5), classification={"names": ["Tumor", "Positive"]})
    nucleus = feature(None, shapely.box(7, 7, 8, 8), objectType="detection")
    parent = feature(None, shapely.box(0, 0, 10, 10), classification="stroma")
    parent["properties"]["childObjects"] = [child, nucleus]
    top = {"objectType": "root", "childObjects": [parent]}
    (tmp_path / "a.json").write_text(json.dumps({"root": {"type": "Feature", "properties": top}}))
    assert areas_in(tmp_path / "a.json") == {"tumor": 25, "stroma": 75}


def test_qupaths_compressed_exports(tmp_path, areas_in):
    plain = write_geojson(tmp_path / "a.geojson", feature("tumor", shapely.box(0, 0, 5, 5)))
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(plain.read_bytes()))
    with zipfile.ZipFile(tmp_path / "a.geojson.zip", "w") as archive:
        archive.write(plain, plain.name)
    assert areas_in(tmp_path / "a.geojson.gz") == {"tumor": 25}
    assert areas_in(tmp_path / "a.geojson.zip") == {"tumor": 25}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "EntitiesForbidden"),
        ("<svg/>", "starts with <svg>"),
        ("<Annotations>" + "<a>" * 100_000, "no element found"),
    ],
    ids=["entity", "other", "deep"],
)
def test_other_xml_is_refused(tmp_path, areas_in, text, cause):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(HistoloopError, match=cause):
        areas_in(tmp_path / "a.xml")


def test_shapes_that_would_take_hours_to_untangle_are_refused(tmp_path, areas_in):
    scribble = np.random.default_rng(0).uniform(0, 1000, (20_000, 2))
    with pytest.raises(HistoloopError, match="crosses itself"):
        areas_in(imagescope(tmp_path, ('Name="tumor"', region(scribble))))
    with pytest.raises(HistoloopError, match="lie on each other"):
        areas_in(imagescope(tmp_path, ('Name="tumor"', region(square(0, 9)) * 3000)))


@pytest.mark.parametrize(
    ("mode", "clear"), [("P", 0), ("P", b"\0\xf0"), ("L", 0), ("RGB", (0,) * 3)]
)
def test_a_transparent_value_is_not_labelled(tmp_path, areas_in, mode, clear):
    image = Image.fromarray(np.uint8([[0, 0, 1, 1]] * 4)).convert(mode)
    if mode == "P":
        image.putpalette([9, 9, 9, 90, 0, 90])
    image.save(tmp_path / "a.png", transparency=clear)
    assert areas_in(tmp_path / "a.png", slide=paper_slide(4, 4)) == {"stroma": 8}


def test_a_sieve_loses_only_what_lies_on_it_and_not_what_fills_its_holes(tmp_path, areas_in):
    holes = [shapely.box(x, 10, x + 10, 20) for x in range(10, 610, 20)]
    sieve = shapely.box(0, 0, 700, 100).difference(shapely.union_all(holes))
    plugs = [*holes[1:], shapely.box(5, 10, 20, 20)]
    features = feature("stroma", sieve), *(feature("tumor", plug) for plug in plugs)
    found = areas_in(write_geojson(tmp_path / "a.geojson", *features))
    assert found == {"tumor": 3050, "stroma": 70_000 - 3050}
