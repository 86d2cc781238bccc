import pickle
from itertools import combinations

import numpy as np
import pytest
import shapely
from making import random_polygon

from histoloop import Grid
from histoloop.labels import patches
from histoloop.labels.classes import ERASED
from histoloop.labels.coverage import Outline
from histoloop.labels.raster import Painting
from histoloop.labels.shapes import Shape, all_polygons, area_of, flatten, polygons_of
from histoloop.labels.tracing import trace


class Array:
    def __init__(self, values, step=1.0):
        self._values, self.grid = values, Grid(*values.shape, step, step)

    def values(self, grid):
        return self._values[self.grid.nearest(grid)]


def blotches(rng, side):
    values = rng.choice(np.array([0, 1, 2, 255], np.uint8), (side // 3, side // 3))
    values = values.repeat(3, axis=0).repeat(3, axis=1)
    return np.where(
        rng.random(values.shape) < 0.1, rng.integers(0, 3, values.shape, np.uint8), values
    )


@pytest.mark.parametrize("seed", range(20))
def test_shares_are_the_exact_areas_in_each_cell(seed):
    rng = np.random.default_rng(seed)
    area = random_polygon(rng, 100)
    grid = Grid(9, 13, *rng.uniform(4, 12, 2), *rng.uniform(-10, 30, 2))
    cells = [
        [shapely.box(*grid[r : r + 1, c : c + 1].corners) for c in range(13)] for r in range(9)
    ]
    expected = shapely.area(shapely.intersection(cells, area)) / (grid.step_x * grid.step_y)
    assert Outline(polygons_of([area])[0]).shares(grid) == pytest.approx(expected, abs=1e-5)


def test_shares_stay_exact_in_patches_that_are_kept_from_list_to_list(monkeypatch):
    monkeypatch.setattr(patches, "_MOST_POINTS", 30)
    rng, grid = np.random.default_rng(0), Grid(9, 13, 7.5, 9.5, 4, 6)
    cells = shapely.box(*np.array([grid[cell].corners for cell in grid.blocks(1, 1)]).T)
    polygons = all_polygons([flatten([Shape(1, random_polygon(rng, 100)) for _ in range(12)])])
    lists = [patches.Polygons(polygons[gone:]) for gone in (0, 1, 2, 0)]
    assert set() < set(lists[0].patches) & set(lists[1].patches) < set(lists[0].patches)
    for each in [*lists, pickle.loads(pickle.dumps(lists[1]))]:
        areas = shapely.area(shapely.intersection(cells[:, None], each.array)).sum(axis=1)
        shares, (covered, own) = Outline(each).shares(grid).ravel(), Outline(each).covered(grid)
        assert shares == pytest.approx(areas / (grid.step_x * grid.step_y), abs=1e-5)
        assert covered.tolist() == np.flatnonzero(shares).tolist()
        assert own.tolist() == shares[covered].tolist()


def test_a_stroke_thinner_than_a_cell_keeps_its_share():
    shares = Outline([shapely.box(0, 10, 560, 11)]).shares(Grid(2, 10, 56, 56))
    assert shares[0] == pytest.approx(1 / 56)
    assert not shares[1].any()


@pytest.mark.parametrize("seed", range(20))
def test_tracing_then_painting_gives_the_mask_back(seed, monkeypatch):
    monkeypatch.setattr(Grid.strips, "__defaults__", (200,))  # Many strips.
    mask = Array(blotches(np.random.default_rng(seed), 36), step=2.5)
    layer = trace(mask, mask.grid)
    assert shapely.is_valid(all_polygons([layer])).all()
    painted = Painting(layer, {v: v for v in layer}, mask.grid)
    assert (painted.values(mask.grid) == mask.values(mask.grid)).all()


@pytest.mark.parametrize("seed", range(20))
def test_traced_pieces_are_those_that_shapely_finds_among_the_pixels(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice(np.uint8([0, 1, 2]), (24, 24), p=rng.dirichlet([4, 2, 1]))
    mask = Array(values)
    for value, found in trace(mask, mask.grid).items():
        y, x = np.nonzero(values == value)
        pieces = shapely.get_parts(shapely.union_all(shapely.box(x, y, x + 1, y + 1)))
        assert shapely.is_valid(found).all()
        assert len(found) == len(pieces)
        assert shapely.equals(pieces[:, None], found).any(axis=1).all()


@pytest.mark.parametrize("seed", range(10))
def test_simplified_outlines_have_no_gap_or_overlap(seed):
    mask = Array(blotches(np.random.default_rng(seed), 36) % 3)
    exact, simple = (all_polygons([trace(mask, mask.grid, tolerance)]) for tolerance in (0, 1))
    assert shapely.get_num_coordinates(simple).sum() < shapely.get_num_coordinates(exact).sum()
    assert shapely.is_valid(simple).all()
    assert area_of(simple) == pytest.approx(36 * 36)
    assert shapely.union_all(simple).area == pytest.approx(36 * 36)


@pytest.mark.parametrize("seed", range(20))
def test_the_last_shape_over_a_point_decides_it(seed):
    rng = np.random.default_rng(seed)
    shapes = [Shape(int(rng.choice([1, 2, ERASED])), random_polygon(rng, 100)) for _ in range(5)]
    x, y = rng.uniform(0, 100, (2, 300))
    expected, found = np.full((2, 300), ERASED)
    for meaning, geometry in shapes:
        expected[shapely.contains_xy(geometry, x, y)] = meaning
    layer = flatten(shapes)
    for meaning, polygons in layer.items():
        found[shapely.contains_xy(shapely.union_all(polygons), x, y)] = meaning
    assert (found == expected).all()
    assert all(a.intersection(b).area < 1e-6 for a, b in combinations(all_polygons([layer]), 2))


def test_a_ring_that_crosses_itself_keeps_both_loops():
    bow = shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])
    assert area_of(flatten([Shape(1, bow)])[1]) == 50
