import csv
import shutil

import numpy as np
import pytest
from making import labelled, noise_image, write_pyramid
from PIL import Image
from sklearn.metrics import jaccard_score

from histoloop import BatchError, Box, Grid, HistoloopError, Project


def test_nothing_depends_on_the_test_slides(project, study, encoder):
    write_pyramid(study / "slides/d.tiff", [noise_image(1536, 2048)], 2)
    classes = [c.name for c in project.classes]
    options = {"region_um": 320, "um_per_px": 2, "encoder": encoder}
    other = Project.create(study / "other", study / "slides.csv", classes, **options)
    other.add_labels("d", [("necrosis", Box(0, 0, 2048, 1536))])
    other.add_labels("a", [("necrosis", Box(0, 0, 2048, 1536))], audit=True)
    assert project.suggest(8) == other.suggest(8)
    for each in (project, other):
        each.reveal(each.suggest(8), study / "truth")
    assert project.train().id == other.train().id


def test_a_slide_that_becomes_a_test_slide_is_unlearnt_before_it_is_scored(trained, study):
    before = trained.model()
    (study / "more.csv").write_text("path,split\nslides/a.tiff,test\n")
    trained.add(study / "more.csv")
    with pytest.raises(HistoloopError, match="fitted on a"):
        trained.evaluate(study / "truth")
    assert trained.train().space.id != before.space.id
    assert list(trained.evaluate(study / "truth").slides) == ["a", "d"]


def test_scores_are_those_of_the_map_at_the_truths_resolution(trained, study):
    truth = np.array(Image.open(study / "truth/d.png"))
    truth[:300] = 255
    Image.fromarray(truth).save(study / "truth/d.png")
    guess = trained.map("d").values(Grid(768, 1024, 2, 2))
    expected = jaccard_score(truth[300:].ravel(), guess[300:].ravel(), average=None)
    found = [s.iou for s in trained.evaluate(study / "truth").pooled.classes.values()]
    assert [iou for iou in found if iou is not None] == pytest.approx(expected, abs=1e-4)


def test_test_labels_are_the_default_truth_but_an_accepted_map_is_not(trained, study):
    whole = [("tumor", Box(0, 0, 2048, 1536))]
    trained.add_labels("d", whole, accepted_from=trained.model().id)
    with pytest.raises(HistoloopError, match="no truth"):
        trained.evaluate()
    trained.import_labels(study / "truth/d.png")
    from_files = trained.evaluate(study / "truth").pooled.mean.iou
    assert trained.evaluate().pooled.mean.iou == pytest.approx(from_files, abs=0.01)


def test_a_truth_value_that_is_no_class_is_not_ignored(trained, study):
    Image.fromarray(np.full((768, 1024), 9, np.uint8)).save(study / "truth/d.png")
    with pytest.raises(BatchError, match=r"d\.png holds 9"):
        trained.evaluate(study / "truth")


def test_simulation_is_the_loop_itself_and_leaves_the_project_alone(project, study, tmp_path):
    by_hand = Project(shutil.copytree(project.folder, study / "by-hand"))
    project.add_labels("a", [("necrosis", Box(0, 0, 2048, 1536))])
    before = project.status()
    result = project.simulate(study / "truth", rounds=2, n=4, seeds=2, out=tmp_path / "out")
    assert (project.status().rounds, labelled(project)) == (
        0,
        {"necrosis": round(before.classes[4].labelled_mm2, 6)},
    )

    for _ in range(2):
        by_hand.reveal(by_hand.suggest(4, seed=1), study / "truth")
        by_hand.train(seed=1)
    (point,) = (p for p in result.points if (p.arm.strategy, p.seed, p.round) == ("coverage", 1, 2))
    assert point.scores == by_hand.evaluate(study / "truth")
    assert point.labelled_mm2 == pytest.approx(8 * 0.32**2)

    with (tmp_path / "out/curves.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["strategy"] for row in rows] == ["coverage"] * 4 + ["random"] * 4
    assert float(rows[3]["mean_iou_pooled"]) == pytest.approx(
        point.scores.pooled.mean.iou, abs=1e-5
    )
    assert Image.open(tmp_path / "out/curves.png").width > 600


@pytest.mark.parametrize("kind", ["geojson", "png", "ome-tiff"])
def test_a_models_own_map_is_never_truth(trained, tmp_path, kind):
    trained.segment(tmp_path / "maps", "d", formats=[kind])
    with pytest.raises(BatchError, match="is a map that the model"):
        trained.evaluate(tmp_path / "maps")
    assert trained.import_labels(tmp_path / "maps")[0].mm2
    with pytest.raises(HistoloopError, match="no truth"):
        trained.evaluate()


def test_a_split_under_another_heading_is_not_lost(study):
    (study / "list.csv").write_text("path,fold\nslides/a.tiff,Train\nslides/b.tiff,test\n")
    with pytest.raises(HistoloopError, match="Call that column split"):
        Project.create(study / "new", study / "list.csv", "a,b")
