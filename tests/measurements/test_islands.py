from collections import Counter

import numpy as np
import pytest
import shapely
from scipy import ndimage
from scipy.spatial.distance import cdist

from histoloop import Grid
from histoloop.measurements.distances import distances_to
from histoloop.measurements.islands import IslandFinder


def islands_by_brute_force(values, value, step_x, step_y):
    """By area and centroid: each island's squares as one shape, and its outline by neighbour."""
    numbered, count = ndimage.label(values == value)
    rimmed, found = np.pad(values, 1, constant_values=255), {}
    sides = ((0, 1, step_y), (0, -1, step_y), (1, 0, step_x), (-1, 0, step_x))
    for number in range(1, count + 1):
        y, x = np.nonzero(numbered == number)
        shape = shapely.union_all(
            shapely.box(x * step_x, y * step_y, (x + 1) * step_x, (y + 1) * step_y)
        )
        outline = Counter()
        for down, across, length in sides:
            for other in rimmed[y + 1 + down, x + 1 + across].tolist():
                outline[other] += length
        del outline[value]
        found[key(shape.area, shape.centroid.x, shape.centroid.y)] = shape, outline
    return found


def key(*numbers):
    return tuple(round(number + 1e-8, 5) for number in numbers)


@pytest.mark.parametrize("seed", range(25))
def test_islands_found_in_strips_are_those_of_the_whole_map(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 36, 2)
    fields = ndimage.gaussian_filter(rng.random((4, *shape)), (0, *[rng.uniform(0, 2)] * 2))
    values = np.array([0, 7, 254, 255], np.uint8)[fields.argmax(axis=0)]
    finder, height = IslandFinder(Grid(*values.shape, 2, 3), [7, 254]), rng.integers(1, 9)
    for top in range(0, len(values), height):
        finder.add(values[top : top + height])
    areas, chosen = finder.finish()
    assert set(areas) == set(values.ravel().tolist()) - {255}
    assert set(chosen) == set(areas) - {0}
    for value in areas:
        expected = islands_by_brute_force(values, value, 2, 3)
        assert list(areas[value]) == sorted((k[0] for k in expected), reverse=True)
        found = [(i, *expected[key(i.area, i.x, i.y)]) for i in chosen.get(value, [])]
        assert [island.area for island, _, _ in found] == list(areas[value]) * bool(value)
        for island, outline, met in found:
            assert island.distance == pytest.approx(outline.distance(found[0][1]))
            assert island.borders == pytest.approx({v: n / met.total() for v, n in met.items()})


def test_a_speck_is_an_island_only_if_it_was_labelled():
    values = np.zeros((6, 9), np.uint8)
    values[:2, :2] = values[0, 4] = values[4, 7] = values[5, 0] = 1
    finder = IslandFinder(Grid(6, 9, 1, 1), [1])
    finder.add(values[:3])
    finder.add(values[3:], np.array([[1, 7]]))
    assert [(i.area, i.x, i.y) for i in finder.finish(speck=4)[1][1]] == [(4, 1, 1), (1, 7.5, 4.5)]


def test_distances_are_exact_where_many_points_share_a_square():
    rng = np.random.default_rng(0)
    owners = rng.integers(0, 50, 4000)
    points = rng.uniform(0, 50_000, (50, 2))[owners] + rng.uniform(0, 150, (4000, 2))
    target = rng.uniform(20_000, 30_000, (100, 2))
    expected = [cdist(points[owners == owner], target).min() for owner in range(50)]
    parts = zip(np.array_split(points, 3), np.array_split(owners, 3), strict=True)
    assert distances_to(target, parts, 50, points.max()) == pytest.approx(expected)
