"""Tiles and pictures. A page asks for a tile under a new query whenever its pixels may change."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import cv2
import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Response
from fastapi.concurrency import run_in_threadpool

from histoloop.geometry import Box, Bytes, Grid
from histoloop.maps.layers import doubt_layer, map_layer
from histoloop.project.entry import Entry
from histoloop.server.access import Anyone, require
from histoloop.server.accounts import Account, Role
from histoloop.server.bench import Bench, TheBench
from histoloop.slides.overview import read_coarse

router = APIRouter(prefix="/slides/{slide}/{scan}/{layer}")

Layer = Literal["image", "labels", "map", "doubt", "fused", "differences"]
_Index = Annotated[int, Path(ge=0, le=10**9)]
_Start = Annotated[int, Query(ge=0)]
_Length = Annotated[int, Query(ge=1)]


@dataclass(frozen=True)
class _Source:
    bench: Bench
    who: Account
    slide: int
    scan: str
    layer: Layer
    model: str
    reader: str  # For `fused`: only this one's labels.

    async def answer(
        self, place: Callable[[Box], Grid], encode: Callable[[Bytes], Response]
    ) -> Response:
        """`place` is given the whole slide. All that may block is done in one go, on one thread."""

        def make() -> Response:
            entry = self.bench.viewer.entry(self.slide, self.scan)
            return encode(self._pixels(entry, place(entry.slide.box)))

        if self.layer == "image":
            return await self.bench.turns.take(self.slide, make)
        return await run_in_threadpool(make)

    def _pixels(self, entry: Entry, grid: Grid) -> Bytes:
        bench, viewer = self.bench, self.bench.viewer
        match self.layer:
            case "image":
                return read_coarse(entry.slide, grid, bench.workspace.cohort.cache, quick=True).rgb
            case "labels":
                return viewer.label_layer(bench.labels_for(self.who), entry, grid)
            case "fused":
                labels = viewer.labels().of(self.reader) if self.reader else viewer.labels()
                return viewer.label_layer(labels, entry, grid)
            case "differences":
                return viewer.difference_layer(entry, grid)
            case "map" | "doubt":
                draw = map_layer if self.layer == "map" else doubt_layer
                labels, hidden = bench.labels_for(self.who), bench.blind_boxes(self.who, entry)
                return viewer.model_layer(draw, self.model, labels, entry, grid, hidden)


async def _source(
    bench: TheBench,
    who: Anyone,
    slide: int,
    scan: str,
    layer: Layer,
    model: str = "",
    reader: str = "",
) -> _Source:
    if layer in ("fused", "differences"):
        require(who, Role.OWNER, Role.VIEWER)
    return _Source(bench, who, slide, scan, layer, model, reader)


_TheSource = Annotated[_Source, Depends(_source)]


@router.get("/{side}/{level}/{column}/{row}")
async def tile(
    source: _TheSource,
    side: Annotated[int, Path(ge=64, le=1024)],
    level: Annotated[int, Path(ge=-8, le=24)],
    column: _Index,
    row: _Index,
) -> Response:
    """A pixel of the tile is 2 ** level of the slide's."""
    step = 2.0**level
    x, y = column * side * step, row * side * step

    def place(whole: Box) -> Grid:
        if x >= whole.width or y >= whole.height or step > max(whole.width, whole.height):
            raise HTTPException(404)
        rows, columns = (
            min(side, math.ceil(n / step)) for n in (whole.height - y, whole.width - x)
        )
        return Grid(rows, columns, step, step, x, y)

    def encode(pixels: Bytes) -> Response:
        rows, columns = pixels.shape[:2]
        if source.layer != "image" and not np.ptp(pixels.view(np.uint32)):
            pixels = pixels[:1, :1]  # A browser stretches it, and has far less to decode.
        elif (rows, columns) != (side, side):
            pixels = np.pad(pixels, ((0, side - rows), (0, side - columns), (0, 0)), mode="edge")
        return _encoded(pixels, keep=True)

    return await source.answer(place, encode)


@router.get("")
async def picture(
    source: _TheSource,
    x: _Start,
    y: _Start,
    width: _Length,
    height: _Length,
    size: Annotated[int, Query(ge=16, le=2048)],
) -> Response:
    """A box of the slide, `size` pixels along its longer side."""

    def place(whole: Box) -> Grid:
        if x + width > whole.width or y + height > whole.height:
            raise HTTPException(404)
        return Grid.about(Box(x, y, width, height), max(width, height) / size)

    return await source.answer(place, lambda pixels: _encoded(pixels, source.layer == "image"))


def _encoded(pixels: Bytes, keep: bool) -> Response:
    if pixels.shape[2] == 3:
        kind, order, options = "jpeg", cv2.COLOR_RGB2BGR, [cv2.IMWRITE_JPEG_QUALITY, 90]
    else:
        kind, order, options = "png", cv2.COLOR_RGBA2BGRA, []
    _, data = cv2.imencode(f".{kind}", cv2.cvtColor(pixels, order), options)
    cache = "private, max-age=3600, immutable" if keep else "no-store"
    return Response(data.tobytes(), media_type=f"image/{kind}", headers={"Cache-Control": cache})
