from collections import Counter
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
import shapely

from histoloop import Box, Grid
from histoloop.geometry import Probabilities
from histoloop.strategies import STRATEGIES
from histoloop.strategies.information import Information
from histoloop.strategies.view import CohortView, Graded, ModelView, Pool, SlideView

GRID, WHOLE = Grid(20, 20, 10, 10), Box(0, 0, 200, 200)


def pool_of(summaries, slides=None, corners=None):
    """Every point of a region is like the whole."""
    n, summaries = len(summaries), np.float32(summaries)
    slides, corners = (
        (np.zeros(n, int), np.tile([0, 0, 50, 50], (n, 1))) if slides is None else (slides, corners)
    )
    return Pool(slides, corners, summaries, summaries[:, None].repeat(9, 1), np.zeros(n, "f4"))


NONE = pool_of(np.zeros((0, 4)))


def overlap(one, other):
    return shapely.box(*one.corners).intersection(shapely.box(*other.corners)).area > 0


def cohort(rng, fields=None, slides=3):
    """Candidates are of four kinds, by their x. The last kind is a seventh of them."""
    places = np.array(list(product(range(slides), range(0, 151, 25), range(0, 151, 25))))
    summaries = np.eye(4)[places[:, 1] // 50] + rng.normal(0, 0.02, (len(places), 4))
    pool = pool_of(summaries, places[:, 0], np.c_[places[:, 1:], places[:, 1:] + 50])

    def probabilities(slide, box):
        return Probabilities(GRID[GRID.window(box)], fields[slide][GRID.window(box)])

    model = ModelView(["a", "b", "c"], True, lambda slide: GRID, probabilities, block=8)
    graded = [
        Graded(slide, pool.box(index), [{c: rng.uniform(0, 5) for c in range(n)} for n in (2, 3)])
        for index, slide in enumerate(pool.slides)
    ]
    views = [SlideView(WHOLE, (50, 50), [])] * slides
    return CohortView(views, pool, NONE, NONE, None if fields is None else model, graded)


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize("has_model", [False, True])
def test_picks_never_overlap_even_when_the_tissue_runs_out(name, has_model):
    rng = np.random.default_rng(0)
    view = cohort(rng, rng.dirichlet([1] * 3, (3, 20, 20)) if has_model else None)
    picks = STRATEGIES[name](view, 500, rng)
    assert 12 <= len(picks) <= 48
    assert not any(a.slide == b.slide and overlap(a.box, b.box) for a, b in combinations(picks, 2))


@pytest.mark.parametrize("seed", range(5))
def test_least_confidence_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    fields, earlier = rng.dirichlet([1] * 3, (3, 20, 20)), Box(33, 47, 50, 50)
    view = cohort(rng, fields)
    view = replace(view, slides=[SlideView(WHOLE, (50, 50), [earlier]), *view.slides[1:]])
    places = sorted(
        (fields[s, r : r + 5, c : c + 5].max(axis=2).mean(), s, Box(c * 10, r * 10, 50, 50))
        for s, r, c in product(range(3), range(16), range(16))
    )
    expected = [(0, earlier)]
    for _, slide, box in places:
        if not any(slide == s and overlap(box, other) for s, other in expected):
            expected.append((slide, box))
    picks = STRATEGIES["least-confidence"](view, 10, rng)
    assert [(pick.slide, pick.box) for pick in picks] == expected[1:11]


@pytest.mark.parametrize("seed", range(5))
def test_graded_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    view = cohort(rng, rng.dirichlet([1] * 3, (3, 20, 20)))

    def mean(candidate):  # Only the second reader saw the third class.
        one, two = candidate.grades
        return ((one[0] + two[0]) / 2 + (one[1] + two[1]) / 2 + two[2]) / 3

    expected = []
    for slide, box, _ in sorted(view.graded, key=mean):
        if not any(slide == s and overlap(box, other) for s, other in expected):
            expected.append((slide, box))
    assert [(p.slide, p.box) for p in STRATEGIES["graded"](view, 4, rng)] == expected[:4]


def test_least_confidence_keeps_to_a_pool_that_the_user_chose():
    rng = np.random.default_rng(0)
    fields = rng.dirichlet([1] * 3, (3, 20, 20))
    view = replace(cohort(rng, fields), pool_only=True)
    places = [(slide, view.pool.box(index)) for index, slide in enumerate(view.pool.slides)]
    least = min(places, key=lambda p: fields[p[0]][GRID.window(p[1])].max(axis=2).mean())
    picks = STRATEGIES["least-confidence"](view, 6, rng)
    assert picks[0][:2] == least
    assert all(pick[:2] in places for pick in picks)


def test_random_spreads_over_slides():
    rng = np.random.default_rng(0)
    picks = STRATEGIES["random"](cohort(rng, slides=5), 10, rng)
    assert Counter(pick.slide for pick in picks) == dict.fromkeys(range(5), 2)


def test_coverage_starts_with_one_region_of_each_kind():
    rng = np.random.default_rng(0)
    assert {pick.box.x // 50 for pick in STRATEGIES["coverage"](cohort(rng), 4, rng)} == {
        0,
        1,
        2,
        3,
    }


@pytest.mark.parametrize("field", ["covered", "skipped"])
def test_coverage_avoids_what_was_labelled_or_turned_down(field):
    rng = np.random.default_rng(0)
    view = replace(cohort(rng), **{field: pool_of(np.eye(4)[:2])})
    assert {pick.box.x // 50 for pick in STRATEGIES["coverage"](view, 2, rng)} == {2, 3}


def test_coverage_goes_where_the_model_is_unsure_and_says_why():
    rng = np.random.default_rng(0)
    fields = np.tile([0.98, 0.01, 0.01], (3, 20, 20, 1))
    fields[:, 12:] = [0.02, 0.48, 0.5]
    picks = STRATEGIES["coverage"](cohort(rng, fields), 4, rng)
    assert all(pick.box.y >= 125 for pick in picks)
    assert {pick.reason for pick in picks} == {"unsure between b and c"}


@pytest.mark.parametrize("has_model", [False, True])
def test_coverage_gives_a_small_site_its_turn(has_model):
    rng = np.random.default_rng(0)
    fields = rng.dirichlet([1] * 3, (10, 20, 20))
    fields[9] = [0.7, 0.2, 0.1]  # The model is surer of the small site than of the rest.
    view = cohort(rng, fields if has_model else None, slides=10)
    sites = [replace(slide, site="ab"[n == 9]) for n, slide in enumerate(view.slides)]
    picks = STRATEGIES["coverage"](replace(view, slides=sites), 16, rng)
    assert 3 <= sum(pick.slide == 9 for pick in picks) <= 5  # It is due a quarter.


def test_information_is_the_fall_in_a_linear_models_variance():
    rng = np.random.default_rng(0)
    candidates, labelled = (rng.normal(size=(n, 9, 5)).astype(np.float32) for n in (6, 2))
    noise = np.linalg.inv(0.1 * np.eye(9) + 0.03)

    def variance(regions):
        rows = [np.c_[region, np.ones(9)] for region in regions]
        posterior = np.linalg.inv(np.eye(6) + sum(x.T @ noise @ x for x in rows))
        tissue = np.c_[candidates.reshape(-1, 5), np.ones(54)]
        return np.trace(tissue @ posterior @ tissue.T)

    information = Information(candidates, labelled, np.ones(6, np.float32), None)
    information.add(0)
    known = [*labelled, candidates[0]]
    expected = [variance(known) - variance([*known, region]) for region in candidates]
    assert information.gains() == pytest.approx(expected, rel=1e-3)
