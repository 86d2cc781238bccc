"""Tiles and pictures. A page asks for a tile under a new query whenever its pixels may change."""

import math
from typing import Annotated, Literal

import cv2
import numpy as np
from fastapi import APIRouter, HTTPException, Path, Query, Response

from histoloop.geometry import Box, Bytes, Grid
from histoloop.project.entry import Entry
from histoloop.server.bench import Bench, TheBench

router = APIRouter(prefix="/slides/{slide}/{scan}/{layer}")

Layer = Literal["image", "labels", "map", "doubt"]
_Index = Annotated[int, Path(ge=0, le=10**9)]
_Start = Annotated[int, Query(ge=0)]
_Length = Annotated[int, Query(ge=1)]


@router.get("/{side}/{level}/{column}/{row}")
def tile(
    bench: TheBench,
    slide: int,
    scan: str,
    layer: Layer,
    side: Annotated[int, Path(ge=64, le=1024)],
    level: Annotated[int, Path(ge=-8, le=24)],
    column: _Index,
    row: _Index,
    model: str = "",
) -> Response:
    """A pixel of the tile is 2 ** level of the slide's."""
    entry, step = bench.viewer.entry(slide, scan), 2.0**level
    whole, x, y = entry.slide.box, column * side * step, row * side * step
    if x >= whole.width or y >= whole.height or step > max(whole.width, whole.height):
        raise HTTPException(404)
    rows, columns = (min(side, math.ceil(n / step)) for n in (whole.height - y, whole.width - x))
    pixels = _pixels(bench, entry, layer, model, Grid(rows, columns, step, step, x, y))
    if layer != "image" and not np.ptp(pixels.view(np.uint32)):
        pixels = pixels[:1, :1]  # A browser stretches it, and has far less to decode.
    elif (rows, columns) != (side, side):
        pixels = np.pad(pixels, ((0, side - rows), (0, side - columns), (0, 0)), mode="edge")
    return _encoded(pixels, keep=True)


@router.get("")
def picture(
    bench: TheBench,
    slide: int,
    scan: str,
    layer: Layer,
    x: _Start,
    y: _Start,
    width: _Length,
    height: _Length,
    size: Annotated[int, Query(ge=16, le=2048)],
    model: str = "",
) -> Response:
    """A box of the slide, `size` pixels along its longer side."""
    entry, box = bench.viewer.entry(slide, scan), Box(x, y, width, height)
    if box.right > entry.slide.box.width or box.bottom > entry.slide.box.height:
        raise HTTPException(404)
    return _encoded(
        _pixels(bench, entry, layer, model, Grid.about(box, max(width, height) / size)),
        keep=layer == "image",
    )


def _pixels(bench: Bench, entry: Entry, layer: Layer, model: str, grid: Grid) -> Bytes:
    match layer:
        case "image":
            return bench.viewer.image(entry, grid)
        case "labels":
            return bench.viewer.label_layer(entry, grid)
        case "map":
            return bench.viewer.map_layer(model, entry, grid)
        case "doubt":
            return bench.viewer.doubt_layer(model, entry, grid)


def _encoded(pixels: Bytes, keep: bool) -> Response:
    if pixels.shape[2] == 3:
        kind, order, options = "jpeg", cv2.COLOR_RGB2BGR, [cv2.IMWRITE_JPEG_QUALITY, 90]
    else:
        kind, order, options = "png", cv2.COLOR_RGBA2BGRA, []
    _, data = cv2.imencode(f".{kind}", cv2.cvtColor(pixels, order), options)
    cache = "private, max-age=3600, immutable" if keep else "no-store"
    return Response(data.tobytes(), media_type=f"image/{kind}", headers={"Cache-Control": cache})
