import numpy as np
import pytest

from histoloop.evaluation.audit import Sample, Tally, judge
from histoloop.evaluation.intervals import Bootstrap
from histoloop.labels.classes import TissueClass
from histoloop.methods.card import Card

CLASSES = [TissueClass(n + 1, n, name, "#000000") for n, name in enumerate("abc")]
ALL = np.ones(3, bool)


def tissue(rng, shares=(0.6, 0.35, 0.05), mixing=0.5, regions=2000):
    """Each region's share of each class."""
    return rng.dirichlet(mixing * np.array(shares) + 1e-9, regions).round(2)


def mapped(truth, wrong):
    """Outcomes where this share of each region is taken for the next class."""
    missed = truth * wrong[:, None]
    hits, extra = truth - missed, np.roll(missed, 1, axis=1)
    return np.stack([hits, extra, missed, truth.sum(axis=1)[:, None] - truth - extra], axis=2)


def ious(outcomes):
    return outcomes[..., 0].sum(axis=0) / outcomes[..., :3].sum(axis=(0, 2))


def audit(before, now, mm2=(1, 2), taught="abc", **sample):
    def card(round, total):
        areas = {c.name: total / len(taught) * (c.name in taught) for c in CLASSES}
        return Card.model_construct(
            id=str(round), round=round, classes=CLASSES, glass_class=None, labelled_mm2=areas
        )

    whole = {"regions": len(now), "drawn": len(now), "slides": 3}
    whole |= {"passed_over": 0, "unlabelled_share": 0}
    tallies = [Tally(card(1, mm2[0]), before), Tally(card(2, mm2[1]), now)]
    return judge(tallies, CLASSES, Sample(**whole | sample))


@pytest.mark.parametrize(("n", "widest"), [(20, 0.45), (60, 0.3)])
def test_intervals_cover_the_truth_when_errors_and_classes_are_clumped(n, widest):
    rng, covered, widths = np.random.default_rng(n), [], []
    for _ in range(300):
        truth = tissue(rng, mixing=rng.uniform(0.2, 3))
        wrong = rng.beta(rng.uniform(0.03, 0.4), 1, len(truth))
        now, before = mapped(truth, wrong), mapped(truth, wrong ** rng.uniform(0.5, 1))
        drawn = rng.choice(len(truth), n, replace=False)
        own = Bootstrap(now[drawn])
        found = [*own.classes(), own.mean(ALL), own.gain_over(Bootstrap(before[drawn]), ALL)]
        true = [*ious(now), ious(now).mean(), ious(now).mean() - ious(before).mean()]
        covered.append([i.low <= value <= i.high for i, value in zip(found, true, strict=True)])
        widths.append(found[3].high - found[3].low)
    assert np.mean(covered, axis=0).min() > 0.93
    assert np.mean(widths) < widest


def test_a_class_that_the_sample_never_meets_could_have_any_score():
    truth = tissue(np.random.default_rng(0), (0.5, 0.5, 0), regions=200)
    perfect = mapped(truth, np.zeros(200))
    result = audit(perfect, perfect)
    rare = result.classes["c"]
    assert (rare.estimate, rare.low, rare.high) == (None, 0, 1)
    assert result.mean.estimate == pytest.approx(1)
    assert result.mean.low < 2 / 3
    assert result.verdict == "cannot tell yet"
    assert "has not met c" in result.caveats[0]
    # A class that nobody has ever labelled does not hold the verdict up for ever.
    assert audit(perfect, perfect, taught="ab").verdict == "stopped helping"


def test_only_a_sound_audit_of_twice_the_labels_says_that_they_have_stopped_helping():
    rng = np.random.default_rng(0)
    truth, wrong = tissue(rng, (1, 1, 1), regions=150), rng.beta(0.3, 1, 150)
    now, worse = mapped(truth, wrong), mapped(truth, wrong**0.5)
    assert audit(worse, now).verdict == "still helping"
    assert audit(now, now).verdict == "stopped helping"
    for unsound in (
        audit(now[:20], now[:20]),
        audit(now, now, regions=19),
        audit(now, now, mm2=(1.5, 2)),
        audit(now, now, passed_over=30),
        audit(now, now, unlabelled_share=0.5),
        audit(now, now, taught="ab"),
    ):
        assert unsound.verdict == "cannot tell yet"
