"""The regions whose maps readers graded worst (Folmsbee et al.). With no model yet, random ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from histoloop.errors import HistoloopError
from histoloop.strategies.random import random_regions
from histoloop.strategies.view import CohortView, Pick


def graded(cohort: CohortView, n: int, rng: np.random.Generator) -> list[Pick]:
    if cohort.model is None:
        return random_regions(cohort, n, rng)
    if not cohort.graded and len(cohort.pool):
        raise HistoloopError(
            "No open candidate has a grade for the latest model's map.\n"
            "`histoloop grade PROJECT --out DIR` writes the maps, and a sheet for their grades."
        )
    # Grades are coarse, so ties are common. They are broken at random.
    shuffled = [cohort.graded[index] for index in rng.permutation(len(cohort.graded)).tolist()]
    picks: list[Pick] = []
    for slide, box, grades in sorted(shuffled, key=lambda each: mean_grade(each.grades)):
        if len(picks) < n and not any(p.slide == slide and p.box.overlaps(box) for p in picks):
            picks.append(Pick(slide, box, f"its map was graded {mean_grade(grades):.2g}"))
    return picks


def mean_grade(readers: Sequence[Mapping[int, float]]) -> float:
    """Over the readers for each class, then over the classes that anyone graded."""
    by_class = defaultdict(list)
    for grades in readers:
        for class_id, grade in grades.items():
            by_class[class_id].append(grade)
    return fmean(map(fmean, by_class.values()))
