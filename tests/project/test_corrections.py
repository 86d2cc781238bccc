import numpy as np
import pytest
import shapely
from making import configured, feature, labelled, write_geojson
from PIL import Image

from histoloop import Box, HistoloopError

BOX = Box(900, 700, 100, 100)


def test_labels_override_the_model_in_maps_but_never_in_scores(trained, study):
    before, thin = trained.evaluate(study / "truth"), shapely.box(1200, 800, 1300, 801)
    nerve = trained.add_class("nerve")
    trained.add_labels("d", [("nerve", BOX), ("nerve", thin), ("unsure", Box(0, 0, 500, 500))])
    corrected = trained.map("d")
    assert (corrected.values()[700:800, 900:1000] == nerve.value).all()
    assert corrected.areas()["nerve"] == pytest.approx(0.0404)
    polygons = corrected.polygons()
    assert sum(polygon.area for polygon in polygons[nerve.id]) == pytest.approx(10_100)
    assert sum(p.area for each in polygons.values() for p in each) == pytest.approx(2048 * 1536)
    assert trained.evaluate(study / "truth").pooled.mean.iou == before.pooled.mean.iou


def test_accepting_keeps_what_was_drawn_and_is_withdrawn_in_bulk(trained):
    trained.add_labels("a", [("necrosis", Box(900, 700, 50, 100))])
    drawn = labelled(trained)
    trained.accept_map("a", BOX)
    trained.accept_map("b", BOX)
    accepted = labelled(trained)
    assert accepted["necrosis"] >= drawn["necrosis"]
    assert accepted != drawn
    assert trained.withdraw_accepted() == 2
    assert labelled(trained) == drawn
    assert trained.undo() == "the withdrawal of 2 accepted maps"
    assert labelled(trained) == accepted


def test_filling_leaves_labels_and_marks_alone(project):
    project.add_labels("a", [("tumor", Box(900, 700, 50, 100)), ("unsure", Box(950, 700, 25, 100))])
    project.fill_rest("a", BOX, "stroma")
    assert labelled(project) == {"tumor": 0.02, "stroma": 0.01}


def test_a_renamed_class_keeps_its_labels_its_files_and_the_glass(trained, tmp_path):
    before = trained.map("d").areas()
    trained.change_class("background", name="glass")
    trained.change_class("tumor", name="carcinoma", color="red")
    assert list(trained.map("d").areas().values()) == list(before.values())
    old = write_geojson(tmp_path / "a.geojson", feature("tumor", shapely.box(*BOX.corners)))
    assert list(trained.import_labels(old)[0].mm2) == ["carcinoma"]
    assert trained.train().card.glass_class == 1
    with pytest.raises(HistoloopError, match="two classes"):
        trained.change_class("stroma", name="Glass")


def test_a_pinned_model_outlasts_training(trained):
    assert trained.pin() == 1
    trained.add_labels("a", [("necrosis", BOX)])
    assert trained.train().id != trained.model().id == trained.status().model
    trained.unpin()
    assert trained.model().card.round == 2


def test_a_live_model_goes_when_all_of_its_labels_do(project):
    from histoloop.project.live import Learner
    from histoloop.project.workspace import Workspace

    learner = Learner(Workspace(project.folder))
    project.add_labels("a", [("tumor", BOX)])
    learner.step([1, 2, 3])
    assert project.model().id == learner.model.id
    project.undo()
    learner.step([1, 2, 3])
    with pytest.raises(HistoloopError, match="no model yet"):
        project.model()


def test_the_live_model_does_not_displace_a_projects_own_method(quick):
    from histoloop.project.live import Learner
    from histoloop.project.rounds import keep_live
    from histoloop.project.workspace import Workspace

    project = configured(quick, method="unet")
    project.add_labels("a", [("tumor", BOX)])
    network = project.train()
    project.add_labels("b", [("stroma", BOX)])
    Learner(workspace := Workspace(project.folder)).step([1, 2, 3])
    keep_live(workspace)
    assert (project.status().rounds, project.model().id) == (2, network.id)


def test_lookalikes_of_a_rare_class_are_of_that_class_on_other_slides_too(
    really_trained, real_study
):
    from scipy.ndimage import distance_transform_edt

    truths = {name: np.asarray(Image.open(real_study / f"truth/{name}.png")) for name in "abc"}
    depths = {name: distance_transform_edt(truth == 3) for name, truth in truths.items()}
    source = max(depths, key=lambda name: depths[name].max())
    y, x = np.unravel_index(depths[source].argmax(), depths[source].shape)
    found = really_trained.lookalikes(source, 2 * x, 2 * y, n=6)
    assert np.mean([truth == 3 for truth in truths.values()]) < 0.1
    assert [truths[f.slide][int(f.y / 2), int(f.x / 2)] for f in found[:4]] == [3] * 4
    assert len({place.slide for place in found}) > 1


def test_accepted_maps_are_exported_apart_and_come_back_as_accepted(trained, tmp_path):
    trained.add_labels("d", [("necrosis", Box(900, 700, 50, 100))])
    trained.accept_map("d", BOX)
    files = [f for f in trained.export_labels(tmp_path / "out") if f.name.startswith("d.")]
    trained.undo()
    trained.undo()
    found = {each.file.name: sum(each.mm2.values()) for each in trained.import_labels(files)}
    assert found == pytest.approx({"d.geojson": 0.02, "d.accepted.geojson": 0.02})
    assert trained.withdraw_accepted() == 1


def test_merging_two_classes_leaves_the_others_areas_alone(trained):
    before = trained.map("d").areas()
    trained.merge_classes(["stroma"], "tumor")
    before["tumor"] += before.pop("stroma")
    assert trained.map("d").areas() == pytest.approx(before)
