import sqlite3

import numpy as np
import pytest
import shapely
from making import feature, labelled, write_geojson
from PIL import Image

from histoloop import BatchError, Box, HistoloopError, Project

# At 2 µm/px each of these is 0.04 mm².
ONE, TWO = shapely.box(900, 700, 1000, 800), shapely.box(1000, 700, 1100, 800)


def test_importing_again_updates_and_never_silently_drops(project, tmp_path):
    path = write_geojson(tmp_path / "A.geojson", feature("tumor", ONE))
    project.import_labels(path)
    assert [result.changed for result in project.import_labels(path)] == [False]
    project.import_labels(write_geojson(path, feature("tumor", ONE), feature("stroma", TWO)))
    assert labelled(project) == {"tumor": 0.04, "stroma": 0.04}

    write_geojson(path, feature("stroma", TWO))
    with pytest.raises(BatchError, match=r"(?s)0\.04 mm² of tumor.*--replace"):
        project.import_labels(path)
    assert labelled(project) == {"tumor": 0.04, "stroma": 0.04}
    project.import_labels(path, replace=True)
    assert labelled(project) == {"stroma": 0.04}
    project.undo()
    assert labelled(project) == {"tumor": 0.04, "stroma": 0.04}


def test_an_import_goes_on_past_bad_files_and_is_undone_as_one(project, tmp_path):
    folder = tmp_path / "in"
    for name in ("a.geojson", "b.tiff.geojson", "c_labels.json", "nobody.geojson"):
        write_geojson(folder / name, feature("tumor", ONE))
    (folder / "a.round2.geojson").write_text("{")
    with pytest.raises(BatchError) as failed:
        project.import_labels(folder)
    assert [message.split()[0] for message in failed.value.failures] == [
        "a.round2.geojson",
        "nobody.geojson",
    ]
    assert labelled(project) == {"tumor": 0.12}
    project.undo()
    assert labelled(project) == {}


def test_undo_and_redo_walk_the_history_and_survive_reopening(project):
    states = [labelled(project)]
    for name, area in (("tumor", ONE.union(TWO)), ("stroma", TWO), (None, ONE)):
        project.add_labels("a", [(name, area)])
        states.append(labelled(project))
    assert states[1:] == [{"tumor": 0.08}, {"tumor": 0.04, "stroma": 0.04}, {"stroma": 0.04}]
    for step, expected in zip("uuruurrr", [2, 1, 2, 1, 0, 1, 2, 3], strict=True):
        reopened = Project(project.folder)
        reopened.undo() if step == "u" else reopened.redo()
        assert labelled(project) == states[expected]
    with pytest.raises(HistoloopError, match="nothing to redo"):
        project.redo()


def test_an_edit_sent_twice_is_saved_once(project):
    for _ in range(2):
        project.add_labels("a", [("tumor", ONE)], id="stroke-1")
    project.undo()
    assert labelled(project) == {}


def test_one_reader_cannot_overwrite_another(project):
    project.add_labels("a", [("tumor", ONE.union(TWO))], reader="First")
    project.add_labels("a", [("stroma", TWO), (None, ONE)], reader="second")
    assert labelled(project) == {"tumor": 0.04}
    project.add_labels("a", [(None, TWO)], reader="first")
    assert labelled(project) == {"tumor": 0.04, "stroma": 0.04}


def test_classes_can_be_added_and_merged_without_losing_labels(project):
    project.add_class("nerve")
    project.add_labels("a", [("tumor", ONE), ("nerve", TWO)])
    project.merge_classes("nerve", "tumor")
    assert labelled(project) == {"tumor": 0.08}
    assert "nerve" not in [c.name for c in project.train().classes]
    project.undo()
    assert labelled(project) == {"tumor": 0.04, "nerve": 0.04}


def test_the_log_cannot_be_rewritten(project):
    project.add_labels("a", [("tumor", ONE)])
    connection = sqlite3.connect(project.folder / "histoloop.sqlite")
    for statement in ("DELETE FROM shapes", "UPDATE edits SET reader = 'x'"):
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            connection.execute(statement)
    connection.close()


def test_labels_that_miss_the_tissue_get_a_warning(project, tmp_path, caplog):
    project.import_labels(write_geojson(tmp_path / "a.geojson", feature("tumor", ONE)))
    assert "glass" not in caplog.text
    project.import_labels(
        write_geojson(tmp_path / "b.json", feature("tumor", shapely.box(0, 0, 90, 90)))
    )
    assert "b.json lies on what looks like bare glass" in caplog.text


@pytest.mark.parametrize("kind", ["geojson", "png", "ome-tiff"])
def test_exported_labels_import_as_they_were(project, tmp_path, kind):
    ring = ONE.difference(shapely.box(920, 720, 980, 780)).union(shapely.box(940, 740, 950, 750))
    project.add_labels("a", [("tumor", ring), ("background", TWO)])
    before = labelled(project)
    project.export_labels(tmp_path / "out", [kind])
    project.undo()
    project.import_labels(tmp_path / "out")
    assert labelled(project) == before


def test_a_mask_goes_in_and_out_unchanged(project, study, tmp_path):
    project.import_labels(study / "truth/a.png")
    (path,) = project.export_labels(tmp_path / "out", ["png"])
    truth = np.asarray(Image.open(study / "truth/a.png"))
    assert (np.asarray(Image.open(path)) == truth.repeat(2, 0).repeat(2, 1)).all()


def test_an_excluded_area_leaves_the_map(trained):
    before = sum(trained.map("a").areas().values())
    trained.add_labels("a", [("excluded", Box(900, 700, 100, 100))])
    after = trained.map("a").areas()
    assert after.pop("excluded") == pytest.approx(0.04)
    assert before - sum(after.values()) == pytest.approx(0.04)


def test_an_older_file_imported_again_does_not_bury_a_later_correction(project, tmp_path):
    first, far = tmp_path / "a.geojson", shapely.box(1200, 700, 1300, 800)
    project.import_labels(write_geojson(first, feature("tumor", ONE.union(TWO))))
    project.import_labels(write_geojson(tmp_path / "a.round2.geojson", feature("stroma", TWO)))
    grown = feature("tumor", shapely.box(800, 700, 1100, 800))
    project.import_labels(write_geojson(first, grown, feature("necrosis", far)))
    assert labelled(project) == {"tumor": 0.08, "stroma": 0.04, "necrosis": 0.04}
    project.import_labels(write_geojson(first, grown, feature("necrosis", TWO)), replace=True)
    assert labelled(project) == {"tumor": 0.08, "necrosis": 0.04}


def test_a_folders_later_rounds_lie_over_its_earlier_ones(project, tmp_path):
    for name, tissue in (("a", "necrosis"), ("a.round9", "tumor"), ("a.round10", "stroma")):
        write_geojson(tmp_path / f"in/{name}.geojson", feature(tissue, ONE))
    project.import_labels(tmp_path / "in")
    assert labelled(project) == {"stroma": 0.04}


def test_white_in_a_black_and_white_mask_can_be_a_class(project, tmp_path, caplog):
    mask = np.zeros((1536, 2048), np.uint8)
    mask[700:800, 900:1000] = 255
    Image.fromarray(mask).save(tmp_path / "a.png")
    project.import_labels(tmp_path / "a.png")
    assert '--map "255=CLASS"' in caplog.text
    project.import_labels(tmp_path / "a.png", mapping={"255": "tumor"})
    assert labelled(project)["tumor"] == 0.04


@pytest.mark.parametrize("areas", [("tumor", ONE), [("tumor", (0, 0, 9, 9))], [(1, ONE)]])
def test_labels_of_the_wrong_form_get_an_example(project, areas):
    with pytest.raises(HistoloopError, match="list of such pairs"):
        project.add_labels("a", areas)
