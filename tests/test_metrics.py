import numpy as np
import pytest
from making import ArrayRaster
from sklearn.metrics import (
    accuracy_score,
    f1_score,
    jaccard_score,
    precision_score,
    recall_score,
    roc_auc_score,
)

from histoloop.evaluation.comparison import compare
from histoloop.evaluation.metrics import confusion, outcomes, summarise
from histoloop.evaluation.roc import Roc, tally
from histoloop.labels.classes import parse_classes

CLASSES = parse_classes("a,b,c,absent")[0]


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    choices = np.array([0, 1, 2, 255], np.uint8)
    pairs = {name: rng.choice(choices, (2, size, 30)) for name, size in (("x", 9), ("y", 40))}
    counts = {
        n: outcomes(confusion(ArrayRaster(t), ArrayRaster(g)), CLASSES)
        for n, (t, g) in pairs.items()
    }
    scores = summarise("model", counts, CLASSES, dict.fromkeys(counts))

    def expected(metric, truth, guess):
        return metric(truth[truth != 255], guess[truth != 255], labels=[0, 1, 2], average=None)

    everything = np.concatenate(list(pairs.values()), axis=1)
    pooled = [scores.pooled.classes[name] for name in "abc"]
    assert [s.iou for s in pooled] == pytest.approx(expected(jaccard_score, *everything))
    assert [s.dice for s in pooled] == pytest.approx(expected(f1_score, *everything))
    assert [s.recall for s in pooled] == pytest.approx(expected(recall_score, *everything))
    assert [s.precision for s in pooled] == pytest.approx(expected(precision_score, *everything))
    for value, score in enumerate(pooled):
        truth, guess = everything[:, everything[0] != 255] == value
        assert score.accuracy == pytest.approx(accuracy_score(truth, guess))
        assert score.specificity == pytest.approx(recall_score(~truth, ~guess))
    assert scores.pooled.classes["absent"].iou is None
    by_slide = [expected(jaccard_score, *pair).mean() for pair in pairs.values()]
    assert scores.over_slides.mean.iou.mean == pytest.approx(np.mean(by_slide))
    assert scores.over_slides.mean.iou.sd == pytest.approx(np.std(by_slide, ddof=1))


@pytest.mark.parametrize("seed", range(5))
def test_auc_counted_in_strips_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice(np.array([0, 1, 2, 255], np.uint8), (4, 500))
    likelihoods = (rng.integers(0, 200, truth.shape) + 55 * (truth == 1)).astype(np.uint8)
    counts = sum(tally(*strip, value=1) for strip in zip(truth, likelihoods, strict=True))
    known = truth != 255
    assert Roc.of(counts).auc == pytest.approx(roc_auc_score(truth[known] == 1, likelihoods[known]))
    assert Roc.of(tally(truth, likelihoods, value=7)) is None


def test_a_comparison_is_welchs():
    # Variances of 1 and 1 give a standard error of 0.8165, and t's 97.5% point at 4 d.f. is 2.776.
    result = compare([4, 5, 6], [1, 2, 3])
    assert (result.low, result.high) == pytest.approx((3 - 2.267, 3 + 2.267), abs=1e-3)
    assert result.p == pytest.approx(0.0213, abs=1e-4)
    assert compare([4], [1, 2]).p is None
