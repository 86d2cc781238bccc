import csv

import pytest
import shapely
from making import feature, write_geojson
from PIL import Image

from histoloop import Box, HistoloopError


def test_the_four_worst_by_mean_over_readers_and_classes_come_next(trained):
    candidates = trained.to_grade()
    assert len(candidates) == 20
    for candidate in candidates:
        trained.grade(candidate, {"tumor": 3, "stroma": 3})
    worst = candidates[10:14]
    trained.grade(worst[0], {"tumor": 0})  # In place of this reader's earlier grades.
    trained.grade(worst[1], {"tumor": 0, "stroma": 0}, reader="second")
    trained.grade(worst[2], {"necrosis": 0}, reader="second")
    trained.grade(worst[3], {"tumor": 2}, reader="second")
    regions = trained.suggest(strategy="graded")
    assert [(r.slide, r.box) for r in regions] == [(c.slide, c.box) for c in worst]
    assert [r.reason.split()[-1] for r in regions] == ["0", "1.5", "2", "2.8"]


def test_grades_of_an_older_map_are_not_followed(trained):
    trained.grade(trained.to_grade()[0], {"tumor": 0})
    trained.train()
    with pytest.raises(HistoloopError, match="histoloop grade"):
        trained.suggest(strategy="graded")


def test_a_sheet_goes_out_with_pictures_and_comes_back_as_a_spreadsheet_saves_it(trained, tmp_path):
    sheet = trained.write_grade_sheet(tmp_path / "out")
    header, *rows = csv.reader(sheet.read_text().splitlines())
    assert Image.open(tmp_path / f"out/round-1-candidate-{rows[0][0]}.png").width > 600
    rows[5][-1], rows[7][-2] = "1,5", "0"
    lines = ["Grades, first reading", "", ";".join(header).upper(), *map(";".join, rows)]
    sheet.write_text("\r\n".join(lines), "utf-8-sig")
    assert trained.import_grades(sheet) == 2
    found = [(r.slide, r.box.x) for r in trained.suggest(strategy="graded")]
    assert found == [(rows[n][1], int(rows[n][2])) for n in (7, 5)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("candidate,tumor\n2,1\n1,6", "line 3: Grades run from 0 to 5"),
        ("candidate,tumor\n2,1\n99,1", "no candidate 99"),
        ("candidate,tumor\n2,1\n1,good", "plain number"),
        ("candidate,tumour\n1,1", "'tumour' holds a grade, but is not a class"),
        ("candidate,round,tumor\n1,7,1", "round 7"),
        ("candidate,tumor\n1,1\n1,2", "already graded"),
        ("candidate,reader,tumor\n1,Ann,1\n1,ann,2", "already graded"),
        ("candidate,tumor,grade tumor\n1,0,5", "grade one class"),
        ("candidate,tumor\n1,", "has no grades"),
    ],
)
def test_a_bad_sheet_is_refused_whole(trained, tmp_path, text, cause):
    trained.to_grade()
    (tmp_path / "grades.csv").write_text(text)
    with pytest.raises(HistoloopError, match=cause):
        trained.import_grades(tmp_path / "grades.csv")
    with pytest.raises(HistoloopError, match="No open candidate has a grade"):
        trained.suggest(strategy="graded")


@pytest.mark.parametrize("strategy", ["coverage", "least-confidence", "random"])
def test_strategies_keep_to_imported_candidates(project, study, tmp_path, strategy):
    boxes = [Box(400 + 210 * n, 600, 200, 300) for n in range(5)]
    drawn = (feature(None, shapely.box(*box.corners)) for box in boxes)
    project.import_candidates(write_geojson(tmp_path / "b.geojson", *drawn))
    regions = []
    for _ in range(2):
        regions += (batch := project.suggest(3, strategy=strategy))
        project.reveal(batch, study / "truth")
        project.train()
    assert sorted((r.slide, r.box.corners) for r in regions) == [("b", b.corners) for b in boxes]


def test_a_candidate_on_a_test_slide_is_refused(project, tmp_path):
    (tmp_path / "regions.csv").write_text("slide,x,y,width,height\na,0,0,9,9\nd,0,0,9,9\n")
    with pytest.raises(HistoloopError, match="test slide"):
        project.import_candidates(tmp_path / "regions.csv")
    assert project.candidates == []


@pytest.mark.parametrize("x", ['"1,000"', "1.000"])
def test_a_coordinate_that_may_mean_thousands_is_refused(project, tmp_path, x):
    (tmp_path / "regions.csv").write_text(f"slide,x,y,width,height\na,{x},0,90,90\n")
    with pytest.raises(HistoloopError, match="thousands"):
        project.import_candidates(tmp_path / "regions.csv")
