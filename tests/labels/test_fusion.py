import numpy as np
import pytest
import shapely
import SimpleITK
from sklearn.metrics import cohen_kappa_score, f1_score

from histoloop.evaluation.agreement import agreement
from histoloop.labels.classes import EXCLUDED, UNSURE, TissueClass
from histoloop.labels.fusion import fused, winners
from histoloop.labels.shapes import Shape, all_polygons, area_of, flatten
from histoloop.labels.staple import Skills
from histoloop.labels.votes import SILENT, Tally, Votes

CLASSES = [TissueClass(n, n, f"class {n}", "#000000") for n in (1, 2, 3)]


def votes_on_pixels(given):
    """`given` is (pixels, readers)."""
    left = np.arange(len(given))
    names = [f"reader {n}" for n in range(given.shape[1])]
    return Votes(names, shapely.box(left, 0, left + 1, 1), given, [])


def generated_readers(rng, errors, pixels=6000):
    truth = rng.choice([1, 2, 3], pixels, p=[0.6, 0.3, 0.1])
    slips = [rng.random(pixels) < error for error in errors]
    return truth, np.stack([np.where(s, rng.integers(1, 4, pixels), truth) for s in slips], 1)


def test_readers_vote_where_they_overlap():
    def band(left, right):
        return [shapely.box(left, 0, right, 1)]

    third = {1: band(8, 12), EXCLUDED: band(19, 21), UNSURE: band(14, 16)}
    votes = Votes.of({"a": {1: band(0, 10), 3: band(30, 34)}, "b": {2: band(5, 20)}, "c": third})
    areas = {m: area_of(polygons) for m, polygons in fused(votes, winners(votes)).items()}
    assert areas == {1: 5 + 2, UNSURE: 3 + 2, 2: 7, 3: 4, EXCLUDED: 2}


@pytest.mark.parametrize("seed", range(8))
def test_fused_shapes_equal_a_vote_taken_point_by_point(seed):
    rng = np.random.default_rng(seed)

    def blob():
        return shapely.Point(rng.uniform(0, 100, 2)).buffer(rng.uniform(3, 30))

    layers = {
        name: flatten([Shape(int(rng.choice([-1, 1, 2, 3])), blob()) for _ in range(12)])
        for name in "abcd"
    }
    votes, (x, y) = Votes.of(layers), rng.uniform(-20, 120, (2, 3000))

    def inside(layer, meaning):
        return shapely.contains_xy(shapely.union_all(layer.get(meaning, [])), x, y)

    counts = np.array([sum(inside(own, c) for own in layers.values()) for c in (1, 2, 3)])
    is_tie = (counts == counts.max(axis=0)).sum(axis=0) > 1
    expected = np.where(is_tie, UNSURE, 1 + counts.argmax(axis=0)) * counts.any(axis=0)
    result = fused(votes, winners(votes))
    assert (sum(m * inside(result, m) for m in result) == expected).all()
    polygons = all_polygons([result])
    assert area_of(polygons) == pytest.approx(shapely.union_all(polygons).area)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("errors", [(0.05, 0.4, 0.5), (0.1, 0.2, 0.5, 0.6, 0.7)])
def test_staple_equals_simpleitks_on_complete_labels(seed, errors):
    _, given = generated_readers(np.random.default_rng(seed), errors)
    theirs = SimpleITK.MultiLabelSTAPLEImageFilter()
    theirs.SetTerminationUpdateThreshold(1e-7)
    images = [SimpleITK.GetImageFromArray(np.uint8(own - 1).reshape(60, -1)) for own in given.T]
    expected = SimpleITK.GetArrayFromImage(theirs.Execute(images)).ravel() + 1
    votes = votes_on_pixels(given)
    skills = Skills.of(Tally.of([(votes, 1)]))
    assert (winners(votes, skills) == expected).all()
    assert (winners(votes) != expected).mean() > 0.01
    for reader, confusion in enumerate(skills.confusions):
        own = np.reshape(theirs.GetConfusionMatrix(reader), (4, 3))[:3].T
        assert confusion == pytest.approx(own, abs=0.002)


def test_staple_finds_the_skilled_reader_though_each_leaves_pixels_out():
    rng = np.random.default_rng(0)
    truth, given = generated_readers(rng, (0.03, 0.5, 0.5, 0.6))
    given[rng.random(given.shape) < 0.25] = SILENT
    votes = votes_on_pixels(given)
    found = winners(votes, Skills.of(Tally.of([(votes, 1)])))
    assert (found == truth).mean() > (winners(votes) == truth).mean() + 0.05
    labelled = (given > 0).any(axis=1)
    assert (found[:, None] == given).any(axis=1)[labelled].all()


def test_staple_does_not_choose_between_readers_that_no_third_has_checked():
    _, given = generated_readers(np.random.default_rng(0), (0.1, 0.3, 0.5))
    assert Skills.of(Tally.of([(votes_on_pixels(given[:, :2]), 1)])) is None
    skills = Skills.of(Tally.of([(votes_on_pixels(given), 1)]))
    with_newcomer = votes_on_pixels(np.array([[1, SILENT, SILENT, 2], [1, SILENT, 2, SILENT]]))
    assert winners(with_newcomer, skills).tolist() == [UNSURE, 1]


@pytest.mark.parametrize("seed", range(4))
def test_dice_and_kappa_equal_scikit_learns_where_both_gave_a_class(seed):
    rng = np.random.default_rng(seed)
    _, given = generated_readers(rng, (0.1, 0.3, 0.5), 500)
    given[rng.random(given.shape) < 0.2] = SILENT
    given[rng.random(given.shape) < 0.1] = UNSURE
    slides = [(votes_on_pixels(given[:200]), 1), (votes_on_pixels(given[200:]), 4)]
    found, weights = agreement(Tally.of(slides), CLASSES, "vote", []), np.repeat([1, 4], [200, 300])
    for pair, columns in zip(found.pairs, ([0, 1], [0, 2], [1, 2]), strict=True):
        both = (given[:, columns] > 0).all(axis=1)
        said, by_area = given[both][:, columns].T, {"sample_weight": weights[both]}
        assert pair.mm2 == weights[both].sum()
        assert pair.kappa == pytest.approx(cohen_kappa_score(*said, **by_area))
        assert [*pair.dice.values()] == pytest.approx(f1_score(*said, average=None, **by_area))


def test_fleisss_kappa_on_a_worked_example():
    # Pairs agree in 1, 1, 1/3 and 1/3 of cases. The classes' shares are 1/2 each.
    votes = votes_on_pixels(np.array([[1, 1, 1], [2, 2, 2], [1, 1, 2], [2, 1, 2]]))
    assert agreement(Tally.of([(votes, 1)]), CLASSES, "vote", []).kappa == pytest.approx(1 / 3)
    same = agreement(Tally.of([(votes_on_pixels(np.ones((3, 2), int)), 1)]), CLASSES, "vote", [])
    assert (same.kappa, same.pairs[0].dice["class 1"], same.pairs[0].dice["class 2"]) == (
        None,
        1,
        None,
    )
