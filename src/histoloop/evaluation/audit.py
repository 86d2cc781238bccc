"""What a blind audit says: IoU with intervals, and whether more labels still help."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from histoloop.errors import count, some
from histoloop.evaluation.intervals import Bootstrap, Interval
from histoloop.geometry import Doubles
from histoloop.labels.classes import TissueClass
from histoloop.methods.card import Card

type Verdict = Literal["still helping", "stopped helping", "cannot tell yet"]

WORTHWHILE_GAIN = 0.03  # In mean IoU, for twice the labels.
LEAST_REGIONS = 20

_HALF = 0.51  # With room for rounding in the regions' areas.
_MOST_MISSING = 0.1
_MOST_EARLIER_ROUNDS = 5


class Tally(NamedTuple):
    card: Card
    outcomes: Doubles  # (regions, classes, 4)


@dataclass(frozen=True)
class Sample:
    regions: int  # Those that are scored: they have a class in them.
    drawn: int
    slides: int
    passed_over: int  # Regions with no labels that come before a scored one in the random order.
    unlabelled_share: float  # Of the scored regions' area.


@dataclass(frozen=True)
class EarlierRound:
    round: int
    labelled_mm2: float
    mean: Interval
    gain: Interval  # Of the audited model over this one, on the same regions.


@dataclass(frozen=True)
class Audit:
    """Estimates of IoU pooled over the test slides' tissue, with 95% intervals."""

    model: str
    labelled_mm2: float
    sample: Sample
    classes: dict[str, Interval]
    mean: Interval
    earlier: list[EarlierRound]
    baseline: int | None  # The round that the verdict compares with.
    verdict: Verdict
    advice: str  # The verdict and its reason, in words.
    caveats: list[str]


def rounds_to_compare(earlier: Sequence[Card], own: Card) -> list[Card]:
    """The baseline and an even spread of other rounds, since each has to map every region."""
    spaced = np.linspace(0, len(earlier) - 1, min(len(earlier), _MOST_EARLIER_ROUNDS - 1)).round()
    baseline = _baseline(earlier, own)
    return [card for index, card in enumerate(earlier) if index in spaced or card is baseline]


def judge(tallies: Sequence[Tally], classes: Sequence[TissueClass], sample: Sample) -> Audit:
    """`tallies` are of the same regions: the earlier rounds' in order, then the audited model's."""
    *before, (card, outcomes) = tallies
    taught = {c.id for c in card.classes if card.labelled_mm2[c.name]}
    expected, own = np.array([c.id in taught for c in classes]), Bootstrap(outcomes)
    earlier = {
        old.round: EarlierRound(
            old.round, _mm2(old), then.mean(expected), own.gain_over(then, expected)
        )
        for old, then in ((old, Bootstrap(counts)) for old, counts in before)
    }
    flaws, half = _flaws(sample), _baseline([old for old, _ in before], card)
    unmet = [c.name for c, flag in zip(classes, expected & ~own.met, strict=True) if flag]
    found = outcomes[..., [0, 2]].sum(axis=(0, 2))
    untaught = [
        c.name
        for c, area in zip(classes, found, strict=True)
        if area and c.id not in taught | {card.glass_class}
    ]
    baseline = earlier[half.round] if half else None
    verdict, reason = _verdict(baseline, sample, bool(flaws), untaught)
    rare = (
        f"The audit has not met {some(unmet)}. The mean leaves that out, and its interval allows "
        "any score for it."
    )
    return Audit(
        card.id,
        _mm2(card),
        sample,
        {c.name: interval for c, interval in zip(classes, own.classes(), strict=True)},
        own.mean(expected),
        list(earlier.values()),
        baseline.round if baseline else None,
        verdict,
        f"More labels: {verdict}. {reason}",
        flaws + [rare] * bool(unmet),
    )


def _baseline(earlier: Sequence[Card], own: Card) -> Card | None:
    """The last round with half the labels or fewer. One small round more never gains much."""
    return next((card for card in reversed(earlier) if _mm2(card) <= _HALF * _mm2(own)), None)


def _flaws(sample: Sample) -> list[str]:
    """Why the sample may not stand for the test slides."""
    flaws = {
        f"An audit needs {LEAST_REGIONS} regions or more, and this has {sample.regions}.": (
            sample.regions < LEAST_REGIONS
        ),
        f"The labels pass over {count(sample.passed_over, 'region')} of the random order, so the "
        "score may be biased. Label the open ones. After adding test slides, run "
        "`histoloop audit` again.": sample.passed_over > _MOST_MISSING * sample.regions,
        f"{sample.unlabelled_share:.0%} of the scored regions' area has no label, and the easy "
        "parts flatter a map. Label the rest, or mark it unsure.": (
            sample.unlabelled_share > _MOST_MISSING
        ),
    }
    return [flaw for flaw, applies in flaws.items() if applies]


def _verdict(
    baseline: EarlierRound | None, sample: Sample, flawed: bool, untaught: Sequence[str]
) -> tuple[Verdict, str]:
    if untaught:
        return "cannot tell yet", f"The model has had no labels of {some(untaught)}. Give it some."
    if baseline is None:
        return (
            "cannot tell yet",
            "A verdict needs an earlier round that had at most half of these labels.",
        )
    gain = baseline.gain
    change = (
        f"Since round {baseline.round}, which had at most half of the labels, mean IoU has changed "
        f"by {gain}."
    )
    if flawed:
        return "cannot tell yet", f"{change} The audit is too small or too patchy to go by."
    if gain.high < WORTHWHILE_GAIN:
        return "stopped helping", (
            f"{change} Any gain was under {WORTHWHILE_GAIN}, though a plateau can end."
        )
    if gain.low > 0:
        return "still helping", change
    return "cannot tell yet", (
        f"{change} With {sample.regions} regions, that may be no gain or one over "
        f"{WORTHWHILE_GAIN}. A larger audit narrows it."
    )


def _mm2(card: Card) -> float:
    return sum(card.labelled_mm2.values())
