"""The squares that an audit is drawn from, in the random order in which it takes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from histoloop.files import key_of
from histoloop.geometry import Box, Doubles, Grid, Integers
from histoloop.progress import progress
from histoloop.project.entry import Entry
from histoloop.project.workspace import Workspace
from histoloop.slides.glass import cached_glass

_POINTS = 8  # Looked at each way, to tell whether a square is all glass.


@dataclass(frozen=True)
class _Tiling:
    entry: Entry
    grid: Grid
    with_tissue: Integers  # Flat indices into the grid.

    def box(self, index: int) -> Box:
        row, column = divmod(index, self.grid.columns)
        return Box.between(*map(round, self.grid[row : row + 1, column : column + 1].corners))

    def lots(self, seed: int) -> Doubles:
        key = key_of(seed, self.entry.name, self.entry.slide.scan.fingerprint)
        return np.random.default_rng(list(key.encode())).random(self.grid.shape).ravel()


class Squares:
    """Each slide cut into equal squares of about `side_um`, less those that are all skipped glass.

    Every square is as likely as any other, so a slide's say follows its area of tissue.
    """

    def __init__(self, workspace: Workspace, entries: Sequence[Entry], side_um: float) -> None:
        self._tilings = []
        with progress("Finding the tissue", len(entries)) as advance:
            for entry in entries:
                self._tilings.append(_tiling(workspace, entry, side_um))
                advance(1)

    def shuffled(self, seed: int) -> Iterator[tuple[Entry, Box]]:
        """Each square has a lot of its own, so adding a slide leaves the others' order alone."""
        lots = np.concatenate([t.lots(seed)[t.with_tissue] for t in self._tilings])
        indices = np.concatenate([t.with_tissue for t in self._tilings])
        owners = np.repeat(range(len(self._tilings)), [len(t.with_tissue) for t in self._tilings])
        for at in np.argsort(lots):
            tiling = self._tilings[owners[at]]
            yield tiling.entry, tiling.box(int(indices[at]))


def _tiling(workspace: Workspace, entry: Entry, side_um: float) -> _Tiling:
    slide = entry.slide
    grid = Grid.about(slide.box, max(1, side_um / slide.um_per_px))
    bare = np.zeros(grid.shape, bool)
    if workspace.settings.skip_glass:
        points = Grid.fitting(slide.box, grid.rows * _POINTS, grid.columns * _POINTS)
        glass = cached_glass(slide, workspace.cohort.cache).on(points)
        bare = np.asarray(glass.reshape(grid.rows, _POINTS, grid.columns, _POINTS).all(axis=(1, 3)))
    return _Tiling(entry, grid, np.flatnonzero(~bare))
