import csv
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import shapely
from making import configured, feature, labelled, noise_image, run, write_geojson, write_pyramid

from histoloop import Box, HistoloopError, Project
from histoloop.demo.slides import GeneratedSlide


def relist(project, study, text):
    (study / "more.csv").write_text(text)
    project.add(study / "more.csv")


def add_small_test_slide(project, study, site=""):
    """A sixth of the area of the others, in as many pixels."""
    slide = GeneratedSlide(2048, 1024, um_per_px=1, seed=9)
    slide.write(study / "slides/e.tiff")
    slide.write_truth(study / "truth/e.png", um_per_px=4)
    relist(project, study, f"path,split,site\nslides/e.tiff,test,{site}\n")


def test_an_audit_of_every_square_is_the_true_score(trained, study):
    project = configured(trained, skip_glass=False)
    project.reveal(project.audit(1000), study / "truth")
    scores, true = project.evaluate(), project.evaluate(study / "truth").pooled
    assert scores.audit.sample.regions == 13 * 10
    assert scores.pooled.mean.iou == pytest.approx(true.mean.iou, abs=0.003)
    for name, interval in scores.audit.classes.items():
        assert interval.estimate == pytest.approx(true.classes[name].iou, abs=0.003)


def test_regions_follow_the_area_of_tissue_even_on_slides_added_later(project, study):
    first = project.audit(30, seed=3)
    assert first == project.audit() == project.audit(10, seed=4)
    for name, tissue_columns in (("wide", 960), ("narrow", 320)):
        pixels = np.full((1600, 1920, 3), 243, np.uint8)
        pixels[:, :tissue_columns] = noise_image(1600, tissue_columns) // 2
        write_pyramid(study / f"slides/{name}.tiff", [pixels], 2)
    relist(project, study, "path,split\nslides/wide.tiff,test\nslides/narrow.tiff,test\n")
    now = configured(project, region_um=100).audit()
    assert now[:30] == first
    slides = Counter(region.slide for region in now)
    assert slides["wide"] > slides["narrow"] > 0
    assert all(r.box.x <= 320 and r.box.width == 160 for r in now if r.slide == "narrow")
    assert not any(a.slide == b.slide and a.box.overlaps(b.box) for a in now for b in now if a != b)


def test_hand_picked_labels_and_accepted_maps_do_not_count(trained, study):
    whole = trained.slides["d"].box
    trained.accept_map("d", whole)
    trained.add_labels("d", [("tumor", shapely.box(0, 700, 2048, 704))])
    regions = trained.audit(60)
    assert len(regions) == 60
    assert trained.evaluate().audit is None

    trained.reveal(regions[:24], study / "truth")
    before = trained.evaluate()
    assert before.audit.sample.regions == 24
    frames = shapely.union_all([shapely.box(*region.box.corners) for region in regions])
    trained.add_labels("d", [("necrosis", shapely.box(*whole.corners) - frames)])
    after = trained.evaluate()
    assert after.audit == before.audit
    assert after.pooled != before.pooled

    with pytest.raises(HistoloopError, match="audit region"):
        trained.accept_map("d", regions[30].box)
    with pytest.raises(HistoloopError, match="unsure or excluded"):
        trained.skip(regions[30])
    trained.fill_rest("d", regions[30].box, "unsure")
    assert regions[30] not in trained.audit()


def test_a_patchy_audit_says_so(trained, study):
    regions = trained.audit(30)
    trained.reveal(regions[5:25], study / "truth")
    for region in regions[25:]:
        trained.add_labels("d", [("tumor", replace(region.box, height=8))])
    audit = trained.evaluate().audit
    assert (audit.sample.regions, audit.sample.passed_over) == (25, 5)
    assert audit.sample.unlabelled_share == pytest.approx(0.19, abs=0.01)
    assert "pass over 5 regions" in audit.caveats[0]
    assert "19% of" in audit.caveats[1]
    assert trained.audit() == regions[:5] + regions[25:]


def test_audit_regions_are_never_queued_or_learnt_when_their_slide_turns_to_training(
    trained, study
):
    regions, before, model = trained.audit(12), labelled(trained), trained.model()
    trained.add_labels("d", [("necrosis", region.box) for region in regions[:6]])
    relist(trained, study, "path,split\nslides/d.tiff,train\n")
    assert labelled(trained) == before
    assert trained.train().id == model.id
    assert trained.status().open_regions == 0
    suggested = [r.box for r in trained.suggest(100, strategy="random") if r.slide == "d"]
    assert suggested
    assert not any(box.overlaps(region.box) for box in suggested for region in regions)
    relist(trained, study, "path,split\nslides/d.tiff,test\n")
    assert trained.evaluate().audit.sample.regions == 6


def test_rounds_are_compared_on_the_same_regions(project, study, tmp_path):
    for n in (4, 4, 8):
        project.reveal(project.suggest(n), study / "truth")
        project.train()
    project.reveal(project.audit(20), study / "truth")
    audit, second = project.evaluate().audit, project.evaluate(round=2).audit
    assert ([r.round for r in audit.earlier], audit.baseline) == ([1, 2], 2)
    assert audit.earlier[1].gain.estimate == audit.mean.estimate - second.mean.estimate
    page = project.report(tmp_path / "r.html").read_text("utf-8")
    assert audit.advice in page
    *_, mean = csv.DictReader((tmp_path / "r-tables/audit-classes.csv").read_text().splitlines())
    assert float(mean["95% from"]) == pytest.approx(audit.mean.low, abs=1e-5)


def test_the_commands_take_an_audit_through_qupath(trained, tmp_path):
    out = tmp_path / "regions"
    regions = json.loads(run("audit", trained.folder, "-n", 3, "--out", out, "--json").stdout)
    trained.suggest(out=out)
    frames = json.loads((out / "d.regions.geojson").read_text())["features"]
    assert len(regions) == len(frames) == 3
    with pytest.raises(HistoloopError, match="No audit region has labels"):
        trained.evaluate()
    drawn = [feature("tumor", shapely.geometry.shape(frame["geometry"])) for frame in frames]
    trained.import_labels(write_geojson(tmp_path / "d.geojson", *frames, *drawn))
    assert "More labels: cannot tell yet" in run("evaluate", trained.folder).stdout
    scores = json.loads(run("evaluate", trained.folder, "--json").stdout)
    assert scores["audit"]["classes"]["tumor"]["estimate"] == pytest.approx(
        scores["pooled"]["classes"]["tumor"]["iou"], abs=0.01
    )


def test_holding_out_takes_whole_patients_with_no_labels_and_spares_the_features(project, study):
    relist(project, study, "path,patient,split\nslides/d.tiff,p4,train\n")
    with pytest.raises(HistoloopError, match="--hold-out"):
        project.audit()
    assert project.hold_out() == ["d"]  # The others shaped the features.

    (study / "all.csv").write_text(
        "path,patient\nslides/a.tiff,p1\nslides/b.tiff,p1\nslides/c.tiff,p2\nslides/d.tiff,p2\n"
    )
    other = Project.create(study / "other", study / "all.csv", "background,tumor")
    for name in "ac":
        other.add_labels(name, [("tumor", Box(0, 0, 9, 9))])
    with pytest.raises(HistoloopError, match="one with no labels"):
        other.hold_out()
    other.undo()
    assert other.hold_out() == ["c", "d"]


def test_each_site_is_scored_apart(trained, study, tmp_path):
    alone = trained.evaluate(study / "truth")
    assert alone.sites == {}
    add_small_test_slide(trained, study, site="<b>Lund")
    relist(trained, study, "path,site\nslides/d.tiff,Davis\nslides/a.tiff,Oslo\n")
    scores = trained.evaluate(study / "truth")
    assert {site: own.slides for site, own in scores.sites.items()} == {
        "<b>Lund": ["e"],
        "Davis": ["d"],
    }
    assert scores.sites["Davis"].pooled == alone.pooled != scores.pooled
    assert "Davis" in run("evaluate", trained.folder, "--truth", study / "truth").stdout
    page = trained.report(tmp_path / "r.html", study / "truth").read_text("utf-8")
    assert "&lt;b&gt;Lund" in page
    *_, row = csv.DictReader((tmp_path / "r-tables/1-sites.csv").read_text().splitlines())
    assert float(row["IoU"]) == pytest.approx(alone.pooled.mean.iou, abs=1e-5)


def test_a_simulation_saved_without_sites_or_an_audit_still_opens(project, study, tmp_path):
    project.simulate(study / "truth", rounds=1, n=4, seeds=1, strategies=["random"])
    (file,) = (project.folder / "simulations").iterdir()
    saved = json.loads(file.read_text("utf-8"))
    del saved["points"][0]["scores"]["sites"], saved["points"][0]["scores"]["audit"]
    file.write_text(json.dumps(saved))
    assert "Scores by class" in project.report(tmp_path / "r.html").read_text("utf-8")
