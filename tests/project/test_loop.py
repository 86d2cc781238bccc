import shutil
from itertools import combinations

import numpy as np
import pytest
import shapely
from making import labelled
from PIL import Image

from histoloop import Box, HistoloopError, Model, Project
from histoloop.project import live
from histoloop.project.workspace import Workspace


@pytest.mark.parametrize("strategy", ["coverage", "least-confidence", "random"])
def test_three_rounds_learn_the_tissue_from_regions_that_never_overlap(real_study, strategy):
    project, regions = Project(real_study / "project"), []
    for _ in range(3):
        regions += (batch := project.suggest(8, strategy=strategy))
        project.reveal(batch, real_study / "truth")
        project.train()
    assert len(regions) == 24
    for region in regions:
        assert region.slide in "abc"
        assert (region.box.width, region.box.height) == (160, 160)
        assert shapely.box(0, 0, 2048, 1536).covers(shapely.box(*region.box.corners))
    for one, other in combinations(regions, 2):
        shared = shapely.box(*one.box.corners).intersection(shapely.box(*other.box.corners))
        assert one.slide != other.slide or shared.area == 0
    assert project.evaluate(real_study / "truth").pooled.mean.iou > 0.6


def test_random_regions_lie_on_tissue(project, study):
    for region in project.suggest(30, strategy="random"):
        left, top, right, bottom = (corner // 2 for corner in region.box.corners)
        truth = np.asarray(Image.open(study / "truth" / f"{region.slide}.png"))
        assert truth[max(0, top - 8) : bottom + 8, max(0, left - 8) : right + 8].any()


def test_within_a_round_the_open_regions_come_back(project, study):
    first = project.suggest(4)
    assert project.suggest(4, seed=9) == first
    project.reveal(first[:1], study / "truth")
    assert project.suggest(4) == first[1:]
    project.skip(first[1])
    again = project.suggest(4)
    assert again[:2] == first[2:]
    assert again[2] not in first
    project.train()
    assert {region.round for region in project.suggest(4)} == {2}


def test_the_same_seed_gives_the_same_regions_and_model(study, encoder, project):
    def two_rounds(project, seed):
        regions = []
        for _ in range(2):
            regions += (batch := project.suggest(6, seed=seed, strategy="random"))
            project.reveal(batch, study / "truth")
            model = project.train(seed=seed)
        return regions, project.suggest(6, seed=seed), model.to_bytes()

    other = Project(shutil.copytree(project.folder, study / "other"))
    classes = [c.name for c in project.classes]
    options = {"region_um": 320, "um_per_px": 2, "encoder": encoder}
    fresh = Project.create(study / "fresh", study / "slides.csv", classes, **options)
    assert two_rounds(project, 1) == two_rounds(fresh, 1) != two_rounds(other, 2)


def test_scribbles_count_and_the_unlabelled_rest_is_not_background(project, study):
    truth = np.asarray(Image.open(study / "truth/a.png")).repeat(2, 0).repeat(2, 1)
    for name, value in (("tumor", 1), ("stroma", 2)):
        runs = [
            shapely.box(x, y, x + 64, y + 1)
            for y in range(100, 1500, 150)
            for x in range(0, 1984, 64)
            if (truth[y - 20 : y + 20, x : x + 64] == value).all()
        ]
        project.add_labels("a", [(name, run) for run in runs])
    model = project.train()
    assert model.unlabelled_classes == ["background", "lymphocytes", "necrosis"]
    values = project.map("a").values()
    assert set(np.unique(values)) == {0, 1, 2}
    for value in range(3):
        assert (values[truth == value] == value).mean() > 0.85


def test_one_labelled_class_is_enough_to_go_on(project):
    project.add_labels("a", [("tumor", Box(900, 700, 200, 200))])
    project.train()
    assert len(project.suggest(8)) == 8


def test_training_without_labels_says_what_to_do(project):
    project.add_labels("a", [("unsure", Box(900, 700, 200, 200))])
    with pytest.raises(HistoloopError, match="histoloop import"):
        project.train()
    assert project.status().rounds == 0


def test_every_round_keeps_its_model_and_its_labels(trained, study, tmp_path):
    first, areas = trained.model(), labelled(trained)
    before = [f.read_bytes() for f in trained.export_labels(tmp_path / "before")]
    trained.reveal(trained.suggest(8), study / "truth")
    assert trained.train(seed=3).card.seed == 3
    assert trained.model(1).id == first.id != trained.model().id
    assert {k: round(v, 6) for k, v in trained.model(1).card.labelled_mm2.items() if v} == areas
    assert [f.read_bytes() for f in trained.export_labels(tmp_path / "then", round=1)] == before


def test_a_model_file_maps_as_its_project_does_and_names_nobody(trained, study, tmp_path):
    expected = trained.map("d").values()
    path = trained.export_model(tmp_path / "model.safetensors")
    shutil.rmtree(trained.folder)
    model = Model.load(path)
    assert (model.segment(study / "slides/d.tiff").values() == expected).all()
    assert not any(word in model.card.model_dump_json() for word in ('"p1"', ".tiff", "simulated"))


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:-9] + b"123456789", lambda b: b"x"]
)
def test_a_damaged_model_file_is_refused(trained, tmp_path, damage):
    (tmp_path / "m").write_bytes(damage(trained.model().to_bytes()))
    with pytest.raises(HistoloopError, match="not a histoloop model, or is damaged"):
        Model.load(tmp_path / "m")


def test_a_project_that_stays_open_plays_as_one_that_is_opened_for_each_step(project, study):
    other = shutil.copytree(project.folder, study / "other")
    for _ in range(3):
        regions = project.suggest()
        assert Project(other).suggest() == regions
        project.reveal(regions, study / "truth")
        Project(other).reveal(regions, study / "truth")
        assert project.train().id == Project(other).train().id
        for folder in (project.folder, other):
            shutil.rmtree(folder / "cache/features")


def test_a_round_that_another_command_closes_during_a_refill_is_closed_once(
    trained, study, monkeypatch
):
    trained.reveal(trained.suggest(), study / "truth")
    workspace, survey = Workspace(trained.folder), live.Survey

    def meanwhile(*arguments):
        trained.train()
        return survey(*arguments)

    monkeypatch.setattr(live, "Survey", meanwhile)
    live.tend_queue(workspace, {e.id for e in workspace.catalog.all()}, trained.model().id, 0)
    assert workspace.rounds_done() == 2
