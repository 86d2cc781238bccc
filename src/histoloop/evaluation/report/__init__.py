"""The report: one HTML page that needs no other file and no network."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version

from histoloop.evaluation.agreement import Agreement
from histoloop.evaluation.audit import Audit
from histoloop.evaluation.report import figures, tables
from histoloop.evaluation.report.agreement_tables import Illustrations, agreement_tables
from histoloop.evaluation.report.audit_tables import audit_tables
from histoloop.evaluation.report.methods import methods_paragraph
from histoloop.evaluation.report.table import Table, shown
from histoloop.evaluation.study import CurvePoint, Study, scores_in
from histoloop.tables import as_csv


@dataclass(frozen=True)
class _Section:
    title: str
    figure: str | None  # A data URL.
    table: Table


class Report:
    def __init__(
        self,
        title: str,
        studies: Sequence[Study],
        audit: Audit | None,
        agreement: Agreement,
        illustrations: Illustrations,
    ) -> None:
        self._agreement_tables, self._illustrations = agreement_tables(agreement), illustrations
        self._title, self._studies, self._audit = title, studies, audit
        self._audit_tables = audit_tables(audit) if audit else []
        self._overview = tables.overview(studies)
        self._sections = [_sections(study, number) for number, study in enumerate(studies, 1)]
        self.tables = [self._overview] if studies else []
        self.tables += [section.table for own in self._sections for section in own]
        self.tables += self._audit_tables + self._agreement_tables

    def html(self) -> str:
        from jinja2 import Environment, PackageLoader, StrictUndefined

        loader = PackageLoader(__name__, ".")
        environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
        environment.filters |= {"shown": shown, "csv_url": _csv_url}
        return environment.get_template("page.html").render(
            title=self._title,
            made=f"{date.today()}, with histoloop {version('histoloop')}",
            overview=self._overview,
            audit=self._audit,
            audit_tables=self._audit_tables,
            agreement_tables=self._agreement_tables,
            illustrations=self._illustrations,
            studies=[
                (study, sections, _pictured(study), methods_paragraph(study))
                for study, sections in zip(self._studies, self._sections, strict=True)
            ],
        )


def _sections(study: Study, number: int) -> list[_Section]:
    sections = []
    if scores_in(study.points):
        sections += [
            _Section("Learning curves", figures.curves(study), tables.rounds(study, number)),
            _Section("Against random regions", None, tables.against_random(study, number)),
            _Section("Scores by class", figures.dice(study), tables.classes(study, number)),
            _Section("Scores by group of slides", None, tables.groups(study, number)),
            _Section("Scores by site", None, tables.sites(study, number)),
            _Section("ROC curves", figures.roc(study), tables.auc(study, number)),
        ]
    sections += [
        _Section("Training and validation loss", figures.loss(study), tables.loss(study, number)),
        _Section("Labelled pixels", figures.labelled(study), tables.labelled(study, number)),
    ]
    return [section for section in sections if section.table.rows]


def _pictured(study: Study) -> dict[str, list[CurvePoint]]:
    """For each arm, the rounds that have maps."""
    found = {
        str(arm): [point for points in rounds.values() for point in points if point.maps]
        for arm, rounds in study.by_arm().items()
    }
    return {arm: points for arm, points in found.items() if points}


def _csv_url(table: Table) -> str:
    return "data:text/csv;base64," + base64.b64encode(as_csv(*table.as_rows()).encode()).decode()
