"""Boxes and grids. Every coordinate is in level-0 pixels, from the slide's top left corner."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Bytes = NDArray[np.uint8]
type Flags = NDArray[np.bool_]
type Floats = NDArray[np.float32]
type Doubles = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Window = tuple[slice, slice]
type _Whole = int | np.int64

# Keeps a rounding error from adding a row or column that holds nothing.
_SLACK = 1e-6


@dataclass(frozen=True)
class Box:
    """A rectangle of whole pixels."""

    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def corners(self) -> tuple[int, int, int, int]:
        return self.x, self.y, self.right, self.bottom

    def overlaps(self, other: Box) -> bool:
        return bool(overlapping(np.array([self.corners]), other)[0])

    @classmethod
    def between(cls, left: _Whole, top: _Whole, right: _Whole, bottom: _Whole) -> Box:
        return cls(int(left), int(top), int(right - left), int(bottom - top))

    @classmethod
    def around(cls, grid: Grid) -> Box:
        left, top, right, bottom = grid.corners
        return cls.between(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))


@dataclass(frozen=True)
class Grid:
    """Rows and columns of equal cells laid on a slide: an image's pixels, or features' cells."""

    rows: int
    columns: int
    step_x: float
    step_y: float
    x: float = 0.0
    y: float = 0.0

    @classmethod
    def of_cells(cls, box: Box, step: float) -> Grid:
        """Square cells from the box's corner. The last row and column may overhang it."""
        rows, columns = (max(1, math.ceil(n / step - _SLACK)) for n in (box.height, box.width))
        return cls(rows, columns, step, step, box.x, box.y)

    @classmethod
    def fitting(cls, box: Box, rows: int, columns: int) -> Grid:
        """The given number of cells, stretched to cover the box exactly."""
        return cls(rows, columns, box.width / columns, box.height / rows, box.x, box.y)

    @classmethod
    def about(cls, box: Box, step: float) -> Grid:
        """Cells of about `step` pixels that cover the box exactly."""
        return cls.fitting(box, max(1, round(box.height / step)), max(1, round(box.width / step)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def corners(self) -> tuple[float, float, float, float]:
        right, bottom = self.x + self.columns * self.step_x, self.y + self.rows * self.step_y
        return self.x, self.y, right, bottom

    def __getitem__(self, window: Window) -> Grid:
        """Some of the cells. Unlike an array's, the slices may reach past any edge."""
        rows, columns = window
        return Grid(
            rows.stop - rows.start,
            columns.stop - columns.start,
            self.step_x,
            self.step_y,
            self.x + columns.start * self.step_x,
            self.y + rows.start * self.step_y,
        )

    def window(self, area: Box | Grid, margin: int = 0) -> Window:
        """The cells that `area` touches and `margin` more all round, within the grid.

        An area outside the grid gets the nearest cells, so the window is never empty.
        """
        left, top, right, bottom = area.corners
        return (
            _span((top - self.y) / self.step_y, (bottom - self.y) / self.step_y, margin, self.rows),
            _span(
                (left - self.x) / self.step_x, (right - self.x) / self.step_x, margin, self.columns
            ),
        )

    def blocks(self, rows: int, columns: int) -> Iterator[Window]:
        """Windows of at most this size that tile the grid, row by row."""
        for top in range(0, self.rows, rows):
            for left in range(0, self.columns, columns):
                yield (
                    slice(top, min(top + rows, self.rows)),
                    slice(left, min(left + columns, self.columns)),
                )

    def strips(self, cells: int = 2**22) -> Iterator[Window]:
        """Full-width windows of about `cells` cells each, from the top."""
        return self.blocks(max(1, cells // self.columns), self.columns)

    def nearest(self, other: Grid) -> tuple[Integers, Integers]:
        """An index into this grid's arrays that takes the cell under each centre of `other`."""
        ys = (other.y + (np.arange(other.rows) + 0.5) * other.step_y - self.y) / self.step_y
        xs = (other.x + (np.arange(other.columns) + 0.5) * other.step_x - self.x) / self.step_x
        rows = np.clip(ys, 0, self.rows - 1).astype(np.int64)
        return rows[:, None], np.clip(xs, 0, self.columns - 1).astype(np.int64)


class Probabilities(NamedTuple):
    """A model's view of part of a slide. A cell that it did not look at is zero in every class."""

    grid: Grid
    values: Floats  # (rows, columns, classes)


def doubt_of(probabilities: Floats) -> Floats:
    """How close each cell's two likeliest classes are: 0 if certain or unseen, 1 for a tie."""
    ranked = np.sort(probabilities, axis=-1)
    best, second = ranked[..., -1], ranked[..., -2]
    return np.where(second > 0, 1 - best + second, 0).astype(np.float32)


def squared_distances(these: Floats, those: Floats) -> Floats:
    """Between each row of one array and each of another. Rounding may leave one just below 0."""
    # The lengths ride along in the one product, which saves two passes over the result.
    left, right = (np.ones((len(each), these.shape[1] + 2), np.float32) for each in (these, those))
    left[:, :-2], left[:, -2] = these, np.einsum("ij,ij->i", these, these)
    right[:, :-2], right[:, -1] = -2 * those, np.einsum("ij,ij->i", those, those)
    distances: Floats = left @ right.T
    return distances


def overlapping(corners: Integers | Doubles, area: Box | Grid) -> Flags:
    """Which of these boxes, rows of (left, top, right, bottom), overlap the area."""
    (left, top, right, bottom), (x, y, end_x, end_y) = corners.T, area.corners
    found: Flags = (left < end_x) & (x < right) & (top < end_y) & (y < bottom)
    return found


def within(inner: Window, outer: Window) -> Window:
    """Where `inner` lies in an array that holds `outer`."""
    (rows, columns), top, left = inner, outer[0].start, outer[1].start
    return slice(rows.start - top, rows.stop - top), slice(
        columns.start - left, columns.stop - left
    )


def square_of(array: NDArray[Any], top: int, left: int, side: int) -> NDArray[Any]:
    """Part of an array's first two axes, with zeros past its ends."""
    part = array[top : top + side, left : left + side]
    if part.shape[:2] == (side, side):
        return part
    return np.pad(part, [(0, (side - size) * (axis < 2)) for axis, size in enumerate(part.shape)])


def mirrored(start: int, stop: int, size: int) -> Integers:
    """The indices from `start` to `stop`, folded back at the edges of an axis of this size."""
    folded = np.arange(start, stop, dtype=np.int64) % (2 * size)
    return np.minimum(folded, 2 * size - 1 - folded)


def _span(start: float, stop: float, margin: int, size: int) -> slice:
    first = min(max(math.floor(start + _SLACK) - margin, 0), size - 1)
    return slice(first, max(min(math.ceil(stop - _SLACK) + margin, size), first + 1))
