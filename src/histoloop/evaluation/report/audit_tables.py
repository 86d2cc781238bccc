"""The report's tables of the blind audit."""

from collections.abc import Sequence
from dataclasses import astuple

from histoloop.errors import count
from histoloop.evaluation.audit import Audit
from histoloop.evaluation.report.table import Cell, Table
from histoloop.evaluation.report.tables import MEAN


def audit_tables(audit: Audit) -> list[Table]:
    return [table for table in (_classes(audit), _rounds(audit)) if table.rows]


def _classes(audit: Audit) -> Table:
    scores = [*audit.classes.items(), (MEAN, audit.mean)]
    caption = (
        f"IoU of model {audit.model} pooled over the test slides' tissue, estimated from "
        f"{count(audit.sample.regions, 'random region')} on {count(audit.sample.slides, 'slide')}. "
        "The intervals are of a Bayesian bootstrap over regions, widened for what a small sample "
        "misses. They speak of these slides, and not of other patients."
    )
    rows = [(name, *astuple(interval)) for name, interval in scores]
    return Table("audit-classes.csv", caption, ("class", "IoU", "95% from", "to"), rows)


def _rounds(audit: Audit) -> Table:
    rows: list[Sequence[Cell]] = [
        (each.round, each.labelled_mm2, *astuple(each.mean), *astuple(each.gain))
        for each in audit.earlier
    ]
    caption = (
        "Earlier rounds on the same regions, and what the audited model, with "
        f"{audit.labelled_mm2:.3g} mm² of labels, has gained since."
    )
    columns = (
        *("round", "labelled mm²", "mean IoU", "95% from", "to"),
        *("gain since", "gain, 95% from", "gain, to"),
    )
    return Table("audit-rounds.csv", caption, columns, rows)
