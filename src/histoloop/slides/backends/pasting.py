"""Putting a box together from tiles, for formats whose tiles are decoded here."""

from collections.abc import Iterator
from itertools import product

from histoloop.geometry import Box, Bytes


def tiles_under(box: Box, width: int, height: int) -> Iterator[tuple[int, int]]:
    """The (column, row) of each tile of this size that the box touches."""
    columns = range(box.x // width, (box.right - 1) // width + 1)
    return product(columns, range(box.y // height, (box.bottom - 1) // height + 1))


def paste(tile: Bytes, x: int, y: int, canvas: Bytes, box: Box) -> None:
    """Copy a tile whose corner is at (x, y) to a canvas that shows `box`."""
    top, bottom = max(y, box.y), min(y + tile.shape[0], box.bottom)
    left, right = max(x, box.x), min(x + tile.shape[1], box.right)
    if top < bottom and left < right:
        part = tile[top - y : bottom - y, left - x : right - x]
        canvas[top - box.y : bottom - box.y, left - box.x : right - box.x] = part
