"""Pictures of a slide with its map, or its skipped glass, drawn over it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from histoloop.geometry import Box, Bytes, Flags, Grid
from histoloop.labels.classes import UNKNOWN, TissueClass
from histoloop.labels.formats.contents import Segmentation
from histoloop.slides.overview import read_coarse
from histoloop.slides.slide import Slide
from histoloop.slides.tissue import TissueSlide

OVERLAY_ENDING = ".overlay.png"
GLASS_ENDING = ".glass.png"

_LONGEST_SIDE = 1600
_OPACITY = 0.35
_HATCH = (150, 170, 200)
_GLASS = "skipped as glass"
_NOT_MAPPED = (60, 60, 60)
_LINE = 34
_Key = tuple[str, tuple[int, int, int]]


def write_overlay(path: Path, segmentation: Segmentation, tissue: TissueSlide) -> None:
    slide, classes = segmentation.slide, segmentation.classes
    grid = picture_grid(slide.box)
    values, glass = segmentation.values(grid), tissue.skipped_on(grid)
    legend = [(c.name, c.rgb) for c in classes]
    if ((values == UNKNOWN) & ~glass).any():
        legend.append(("unread or excluded", _NOT_MAPPED))
    rgb = _tinted(read_coarse(slide, grid, tissue.cache).rgb, values, classes, glass)
    save_picture(path, slide, grid, rgb, glass, legend, segmentation.provenance)


def scan_in(overlay: Path) -> str | None:
    """The fingerprint of the slide that an overlay shows."""
    with Image.open(overlay) as image:
        return image.info.get("scan")


def write_side_by_side(path: Path, segmentation: Segmentation, box: Box, title: str) -> None:
    """A region as it is, beside the same with its map."""
    slide, classes, grid = segmentation.slide, segmentation.classes, picture_grid(box, 1000)
    plain = slide.read(grid).rgb
    tinted = _tinted(plain, segmentation.values(grid), classes, np.zeros(grid.shape, bool))
    rgb = beside(plain, tinted)
    legend = [(c.name, c.rgb) for c in classes]
    slide = replace(slide, name=f"{slide.name}: {title}")
    save_picture(
        path, slide, grid, rgb, np.zeros(rgb.shape[:2], bool), legend, segmentation.provenance
    )


def write_glass_picture(path: Path, tissue: TissueSlide) -> None:
    slide, grid = tissue.slide, picture_grid(tissue.slide.box)
    rgb = read_coarse(slide, grid, tissue.cache).rgb
    save_picture(path, slide, grid, rgb, tissue.skipped_on(grid), [], {})


def picture_grid(box: Box, most: int = _LONGEST_SIDE) -> Grid:
    """Pixels for a picture whose longer side is between half of `most` and all of it."""
    longest = max(box.width, box.height)
    return Grid.about(box, max(longest / most, min(1, 2 * longest / most)))


def beside(left: Bytes, right: Bytes) -> Bytes:
    """Two pictures as one, on white."""
    start = left.shape[1] + 12
    both = np.full((max(len(left), len(right)), start + right.shape[1], 3), 255, np.uint8)
    both[: len(left), : left.shape[1]], both[: len(right), start:] = left, right
    return both


def palette_of(classes: Sequence[TissueClass]) -> Bytes:
    """(256, 3): the colour of each value."""
    palette = np.full((256, 3), _NOT_MAPPED, np.uint8)
    palette[[c.value for c in classes]] = [c.rgb for c in classes]
    return palette


def _tinted(rgb: Bytes, values: Bytes, classes: Sequence[TissueClass], glass: Flags) -> Bytes:
    border = np.zeros(values.shape, bool)
    for edge, step in ((border, np.diff(values, axis=0)), (border.T, np.diff(values.T, axis=0))):
        edge[1:] |= step != 0
        edge[:-1] |= step != 0
    opacity = np.where(border, 0.9, _OPACITY * ~glass).astype(np.float32)[..., None]
    # Most of the stain's colour is taken out: green over eosin would look grey.
    stained = rgb.astype(np.float32)
    faded = 0.25 * stained + 0.75 * stained.mean(axis=2, keepdims=True)
    return np.asarray(faded * (1 - opacity) + palette_of(classes)[values] * opacity, np.uint8)


def save_picture(
    path: Path,
    slide: Slide,
    grid: Grid,
    rgb: Bytes,
    glass: Flags,
    legend: Sequence[_Key],
    notes: Mapping[str, str],
) -> None:
    """With its legend, and a scale bar for `grid`."""
    height, width = glass.shape
    stripes = np.add.outer(np.arange(height), np.arange(width)) % 12 == 0
    picture = Image.fromarray(
        np.where((glass & stripes)[..., None], np.array(_HATCH, np.uint8), rgb)
    )
    keys = [*legend, *[(_GLASS, _HATCH)] * bool(glass.any())]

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
        draw.rectangle((x, y, x + 20, y + 20), "white" if name == _GLASS else color, "black")
        for offset in (7, 14, 20) * (name == _GLASS):
            draw.line((x, y + offset, x + offset, y), color, 2)
        draw.text((x + 28, y), name, fill="black", font=font)

    um_per_px = grid.step_x * slide.um_per_px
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
