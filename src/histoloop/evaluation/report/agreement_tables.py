"""The report's tables of agreement between readers."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

from histoloop.evaluation.agreement import Agreement
from histoloop.evaluation.report.table import Table, shown
from histoloop.labels.classes import TissueClass


class Illustrations(NamedTuple):
    keys: Sequence[TissueClass]
    rows: list[tuple[str, list[tuple[str, str]]]]  # A heading, and captions with data URLs.


def agreement_tables(agreement: Agreement) -> list[Table]:
    if not agreement.pairs:
        return []
    pairs = Table(
        "agreement.csv",
        "Dice and Cohen's kappa, over the tissue to which both readers gave a class. Fleiss's "
        f"kappa is {shown(agreement.kappa)}, over the {agreement.mm2:.3g} mm² that any two did. "
        f"Accepted maps and rulings do not count. Labels are fused by {agreement.fusion}.",
        ("reader", "other", "mm²", "kappa", *(f"Dice, {name}" for name in agreement.pairs[0].dice)),
        [(*pair.readers, pair.mm2, pair.kappa, *pair.dice.values()) for pair in agreement.pairs],
    )
    disputes = Table(
        "disagreements.csv",
        "The largest disagreements that have not been settled, in level-0 pixels.",
        ("slide", "x", "y", "width", "height", "mm² disputed", "readers"),
        [(d.slide, *astuple(d.box), d.mm2, ", ".join(d.readers)) for d in agreement.disputes],
    )
    return [pairs, disputes] if disputes.rows else [pairs]
