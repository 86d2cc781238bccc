import csv
import errno
import json
import pickle
import shutil
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from histoloop import BatchError, Box, HistoloopError, Project
from histoloop.labels import tracing
from histoloop.labels.formats import ome_tiff
from histoloop.maps import scratch
from histoloop.maps.map import Map
from histoloop.methods.frozen import FrozenPredictor
from histoloop.project import segmenting

FORMATS = ["ome-tiff", "png", "geojson"]


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_every_format_holds_the_same_map_and_names_its_model(really_trained, tmp_path):
    out, model, study = tmp_path / "out", really_trained.model(), really_trained.folder.parent
    really_trained.segment(out, split="test", formats=FORMATS)
    png = Image.open(out / "d.png")
    values = np.asarray(png)
    assert values.shape == (1536, 2048)
    truth = np.asarray(Image.open(study / "truth/d.png"))
    assert (values[::2, ::2] == truth).mean() > 0.85

    with tifffile.TiffFile(out / "d.ome.tiff") as file:
        levels = [level.asarray() for level in file.series[0].levels]
        ome = tifffile.xml2dict(file.ome_metadata)["OME"]
        assert model.id in file.ome_metadata
    assert (levels[0] == values).mean() > 0.99999
    assert [level.shape for level in levels[1:]] == [(768, 1024), (384, 512)]
    assert (levels[2] == values[2::4, 2::4]).mean() > 0.99
    assert ome["Image"]["Pixels"]["PhysicalSizeX"] == 2

    collection = json.loads((out / "d.geojson").read_text())
    shapes = [shapely.geometry.shape(f["geometry"]) for f in collection["features"]]
    assert shapely.is_valid(shapes).all()
    coordinates = shapely.get_coordinates(shapes)
    assert np.abs(coordinates - coordinates.round(2)).max() < 1e-9
    assert shapely.area(shapes).sum() == pytest.approx(values.size)
    assert shapely.union_all(shapes).area == pytest.approx(values.size)
    value_of = {c.name: c.value for c in model.classes}
    y, x = np.random.default_rng(0).integers(0, values.shape, (2000, 2)).T
    painted = np.full(2000, 255)
    for shape, each in zip(shapes, collection["features"], strict=True):
        name = each["properties"]["classification"]["name"]
        painted[shapely.contains_xy(shape, x + 0.5, y + 0.5)] = value_of[name]
    assert (painted == values[y, x]).mean() > 0.985

    for row in table(out / "areas.csv"):
        pixels = (values == value_of[row["class"]]).sum()
        assert float(row["area_mm2"]) == pytest.approx(pixels * 4e-6, abs=1e-4)
        assert row["model"] == model.id
    overlay = Image.open(out / "d.overlay.png")
    assert (
        png.text["model"] == overlay.text["model"] == collection["histoloop"]["model"] == model.id
    )


def test_a_map_stitched_on_threads_into_scratch_files_is_the_same(trained, monkeypatch):
    plain = trained.map("d")
    monkeypatch.setattr(scratch, "_MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(FrozenPredictor, "block", 32)
    large = trained.map("d")
    # Sums of other batches of cells may round otherwise.
    assert (large.values() == plain.values()).mean() > 0.9999
    assert (large.likelihoods(1, plain.grid) == plain.likelihoods(1, plain.grid)).mean() > 0.999


def test_a_map_in_scratch_files_can_be_pickled(trained, monkeypatch):
    monkeypatch.setattr(scratch, "_MOST_BYTES_IN_MEMORY", 0)
    slide_map = trained.map("d").cleaned(5000, 5000)
    assert (pickle.loads(pickle.dumps(slide_map)).values() == slide_map.values()).all()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is full")
def test_a_full_temporary_folder_is_named(trained, monkeypatch):
    monkeypatch.setattr(scratch, "_MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(scratch, "TemporaryFile", partial(Path("/dev/full").open, "wb"))
    with pytest.raises(OSError, match="No space") as failed:
        trained.map("d")
    assert failed.value.filename == tempfile.gettempdir()


def test_outlines_are_traced_for_one_format_at_a_time(trained, tmp_path, monkeypatch):
    polygons, turn = Map.polygons, threading.Lock()

    def alone(slide_map):
        assert turn.acquire(blocking=False)
        time.sleep(0.1)
        found = polygons(slide_map)
        turn.release()
        return found

    monkeypatch.setattr(Map, "polygons", alone)
    monkeypatch.setattr(segmenting, "core_count", lambda: 8)
    assert len(trained.segment(tmp_path, "d", formats=["geojson", "asap"]).files) == 4


def test_a_disk_error_in_one_format_is_raised_and_leaves_no_part(trained, tmp_path, monkeypatch):
    def fail(tile):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(ome_tiff, "_compressed", fail)
    with pytest.raises(OSError, match=r"No space.*d\.ome\.tiff"):
        trained.segment(tmp_path / "maps", "d", formats=FORMATS)
    assert not [p for p in (tmp_path / "maps").iterdir() if p.suffix in (".partial", ".tiff")]


def test_a_format_that_fails_leaves_the_others_and_the_areas(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(tracing, "_MOST_EDGES", 10)
    with pytest.raises(BatchError, match="over 10 edges") as failed:
        trained.segment(tmp_path, "d", formats=["geojson", "png"])
    written = [path.name for path in failed.value.result.files]
    assert written == ["d.png", "d.overlay.png", "areas.csv"]


def test_skipped_glass_is_unmapped_where_there_is_no_glass_class(trained):
    assert trained.map("d").values()[0, 0] == 0
    trained.settings.model_copy(update={"glass_class": ""}).save(trained.folder)
    project = Project(trained.folder)
    project.train()
    assert project.map("d").values()[0, 0] == 255


def test_only_our_own_unchanged_files_are_replaced(trained, tmp_path):
    out = tmp_path / "out"
    for _ in range(2):
        trained.segment(out, ["a", "b"], formats=["geojson"])
    for name in ("a", "c"):
        (out / f"{name}.geojson").write_text("an afternoon of corrections")
    with pytest.raises(
        BatchError, match=r"(?s)a\.geojson has changed.*c\.geojson exists"
    ) as failed:
        trained.segment(out, formats=["geojson"])
    assert list(failed.value.result.areas) == ["b", "d"]
    assert (out / "a.geojson").read_text() == "an afternoon of corrections"
    trained.segment(out, ["c"], formats=["geojson"], overwrite=True)
    assert json.loads((out / "c.geojson").read_text())["features"]
    assert [row["slide"] for row in table(out / "areas.csv")] == sorted("abcd" * 5)


def test_a_slide_is_never_replaced(trained, tmp_path):
    slide = tmp_path / "field.png"
    Image.fromarray(trained.slides["a"].read(trained.slides["a"].grid(8)).rgb).save(slide)
    before = slide.read_bytes()
    with pytest.raises(BatchError, match="is a slide"):
        trained.segment(tmp_path, slide, formats=["png"], slide_um_per_px=8, overwrite=True)
    with pytest.raises(HistoloopError, match="is a slide"):
        trained.model().segment(slide, 8).save(slide, overwrite=True)
    assert slide.read_bytes() == before


def test_maps_beside_the_slides_are_not_taken_for_slides(trained, study):
    trained.segment(study / "slides", ["a"])
    assert trained.add(study / "slides").new == []


def test_a_coarse_slide_is_mapped_at_its_own_scale(trained, tmp_path):
    slide = trained.slides["d"]
    Image.fromarray(slide.read(slide.grid(4)).rgb).save(tmp_path / "half.png")
    assert trained.model().segment(tmp_path / "half.png", 4).values().shape == (768, 1024)


def test_names_stay_text_in_a_spreadsheet(project, study, tmp_path):
    project.add_class("=1+1")
    project.add_labels("a", [("=1+1", Box(900, 700, 99, 99))])
    project.train()
    outside = shutil.copy(study / "slides/d.tiff", tmp_path / "@x.tiff")
    for _ in range(2):
        project.segment(tmp_path / "out", outside)
    rows = table(tmp_path / "out/areas.csv")
    assert (len(rows), rows[-1]["slide"], rows[-1]["class"]) == (6, "'@x", "'=1+1")


def test_a_namesakes_map_does_not_replace_a_slides(trained, study, tmp_path):
    first = trained.segment(tmp_path / "maps", "a").files[0].read_bytes()
    other = (study / "slides/d.tiff").rename(tmp_path / "a.tiff")
    with pytest.raises(BatchError, match="another scan that is called a"):
        trained.segment(tmp_path / "maps", other)
    assert (tmp_path / "maps/a.ome.tiff").read_bytes() == first
