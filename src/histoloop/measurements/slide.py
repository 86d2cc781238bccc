"""All the measurements of one slide. Nothing here writes a file or needs a project."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from histoloop.geometry import Integers
from histoloop.measurements.census import Census, take_census
from histoloop.measurements.dab import Dab
from histoloop.measurements.dab_load import Load, measure_load
from histoloop.measurements.points import Points
from histoloop.measurements.subject import Subject
from histoloop.parallel import one_thread_each
from histoloop.progress import Advance, part_of

_DAB_SHARE = 0.9  # Of the time.


@dataclass(frozen=True)
class SlideMeasures:
    census: Census
    load: Load | None
    points: Mapping[str, Integers] | None  # By kind, then class value. None if none were given.


def measure_slide(
    subject: Subject,
    dab: Dab | None,
    points: Points | None,
    island_values: list[int],
    advance: Advance,
) -> SlideMeasures:
    """The calls to `advance` add up to 1."""
    kinds = points or {}
    places = np.concatenate([np.zeros((0, 2), np.float32), *kinds.values()])
    with one_thread_each():
        census = take_census(
            subject, island_values, places, part_of(advance, 1 - _DAB_SHARE * bool(dab))
        )
        load = measure_load(subject, dab, part_of(advance, _DAB_SHARE)) if dab else None
    under = np.split(census.under_points, np.cumsum([len(xy) for xy in kinds.values()], dtype=int))
    counts = {
        k: np.bincount(values, minlength=256) for k, values in zip(kinds, under, strict=False)
    }
    return SlideMeasures(census, load, None if points is None else counts)
