"""A picture by which to judge the DAB threshold: the whole slide, and fields at full detail."""

import warnings
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from histoloop.geometry import Bytes, Flags, Floats, Grid
from histoloop.labels.classes import UNKNOWN
from histoloop.maps.overlay import OVERLAY_ENDING, palette_of, picture_grid
from histoloop.measurements.dab import Dab, has_color
from histoloop.measurements.dab_load import Load, tissue_under
from histoloop.measurements.subject import Subject

DAB_ENDING = ".dab" + OVERLAY_ENDING

_FIELDS, _FIELDS_TRIED, _FIELD_PIXELS = 6, 24, 256
_MARK = (255, 0, 0)
_DPI, _GAP, _CAPTION = 100, 8, 34


class _Field(NamedTuple):
    grid: Grid
    rgb: Bytes
    positive: Flags
    measured: Flags

    @property
    def fraction(self) -> float:
        return float(self.positive.sum() / self.measured.sum())


def write_dab_picture(path: Path, subject: Subject, dab: Dab, load: Load | None) -> None:
    """Without a `load`, only the fields are marked."""
    slide, side = subject.slide, _FIELD_PIXELS
    width = _FIELDS * (side + _GAP) + _GAP
    grid = picture_grid(slide.box, 1100)
    rgb, values = slide.read(grid, quick=True).rgb, subject.tissue_on(grid)
    is_grey = load.is_grey if load else not has_color(rgb)
    fields = [] if is_grey else _fields(subject, dab, grid, values, dab.densities(rgb))
    if load and not is_grey:  # The root keeps sparse plaques in sight.
        shares = cv2.resize(load.shares, grid.shape[::-1], interpolation=cv2.INTER_AREA)
        rgb = _marked(rgb, np.sqrt(shares / np.float32(255)))
    below = 2 * (side + _GAP) + _CAPTION
    height = below + grid.rows + 2 * _CAPTION + _GAP
    figure = Figure((width / _DPI, height / _DPI), _DPI)

    def show(picture: Bytes, left: int, bottom: int, columns: int, rows: int) -> Axes:
        axes = figure.add_axes((left / width, bottom / height, columns / width, rows / height))
        axes.imshow(picture, interpolation="nearest")
        axes.set_axis_off()
        return axes

    whole = show(_outlined(rgb, values, subject), _GAP, below + _GAP, grid.columns, grid.rows)
    keys = [("DAB-positive", _MARK), *((c.name, c.rgb) for c in subject.tissue_classes[:20])]
    patches = [Patch(color=tuple(np.divide(color, 255))) for _, color in keys]
    legend = whole.legend(patches, [n for n, _ in keys], loc="upper left", bbox_to_anchor=(1, 1))
    for text in legend.get_texts():
        text.set_parse_math(False)
    for index, field in enumerate(fields):
        left, top, right, bottom = field.grid.corners
        x, y = (left + right) / 2 / grid.step_x, (top + bottom) / 2 / grid.step_y
        whole.text(x, y, str(index + 1), ha="center", va="center", bbox={"color": "white"})
        at = _GAP + index * (side + _GAP)
        plain = show(field.rgb, at, side + 2 * _GAP, side, side)
        across = (right - left) * slide.um_per_px
        plain.set_title(f"{index + 1}: {field.fraction:.1%} ({across:.0f} µm wide)", fontsize=11)
        opacity = field.positive.astype(np.float32) * 0.8
        show(_faded(_marked(field.rgb, opacity), field.measured), at, _GAP, side, side)
    scale = dab.grid_on(slide).step_x * slide.um_per_px
    title = f"{slide.name}: DAB density above {dab.threshold:g}, at {scale:.3g} µm/px"
    title += "" if load else " (a preview: only the fields are marked)"
    if is_grey:
        title = f"{slide.name} has no colour, so DAB cannot be measured"
    figure.text(_GAP / width, 1 - 40 / height, title, fontsize=14, parse_math=False)
    with warnings.catch_warnings(action="ignore"):  # The font lacks some scripts.
        figure.savefig(path, format="png", pil_kwargs={"compress_level": 2})


def _fields(subject: Subject, dab: Dab, grid: Grid, values: Bytes, brown: Floats) -> list[_Field]:
    """From the least stained to the most, out of each class's brownest place and random ones."""
    rng, pixels = np.random.default_rng(0), dab.grid_on(subject.slide)
    by_class = [np.flatnonzero(values == c.value) for c in subject.tissue_classes]
    by_class = [cells for cells in by_class if len(cells)][:_FIELDS_TRIED]
    side, fields = min(_FIELD_PIXELS, *pixels.shape), {}
    for cells in by_class:
        brownest = cells[brown.ravel()[cells].argmax()]
        for cell in (brownest, *rng.choice(cells, _FIELDS_TRIED // len(by_class))):
            centre = (np.array(divmod(cell, grid.columns)) + 0.5) / grid.shape * pixels.shape
            top, left = (centre - side / 2).clip(0, np.subtract(pixels.shape, side)).astype(int)
            own = pixels[int(top) : int(top) + side, int(left) : int(left) + side]
            if (under := tissue_under(subject, own)) is not None:
                rgb, unread = subject.slide.read(own, quick=True)
                if (measured := (under != UNKNOWN) & ~unread).any():
                    fields[own] = _Field(own, rgb, dab.positive(rgb) & measured, measured)
    ranked = sorted(fields.values(), key=lambda field: field.fraction)
    # More from the stained end: in most slides, most fields hold none.
    picks = np.linspace(0, 1, min(_FIELDS, len(ranked))) ** 0.5 * (len(ranked) - 1)
    return [ranked[index] for index in np.unique(picks.round().astype(int))]


def _marked(rgb: Bytes, opacity: Floats) -> Bytes:
    return np.asarray(rgb + (np.array(_MARK) - rgb) * opacity[..., None], np.uint8)


def _faded(rgb: Bytes, measured: Flags) -> Bytes:
    """What is not measured goes pale and grey."""
    return np.where(measured[..., None], rgb, rgb[..., 1:2] // 3 + 160)


def _outlined(rgb: Bytes, values: Bytes, subject: Subject) -> Bytes:
    rim = cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    rim &= values != UNKNOWN
    outlined = np.where(rim[..., None], palette_of(subject.classes)[values], rgb)
    return _faded(outlined, values != UNKNOWN)
