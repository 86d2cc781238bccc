"""The fair baseline: random regions on tissue, spread evenly over the slides."""

import numpy as np

from histoloop.strategies.view import CohortView, Pick

RANDOM_REASON = "chosen at random"


def random_regions(cohort: CohortView, n: int, rng: np.random.Generator) -> list[Pick]:
    pool = cohort.pool
    free = np.ones(len(pool), bool)
    # The fraction breaks ties between slides that have had as many regions.
    turns = np.array([len(slide.taken) for slide in cohort.slides]) + rng.random(len(cohort.slides))
    picks: list[Pick] = []
    while len(picks) < n and free.any():
        open_slides = np.unique(pool.slides[free])
        slide = open_slides[turns[open_slides].argmin()]
        index = int(rng.choice(np.flatnonzero(free & (pool.slides == slide))))
        picks.append(pool.pick(index, RANDOM_REASON))
        free &= ~pool.clashing(index)
        turns[slide] += 1
    return picks
