"""How a slide is cut into tiles for the encoder."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from histoloop.geometry import Flags, Grid, Window, square_of
from histoloop.slides.slide import Slide

# Attention costs the square of a tile's cells, and small tiles lack context.
TILE_CELLS = 24
# Cells at a tile's rim see one side only. They are dropped, and tiles overlap to make up for it.
MARGIN_CELLS = 1


class Span(NamedTuple):
    """Where a tile lies along one axis, in cells."""

    start: int  # On the slide.
    core: int  # Where its core starts within it.
    usable: int  # How much of it a quarter's picture may be cut from.


@dataclass(frozen=True)
class Tiling:
    """A tile is `tile_cells` cells wide, and a cell is `cell_pixels` at the working scale."""

    um_per_px: float
    cell_pixels: int
    tile_cells: int
    margin: int
    scales: int  # With 2, a tile is also seen at half the resolution, for context.
    # Tiles at the slide's edge move inwards. Otherwise they are filled with its mirror image, which
    # changes how the encoder sees the real part.
    inward: bool = False

    @classmethod
    def of(cls, um_per_px: float, cell_pixels: int, scales: int) -> Tiling:
        return cls(um_per_px, cell_pixels, TILE_CELLS * scales, MARGIN_CELLS * scales, scales, True)

    @property
    def core(self) -> int:
        """The cells across a tile that are kept."""
        return self.tile_cells - 2 * self.margin

    def cells(self, slide: Slide) -> Grid:
        return Grid.of_cells(slide.box, self.cell_pixels * self.um_per_px / slide.um_per_px)

    def tiles(self, slide: Slide) -> Grid:
        """The tiles' cores."""
        cells = self.cells(slide)
        rows, columns = (-(-size // self.core) for size in cells.shape)
        return Grid(rows, columns, cells.step_x * self.core, cells.step_y * self.core)

    def span(self, tile: int, cells: int) -> Span:
        """Of a row or column of tiles, on a slide that is this many cells long."""
        start, usable = tile * self.core - self.margin, self.tile_cells
        if self.inward:
            start, usable = max(0, min(start, cells - self.tile_cells)), min(usable, cells)
        return Span(start, tile * self.core - start, usable)

    def pixels(self, slide: Slide, cells: Window) -> Grid:
        """The working pixels of some cells."""
        step = self.um_per_px / slide.um_per_px
        rows, columns = (
            slice(s.start * self.cell_pixels, s.stop * self.cell_pixels) for s in cells
        )
        return Grid(1, 1, step, step)[rows, columns]

    def core_of(self, cells: Flags, row: int, column: int) -> Flags:
        """One tile's part (core, core) of a slide's flags: false past the slide's edge."""
        return square_of(cells, row * self.core, column * self.core, self.core)

    def tiles_with(self, cells: Flags) -> Flags:
        """For each tile, whether any of its cells is flagged."""
        rows = np.logical_or.reduceat(cells, np.arange(0, cells.shape[0], self.core), axis=0)
        tiles: Flags = np.logical_or.reduceat(rows, np.arange(0, cells.shape[1], self.core), axis=1)
        return tiles
