"""Finding the places across the training slides that look like one that a reader points at."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.errors import HistoloopError
from histoloop.geometry import Box, Floats
from histoloop.project.entry import Entry
from histoloop.project.pool import region_around
from histoloop.project.survey import Survey
from histoloop.project.workspace import Workspace

# Past this many cells in the cohort, every second or third is compared, and so on.
_MOST_CELLS = 4_000_000
_BATCH = 4096


@dataclass(frozen=True)
class Lookalike:
    """A point in level-0 pixels, and the region around it. `likeness` is 1 for the very same."""

    slide: str
    x: float
    y: float
    box: Box
    likeness: float


def lookalikes(
    workspace: Workspace, entry: Entry, x: float, y: float, n: int, only: Collection[int] | None
) -> list[Lookalike]:
    """The n most alike, each in a region of its own, and none in the one that was pointed at."""
    survey, region_um = Survey(workspace, only), workspace.settings.region_um
    space, _ = workspace.cohort.space()
    embedded, failures = workspace.cohort.embed([entry], space, survey.labels)
    if failures:
        raise HistoloopError(failures[0])
    wanted = _features_at(embedded[entry.id], x, y)
    cells = sum(slide.skipped.size - np.count_nonzero(slide.skipped) for slide in survey.slides)
    stride = max(1, math.ceil(math.sqrt(cells / _MOST_CELLS)))
    # No one slide may fill the list, where there are others.
    each = max(math.ceil(n / 3), math.ceil(n / len(survey.slides)))
    found: list[Lookalike] = []
    for other, slide in zip(survey.entries, survey.slides, strict=True):
        avoid = [region_around(entry.slide, region_um, x, y)] * (other.id == entry.id)
        to_beat = found[-1].likeness if found and len(found) == n else 0
        found += islice(_most_alike(slide, wanted, stride, region_um, avoid, to_beat), each)
        found = sorted(found, key=lambda place: -place.likeness)[:n]
    return found


def _features_at(slide: EmbeddedSlide, x: float, y: float) -> Floats:
    inside = 0 <= x < slide.slide.box.width and 0 <= y < slide.slide.box.height
    if not inside or not slide.usable(window := slide.grid.window(Box(int(x), int(y), 1, 1))).all():
        raise HistoloopError("There is no tissue at that point.\nPoint at the thing to look for.")
    features = slide.store.read(window)[0, 0]
    return np.asarray(features / (np.linalg.norm(features) + 1e-9), np.float32)


def _most_alike(
    slide: EmbeddedSlide,
    wanted: Floats,
    stride: int,
    region_um: float,
    taken: list[Box],
    to_beat: float,
) -> Iterator[Lookalike]:
    grid = slide.grid
    usable = ~(slide.skipped[::stride, ::stride] | slide.store.unread[::stride, ::stride])
    rows, columns = (index * stride for index in np.nonzero(usable))
    likeness = np.zeros(len(rows), np.float32)
    for start in range(0, len(rows), _BATCH):
        part = slice(start, start + _BATCH)
        features = slide.store.at(rows[part], columns[part])
        lengths = np.sqrt(np.einsum("ij,ij->i", features, features))
        likeness[part] = features @ wanted / (lengths + 1e-9)
    xs, ys = (columns + 0.5) * grid.step_x, (rows + 0.5) * grid.step_y
    while likeness.max(initial=0) > to_beat:
        best = int(likeness.argmax())
        x, y, score = float(xs[best]), float(ys[best]), float(likeness[best])
        box = region_around(slide.slide, region_um, x, y)
        if not any(box.overlaps(other) for other in taken):
            yield Lookalike(slide.slide.name, x, y, box, score)
            taken = [*taken, box]
        likeness[(np.abs(xs - x) <= box.width / 2) & (np.abs(ys - y) <= box.height / 2)] = 0
