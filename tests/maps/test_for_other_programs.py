"""Our files, as read by parsers and schemas that share no code with ours."""

import json
from importlib.resources import files
from xml.etree import ElementTree

import jsonschema
import numpy as np
import ome_types
import pytest
import shapely
import tifffile
import xmlschema
from geojson_pydantic import FeatureCollection
from making import labelled
from PIL import Image, ImageSequence

from histoloop import BatchError, Box, HistoloopError, Project


def test_geojson_fits_its_schema_and_winds_as_the_standard_asks(trained, tmp_path):
    trained.segment(tmp_path / "maps", "d", formats=["geojson"])
    trained.export_labels(tmp_path / "labels")
    trained.suggest(2, out=tmp_path / "regions")
    schema = files("pystac") / "validation/jsonschemas/geojson/Feature.json"
    validator, holes = jsonschema.Draft7Validator(json.loads(schema.read_text())), 0
    for folder in ("maps", "labels", "regions"):
        text = next((tmp_path / folder).glob("*.geojson")).read_text()
        for feature in json.loads(text)["features"][:40]:
            validator.validate(feature)
        for feature in FeatureCollection.model_validate_json(text).features:
            shell, *inner = (shapely.LinearRing(ring) for ring in feature.geometry.coordinates)
            assert shell.is_ccw
            assert not any(ring.is_ccw for ring in inner)
            holes += len(inner)
    assert holes


def test_ome_tiffs_fit_the_schema_and_probabilities_agree_with_the_map(trained, tmp_path):
    trained.add_class("<µ & more>")
    trained.segment(tmp_path, "d", formats=["ome-tiff", "probabilities"])
    schema = xmlschema.XMLSchema(str(files("ome_types") / "ome-2016-06.xsd"), allow="local")
    planes = {}
    for name in ("d.ome.tiff", "d.probabilities.ome.tiff"):
        ome = ome_types.from_tiff(tmp_path / name)
        pixels = ome.images[0].pixels
        assert (pixels.size_x, pixels.size_y, pixels.physical_size_x) == (2048, 1536, 2)
        assert ome.structured_annotations.map_annotations[0].value["model"] == trained.model().id
        with Image.open(tmp_path / name) as image:  # Decoded by libtiff.
            schema.validate(image.tag_v2[270].encode("latin-1").decode())
            planes[name] = np.array([np.array(page) for page in ImageSequence.Iterator(image)])
        assert len(planes[name]) == pixels.size_c
    looks = [(c.name, c.color.as_rgb_tuple()) for c in pixels.channels]
    assert looks == [(c.name, c.rgb) for c in trained.classes]
    (values,), probabilities = planes.values()
    assert np.abs(probabilities.sum(axis=0, dtype=int) - 255).max() <= 3
    assert (probabilities.argmax(axis=0) == values).mean() > 0.9
    with tifffile.TiffFile(tmp_path / name) as file:
        coarsest = file.series[0].levels[-1].asarray()
    assert (coarsest == probabilities[:, 2::4, 2::4]).mean() > 0.99
    assert [result.file.name for result in trained.import_labels(tmp_path)] == ["d.ome.tiff"]


@pytest.mark.parametrize("kind", ["asap", "aperio", "dsa"])
def test_a_map_keeps_its_areas_and_is_never_truth(trained, tmp_path, kind):
    areas = trained.segment(tmp_path / "maps", "d", formats=[kind]).areas["d"]
    with pytest.raises(BatchError, match="is a map that the model"):
        trained.evaluate(tmp_path / "maps")
    (result,) = trained.import_labels(tmp_path / "maps")
    assert result.mm2 == pytest.approx({n: mm2 for n, mm2 in areas.items() if mm2}, abs=0.15)


@pytest.mark.parametrize("kind", ["asap", "aperio", "dsa"])
def test_labels_move_to_another_project(project, study, encoder, kind):
    names = [c.name for c in project.classes]
    project.add_labels("a", [(names[1], Box(700, 500, 200, 200)), (None, Box(750, 550, 50, 50))])
    project.export_labels(study / "out", [kind])
    other = Project.create(study / "other", study / "slides.csv", names, encoder=encoder)
    other.import_labels(study / "out")
    assert labelled(other) == {names[1]: 37_500 * 4e-6}


def test_the_loop_runs_in_asap(project, tmp_path):
    (region,), name = project.suggest(1, out=tmp_path, formats=["asap"]), project.classes[1].name
    (path,) = tmp_path.glob("*.regions.asap.xml")
    tree = ElementTree.parse(path)
    assert name in [group.get("Name") for group in tree.iter("Group")]
    tree.find("Annotations/Annotation").set("PartOfGroup", name)
    tree.write(path)
    (result,) = project.import_labels(tmp_path)
    assert (result.slide, result.mm2) == (region.slide, {name: pytest.approx(0.32**2)})


def test_a_format_that_cannot_hold_the_thing_is_refused_first(project, tmp_path):
    with pytest.raises(HistoloopError, match="no format for regions called 'png'"):
        project.suggest(out=tmp_path, formats=["png"])
    assert not project.status().open_regions
    with pytest.raises(HistoloopError, match="no format for labels"):
        project.export_labels(tmp_path, ["probabilities"])
