import json
import os

import numpy as np
import pytest
import shapely
from making import feature, run, write_geojson
from PIL import Image

from histoloop import Slide


def test_a_study_from_init_to_maps(study, encoder):
    def histoloop(*arguments):
        return run(*arguments, cwd=study).stdout

    classes = "background,tumor,stroma,lymphocytes,necrosis"
    made = histoloop(
        "init", "p", "--slides", "slides.csv", "--classes", classes, "--encoder", encoder
    )
    assert "frozen, at 2 µm/px" in made
    regions = json.loads(histoloop("suggest", "p", "-n", "3", "--json", "--out", "regions"))
    assert [list(r) for r in regions] == [["slide", "x", "y", "width", "height", "reason"]] * 3
    frames = {path.name for path in (study / "regions").glob("*.geojson")}
    assert frames == {f"{region['slide']}.regions.geojson" for region in regions}
    assert "no labels" in histoloop("import", "p", "regions")
    histoloop("import", "p", "truth/a.png", "truth/b.png", "--map", "4=skip")
    assert "'necrosis' has no labels yet" in histoloop("train", "p")
    scores = json.loads(histoloop("evaluate", "p", "--truth", "truth", "--json"))
    assert scores["pooled"]["classes"]["stroma"]["iou"] > 0.7
    histoloop("export", "p", "--out", "labels", "--model", "model.safetensors")
    assert sorted(p.name for p in (study / "labels").glob("*.geojson")) == [
        "a.geojson",
        "b.geojson",
    ]
    histoloop("segment", "p", "--split", "test", "--out", "one", "--format", "png")
    histoloop("segment", "model.safetensors", "slides/d.tiff", "--out", "two", "--format", "PNG")
    assert (study / "one/d.png").read_bytes() == (study / "two/d.png").read_bytes()
    histoloop("remove", "p", "b")
    histoloop("embed", "p", "--out", "glass")
    assert (study / "glass/a.glass.png").exists()
    assert "a.png, b.png" in histoloop("undo", "p")
    assert "Restored 1 slide" in histoloop("add", "p", "slides")
    assert "random" in histoloop(
        "simulate", "p", "--truth", "truth", "--rounds", "1", "--seeds", "1", "--out", "curves"
    )
    assert json.loads(histoloop("status", "p", "--json"))["rounds"] == 1
    assert "histoloop suggest p" in histoloop("status", "p")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("status nowhere", "histoloop init"),
        ("init project --slides slides --classes a,b", "already a project"),
        ("init new --slides slides --classes missing.csv", "missing.csv: No such file"),
        ("init new --slides slides --classes a,b --region-um 0", "region_um"),
        ("init new --slides truth --classes a,b", "--slide-um-per-px"),
        ("suggest project --strategy best --json", "coverage, graded, least-confidence, random"),
        ("suggest project --seed -1", "seed"),
        ("segment project --out maps", "histoloop train"),
        ("segment slides.csv slides --out maps", "not a histoloop model"),
        ("import project truth --map oops", 'has no "="'),
        ("remove project z", "no slide called 'z'"),
        ("export project", "--out"),
    ],
)
def test_a_failure_gives_the_cause_and_the_fix(study, arguments, message):
    result = run(*arguments.split(), cwd=study, ok=False)
    assert result.stdout == ""
    assert message in result.stderr.partition("error: ")[2]


def test_a_round_on_stored_features_imports_no_network_library(trained, study):
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    for name, *more in (["status"], ["import", study / "truth/a.png"], ["train"], ["suggest"]):
        imports = run(name, trained.folder, *more, env=environment).stderr
        assert "histoloop.project" in imports
        assert "torch" not in imports
        assert "onnxruntime" not in imports


def test_a_real_slide_with_the_real_encoder_gets_a_map_that_lines_up(
    samples, real_weights, tmp_path
):
    path = samples / "slides/svs/CMU-1-Small-Region.svs"
    run("init", tmp_path / "p", "--slides", path, "--classes", "background,tissue")
    labels = write_geojson(
        tmp_path / "CMU-1-Small-Region.geojson",
        feature("tissue", shapely.box(950, 900, 1250, 2700)),
        feature("background", shapely.box(300, 1300, 600, 2000)),
    )
    run("import", tmp_path / "p", labels)
    run("train", tmp_path / "p")
    run("segment", tmp_path / "p", "--out", tmp_path, "--format", "png")
    values, slide = np.asarray(Image.open(tmp_path / f"{path.stem}.png")), Slide.open(path)
    stained = slide.read(slide.grid(2)).rgb.min(axis=2) < 200

    def agreement(down, across):
        return (np.roll(values == 1, (down, across), (0, 1)) == stained).mean()

    assert agreement(0, 0) > 0.85
    assert all(agreement(0, 0) > agreement(*s) for s in ((14, 0), (-14, 0), (0, 14), (0, -14)))
