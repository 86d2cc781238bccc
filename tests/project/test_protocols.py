import pytest

from histoloop import HistoloopError


def test_the_graded_protocol_shares_its_start_counts_its_grades_and_is_an_oracle(project, study):
    strategies = ["graded", "random"]
    result = project.simulate(study / "truth", strategies=strategies, start="random:4", seeds=2)
    (graded, own), (random, control) = result.by_arm().items()
    assert (graded.oracle, random.oracle) == (True, False)
    assert len({str(point.card.labelled_mm2) for point in own[0] + control[0]}) == 1
    assert len({str(point.card.labelled_mm2) for point in own[1] + control[1]}) == 4
    assert [points[0].regions for points in own.values()] == [4, 8, 12, 16]
    grades = [points[0].grades for points in own.values()]
    assert all(grades[n] + 20 <= grades[n + 1] <= grades[n] + 100 for n in range(3))
    assert not any(points[0].grades for points in control.values())


def test_two_boundary_regions_start_a_run(project, study):
    (point,) = project.simulate(
        study / "truth", strategies=["random"], start="boundary:2", rounds=0, seeds=1
    ).points
    assert point.labelled_mm2 == pytest.approx(2 * 0.32**2)
    assert sum(mm2 > 0.02 for mm2 in point.card.labelled_mm2.values()) >= 3
    assert point.arm.oracle


def test_the_user_may_choose_the_starting_regions(project, study):
    (study / "start.csv").write_text("slide,x,y,width,height\nb,900,700,500,100\n")
    result = project.simulate(study / "truth", start=study / "start.csv", rounds=1, n=1, seeds=1)
    assert [p.labelled_mm2 for p in result.points] == pytest.approx([0.2, 0.2 + 0.32**2] * 2)


@pytest.mark.parametrize(("slides", "count"), [(2, 2), ("all", 3)])
def test_whole_slides_can_be_revealed(quick, study, slides, count):
    result = quick.simulate(study / "truth", methods=["unet"], reveal_slides=slides, seeds=1)
    assert [p.labelled_mm2 for p in result.points] == pytest.approx([count * 4.096 * 3.072])


def test_patches_of_each_class_can_be_revealed(quick, study):
    (point,) = quick.simulate(
        study / "truth", methods=["fixmatch"], reveal_slides=2, reveal_patches=10, seeds=1
    ).points
    for name in ("background", "tumor", "stroma"):
        assert point.card.labelled_mm2[name] == pytest.approx(2 * 10 * 0.064**2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reveal_patches": 5}, "needs --reveal-slides"),
        ({"reveal_slides": "some"}, "number above 0"),
        ({"start": "edge:2"}, "neither a rule nor a file"),
        ({"methods": ["resnet"]}, "frozen, fixmatch, unet, fcn"),
    ],
)
def test_a_protocol_that_cannot_run_is_refused(project, study, options, cause):
    with pytest.raises(HistoloopError, match=cause):
        project.simulate(study / "truth", **options)
