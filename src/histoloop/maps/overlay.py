"""Pictures of a slide with its map, or its skipped glass, drawn over it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from histoloop.geometry import Bytes, Flags, Grid
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.formats.contents import Segmentation
from histoloop.slides.slide import Slide

OVERLAY_ENDING = ".overlay.png"
GLASS_ENDING = ".glass.png"

_LONGEST_SIDE = 1600
_OPACITY = 0.35
_HATCH = (150, 170, 200)
_NOT_MAPPED = (60, 60, 60)
_LINE = 34
_Key = tuple[str, tuple[int, int, int]]


def write_overlay(path: Path, segmentation: Segmentation, cells: Grid, skipped: Flags) -> None:
    slide = segmentation.slide
    grid = _picture_grid(slide)
    values, glass = segmentation.values(grid), skipped[cells.nearest(grid)]
    legend = [(c.name, c.rgb) for c in segmentation.classes]
    palette = np.full((256, 3), _NOT_MAPPED, np.float32)
    palette[[c.value for c in segmentation.classes]] = [rgb for _, rgb in legend]
    border = np.zeros(grid.shape, bool)
    for edge, step in ((border, np.diff(values, axis=0)), (border.T, np.diff(values.T, axis=0))):
        edge[1:] |= step != 0
        edge[:-1] |= step != 0
    opacity = np.where(border, 0.9, _OPACITY * ~glass).astype(np.float32)[..., None]
    # Most of the stain's colour is taken out: green over eosin would look grey.
    stained = slide.read(grid).rgb.astype(np.float32)
    faded = 0.25 * stained + 0.75 * stained.mean(axis=2, keepdims=True)
    rgb = faded * (1 - opacity) + palette[values] * opacity
    if ((values == UNKNOWN) & ~glass).any():
        legend.append(("not mapped", _NOT_MAPPED))
    _save(path, slide, rgb.astype(np.uint8), glass, legend, segmentation.provenance)


def write_glass_picture(path: Path, slide: Slide, cells: Grid, skipped: Flags) -> None:
    grid = _picture_grid(slide)
    _save(path, slide, slide.read(grid).rgb, skipped[cells.nearest(grid)], [], {})


def _picture_grid(slide: Slide) -> Grid:
    longest = max(slide.box.width, slide.box.height)
    return Grid.about(slide.box, max(longest / _LONGEST_SIDE, min(1, longest / 800)))


def _save(
    path: Path,
    slide: Slide,
    rgb: Bytes,
    glass: Flags,
    legend: Sequence[_Key],
    notes: Mapping[str, str],
) -> None:
    height, width = glass.shape
    stripes = np.add.outer(np.arange(height), np.arange(width)) % 12 == 0
    picture = Image.fromarray(
        np.where((glass & stripes)[..., None], np.array(_HATCH, np.uint8), rgb)
    )
    keys = [*legend, *[("skipped as glass (striped)", _HATCH)] * bool(glass.any())]

    font, canvas_width = _font(), max(width, 480)
    places, x, y = [], 12.0, height + _LINE + 6
    for name, _ in keys:
        length = 52 + font.getlength(name)
        if x > 12 and x + length > canvas_width:
            x, y = 12, y + _LINE
        places.append((x, y))
        x += length
    canvas = Image.new("RGB", (canvas_width, y + _LINE), "white")
    canvas.paste(picture)
    draw = ImageDraw.Draw(canvas)
    for (x, y), (name, color) in zip(places, keys, strict=True):
        draw.rectangle((x, y, x + 20, y + 20), fill=color, outline="black")
        draw.text((x + 28, y), name, fill="black", font=font)

    um_per_px = slide.box.width * slide.um_per_px / width
    bar_um = 10 ** np.floor(np.log10(um_per_px * canvas_width / 4))
    bar_end = 12 + bar_um / um_per_px
    draw.rectangle((12, height + 16, bar_end, height + 21), fill="black")
    length_text = f"{bar_um / 1000:g} mm" if bar_um >= 1000 else f"{bar_um:g} µm"
    draw.text((bar_end + 8, height + 8), f"{length_text}     {slide.name}", fill="black", font=font)

    info = PngImagePlugin.PngInfo()
    for keyword, text in notes.items():
        info.add_itxt(keyword, text)
    canvas.save(path, "PNG", pnginfo=info, compress_level=2)


def _font() -> ImageFont.FreeTypeFont:
    import matplotlib  # Pillow's own font lacks µ and most accents.

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 18)
