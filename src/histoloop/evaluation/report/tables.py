"""The report's tables. A spread is over an arm's seeds, unless its caption says otherwise."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from itertools import product

from histoloop.evaluation.comparison import compare
from histoloop.evaluation.metrics import MEASURES, SITE_CAVEAT, Score, Scores, Spread
from histoloop.evaluation.report.table import Cell, Table
from histoloop.evaluation.study import Arm, CurvePoint, RoundSummary, Study, scores_in

MEAN, _ALL = "(mean)", "(all)"
_SUMMARY = (
    *("arm", "round", "runs", "regions", "labelled mm²", "grades"),
    *("mean IoU, pooled", "mean IoU, over slides"),
)


def overview(studies: Sequence[Study]) -> Table:
    rows = [
        (number, *_summary(summary))
        for number, study in enumerate(studies, 1)
        for summary in {summary.arm: summary for summary in study.summary}.values()
    ]
    caption = "Test scores after each arm's last round, as mean ± SD over its runs."
    return Table("overview.csv", caption, ("part", *_SUMMARY), rows)


def rounds(study: Study, number: int) -> Table:
    caption = "Test scores by round, as mean ± SD over runs."
    return Table(f"{number}-rounds.csv", caption, _SUMMARY, list(map(_summary, study.summary)))


def against_random(study: Study, number: int) -> Table:
    controls = {
        (a.method, round): points for a, round, points in _runs(study) if a.strategy == "random"
    }
    rows: list[Sequence[Cell]] = []
    for arm, round, points in _runs(study):
        if arm.strategy == "random" or not round or (arm.method, round) not in controls:
            continue
        for name in ("IoU", "Dice"):
            own, control = (
                [getattr(scores.pooled.mean, name.lower()) for scores in scores_in(each)]
                for each in (points, controls[arm.method, round])
            )
            result = astuple(compare(own, control))
            rows.append((str(arm), round, name, Spread.of(own), Spread.of(control), *result))
    caption = (
        "Pooled class means against those of the same method's random runs, by Welch's t-test. "
        "The intervals cover what seeds change, on these test slides; p is not adjusted for the "
        "number of rows."
    )
    columns = ("arm", "round", "score", "its runs", "random", "difference", "95% from", "to", "p")
    return Table(f"{number}-against-random.csv", caption, columns, rows)


def classes(study: Study, number: int) -> Table:
    rows: list[Sequence[Cell]] = [
        (str(arm), round, name, *(class_spread(points, name, measure) for measure in MEASURES))
        for arm, round, points in _runs(study)
        if scores_in(points)
        for name in _names(study)
    ]
    caption = (
        "Each class against the rest, over labelled test pixels, as mean ± SD over runs. A class "
        "that was never mapped has no precision, and is left out of that mean."
    )
    columns = ("arm", "round", "class", "IoU", "Dice", *MEASURES[2:])
    return Table(f"{number}-classes.csv", caption, columns, rows)


def groups(study: Study, number: int) -> Table:
    members = {
        group: [slide for slide, own in study.groups.items() if group in (_ALL, own)]
        for group in [*sorted({group for group in study.groups.values() if group}), _ALL]
    }

    def over_slides(points: Sequence[CurvePoint], slides: list[str], name: str, of: str) -> Spread:
        runs = (
            [getattr(_of(s.slides[slide], name), of) for s in scores_in(points)] for slide in slides
        )
        return Spread.of([Spread.of(values).mean for values in runs])

    rows: list[Sequence[Cell]] = [
        (
            str(arm),
            group,
            len(slides),
            name,
            *(over_slides(points, slides, name, m) for m in MEASURES[:2]),
        )
        for arm, points in last_scored(study).items()
        for group, slides in members.items()
        for name in _names(study)
    ]
    caption = (
        "After the last round: mean ± SD over slides, each slide averaged over the runs first."
    )
    columns = ("arm", "group", "slides", "class", "IoU", "Dice")
    return Table(f"{number}-groups.csv", caption, columns, rows)


def sites(study: Study, number: int) -> Table:
    rows: list[Sequence[Cell]] = []
    for arm, points in last_scored(study).items():
        runs = scores_in(points)
        for (site, first), name in product(runs[0].sites.items(), _names(study)):
            own = [_of(run.sites[site].pooled, name) for run in runs]
            spreads = Spread.of([s.iou for s in own]), Spread.of([s.dice for s in own])
            rows.append((str(arm), site, len(first.slides), name, *spreads))
    caption = f"After the last round, pooled, as mean ± SD over runs. {SITE_CAVEAT}"
    columns = ("arm", "site", "slides", "class", "IoU", "Dice")
    return Table(f"{number}-sites.csv", caption, columns, rows)


def auc(study: Study, number: int) -> Table:
    names = [c.name for c in study.classes]
    rows: list[Sequence[Cell]] = [
        (str(arm), round, *(Spread.of([p.roc[n].auc for p in points if n in p.roc]) for n in names))
        for arm, round, points in _runs(study)
        if scores_in(points)
    ]
    caption = (
        "The curves are the last round's, averaged over runs. The table has the area under each "
        "class's curve against the rest, as mean ± SD over runs."
    )
    return Table(f"{number}-auc.csv", caption, ("arm", "round", *names), rows)


def loss(study: Study, number: int) -> Table:
    rows: list[Sequence[Cell]] = [
        (str(point.arm), point.seed, point.round, stage.name, *astuple(each))
        for point in study.points
        for stage in point.card.stages
        for each in stage.losses
    ]
    caption = (
        "The plots are of each arm's first run, each on its own scale. Validation is cross-entropy "
        "on training labels that were held back, where there were enough. "
        "FixMatch's training loss includes its unlabelled part."
    )
    columns = ("arm", "seed", "round", "stage", "step", "training", "validation")
    return Table(f"{number}-loss.csv", caption, columns, rows)


def labelled(study: Study, number: int) -> Table:
    rows: list[Sequence[Cell]] = [
        (str(arm), round, name, labelled_pixels(points, name), _labelled_mm2(points, name))
        for arm, round, points in _runs(study)
        for name in points[0].card.labelled_mm2
    ]
    caption = "Labels so far, in pixels at the method's own scale, as mean ± SD over runs."
    return Table(
        f"{number}-labelled.csv", caption, ("arm", "round", "class", "pixels", "mm²"), rows
    )


def class_spread(points: Sequence[CurvePoint], name: str, measure: str) -> Spread:
    return Spread.of([getattr(_of(scores.pooled, name), measure) for scores in scores_in(points)])


def labelled_pixels(points: Sequence[CurvePoint], name: str) -> Spread:
    cards = [point.card for point in points]
    return Spread.of([c.labelled_mm2.get(name, 0) * (1000 / c.um_per_px) ** 2 for c in cards])


def last_scored(study: Study) -> dict[Arm, list[CurvePoint]]:
    return {arm: points for arm, _, points in _runs(study) if scores_in(points)}


def _labelled_mm2(points: Sequence[CurvePoint], name: str) -> Spread:
    return Spread.of([point.card.labelled_mm2[name] for point in points])


def _runs(study: Study) -> Iterator[tuple[Arm, int, list[CurvePoint]]]:
    return ((arm, *each) for arm, by_round in study.by_arm().items() for each in by_round.items())


def _names(study: Study) -> list[str]:
    return [*(c.name for c in study.classes), MEAN]


def _of(scores: Scores, name: str) -> Score:
    return scores.classes.get(name, scores.mean)


def _summary(s: RoundSummary) -> tuple[Cell, ...]:
    amounts = round(s.regions), s.labelled_mm2, round(s.grades)
    return str(s.arm), s.round, max(1, s.pooled.n), *amounts, s.pooled, s.over_slides
