import json

import numpy as np
import pytest
from making import labelled, run
from PIL import Image

from histoloop import Box, HistoloopError, Project

SQUARE_MM2 = 0.2**2  # Of 100 px.


def squares(*names, y=600):
    return [(name, Box(400 + 100 * n, y, 100, 100)) for n, name in enumerate(names) if name]


def learnt(project):
    return {
        c: round(mm2 / SQUARE_MM2, 3) for c, mm2 in project.train().card.labelled_mm2.items() if mm2
    }


def test_imported_readers_are_compared_fused_and_reported(project, study):
    for reader, width in (("first", 400), ("second", 300)):
        mask = np.full((1536, 2048), 255, np.uint8)
        mask[600:700, 400:1000], mask[600:700, 400 : 400 + width] = 2, 1
        (study / reader).mkdir()
        Image.fromarray(mask).save(study / reader / "a.png")
        run("import", project.folder, study / reader, "--reader", f"<{reader}>")
    found = json.loads(run("agreement", project.folder, "--json").stdout)
    (pair,), tumor, stroma = found["pairs"], *(c.name for c in project.classes[1:3])
    assert pair["dice"][tumor] == pytest.approx(6 / 7, abs=0.01)
    assert pair["dice"][stroma] == pytest.approx(4 / 5, abs=0.01)
    assert pair["kappa"] == pytest.approx(2 / 3, abs=0.01)
    assert sum(each["mm2"] for each in found["disputes"]) == pytest.approx(SQUARE_MM2, rel=0.02)
    assert "0.667" in run("agreement", project.folder).stdout
    page = project.report(study / "report.html").read_text()
    assert "&lt;first&gt;" in page
    assert 'alt="differences"' in page
    assert "<first>" not in page
    assert learnt(project) == pytest.approx({tumor: 3, stroma: 2}, abs=0.05)
    run("export", project.folder, "--reader", "<FIRST>", "--out", study / "ruled")
    run("import", project.folder, study / "ruled", "--settle")
    assert learnt(project) == pytest.approx({tumor: 4, stroma: 2}, abs=0.05)
    assert project.agreement().pairs[0].kappa == pair["kappa"]


def test_a_ruling_is_trained_on_and_the_readers_own_labels_stay(project):
    project.add_labels("a", squares("tumor", "tumor", "tumor", "stroma"), reader="first")
    project.add_labels("a", squares("tumor", "stroma", "stroma", "stroma"), reader="second")
    before = project.agreement()
    project.settle("a", Box(0, 0, 600, 1536), "SECOND")
    assert learnt(project) == {"tumor": 1, "stroma": 2}
    project.add_labels("a", squares(None, None, "necrosis"), settle=True)
    assert learnt(project) == {"tumor": 1, "stroma": 2, "necrosis": 1}
    assert (project.agreement().pairs, project.agreement().disputes) == (before.pairs, [])
    with pytest.raises(HistoloopError, match="left to settle"):
        project.settle("a", Box(0, 0, 2048, 1536), "first")
    project.undo()
    project.undo()
    assert project.agreement() == before


def test_staple_uses_skill_shown_on_other_training_slides_but_not_on_test_ones(project, tmp_path):
    def compare(slide):
        truth = ["tumor", "stroma"] * 6
        swapped = {"tumor": "stroma", "stroma": "tumor"}
        for reader, slips in (("careful", ()), ("hasty", range(4)), ("tired", range(4, 8))):
            said = [swapped[name] if n in slips else name for n, name in enumerate(truth)]
            project.add_labels(slide, squares(*said), reader=reader)

    project.add_labels("a", squares("tumor", y=800), reader="careful")
    project.add_labels("a", squares("stroma", y=800), reader="hasty")
    project.fuse("STAPLE")
    compare("d")
    assert labelled(project) == {}
    compare("b")
    assert learnt(project) == {"tumor": 7, "stroma": 6}
    assert "vote" in run("fuse", project.folder, "vote").stdout
    assert learnt(project) == {"tumor": 6, "stroma": 6}
    then = Project(project.folder).export_labels(tmp_path / "then", round=1)
    assert "unsure" not in then[0].read_text().lower()


def test_accepting_the_same_map_is_not_agreement(trained):
    for reader in ("first", "second"):
        trained.add_labels("a", squares("tumor"), reader=reader, accepted_from=trained.model().id)
    assert all("first" not in pair.readers for pair in trained.agreement().pairs)
    assert "No two readers" in run("agreement", trained.folder).stdout
