import numpy as np
import pytest
from sklearn.metrics import f1_score, jaccard_score

from histoloop import Grid
from histoloop.evaluation.metrics import confusion, overlaps, summarise
from histoloop.labels.classes import parse_classes

CLASSES = parse_classes("a,b,c,absent")


class Array:
    def __init__(self, values):
        self._values, self.grid = values, Grid(*values.shape, 1, 1)

    def values(self, grid):
        return self._values[self.grid.nearest(grid)]


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    choices = np.array([0, 1, 2, 255], np.uint8)
    pairs = {name: rng.choice(choices, (2, size, 30)) for name, size in (("x", 9), ("y", 40))}
    counts = {n: overlaps(confusion(Array(t), Array(g)), CLASSES) for n, (t, g) in pairs.items()}
    scores = summarise("model", counts, CLASSES)

    def expected(metric, truth, guess):
        return metric(truth[truth != 255], guess[truth != 255], labels=[0, 1, 2], average=None)

    everything = np.concatenate(list(pairs.values()), axis=1)
    pooled = [scores.pooled.classes[name] for name in "abc"]
    assert [s.iou for s in pooled] == pytest.approx(expected(jaccard_score, *everything))
    assert [s.dice for s in pooled] == pytest.approx(expected(f1_score, *everything))
    assert scores.pooled.classes["absent"].iou is None
    by_slide = [expected(jaccard_score, *pair).mean() for pair in pairs.values()]
    assert scores.over_slides.mean.iou.mean == pytest.approx(np.mean(by_slide))
    assert scores.over_slides.mean.iou.sd == pytest.approx(np.std(by_slide, ddof=1))
