"""Playing the reader on the real cohorts. HISTOLOOP_TEST_DATA names their folder."""

import argparse
import os
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory

from scipy.stats import t as student

from histoloop import Evaluation, Project, Region

# Region size in µm, rounds of 8, and whether the cohort's score is a mean over slides or pooled.
COHORTS = {"brain": (640, 3, True), "lung": (64, 6, False), "colon": (80, 6, False)}
BATCH = 8


def cohort_folder(name: str) -> Path:
    return Path(os.environ["HISTOLOOP_TEST_DATA"]).resolve() / "cohorts" / name


def budget(name: str) -> int:
    return BATCH * COHORTS[name][1]


def parser_for(description: str, seeds: int = 0) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cohorts", nargs="*", default=list(COHORTS))
    if seeds:
        parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work")
    return parser


def embedded(name: str, work: Path, training_only: bool = False, **settings) -> Project:
    """A project with no labels, and defaults but for `settings`, which is kept in `work`."""
    cohort, folder = cohort_folder(name), work / name
    if not folder.exists():
        slides, classes = cohort / "slides.csv", cohort / "classes.csv"
        made = Project.create(folder, slides, classes, region_um=COHORTS[name][0])
        made.settings.changed(**settings).save(folder)
    project = Project(folder)
    if training_only:
        project.remove(*(s.name for s in project.status().slides if s.split == "test"))
    project.embed()
    return project


@contextmanager
def copy_of(project: Project, fold: tuple[int, int] | None = None) -> Iterator[Project]:
    """It shares the features. With `fold`, (which, of how many), training patients are the test.

    The projection, which sees no labels, is not fitted again for a fold.
    """
    with TemporaryDirectory() as folder:
        database = shutil.copy(project.folder / "histoloop.sqlite", folder)
        project.settings.changed(cache=str(project.folder / "cache")).save(Path(folder))
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute("UPDATE slides SET relative_path = path")
            if fold:
                _hold_out(connection, *fold)
        yield Project(folder)


def _hold_out(connection: sqlite3.Connection, fold: int, folds: int) -> None:
    connection.execute("UPDATE slides SET removed = 1 WHERE split = 'test'")
    connection.execute("UPDATE feature_spaces SET fitted_on = '[]'")
    query = "SELECT DISTINCT coalesce(patient, name) FROM slides WHERE NOT removed ORDER BY 1"
    connection.executemany(
        "UPDATE slides SET split = 'test' WHERE coalesce(patient, name) = ?",
        connection.execute(query).fetchall()[fold::folds],
    )


def label(project: Project, name: str, n: int, strategy: str, seed: int) -> list[Region]:
    """Label n more regions in rounds of 8, training after each."""
    labelled: list[Region] = []
    for done in range(0, n, BATCH):
        regions = project.suggest(min(BATCH, n - done), strategy=strategy, seed=seed)
        project.reveal(regions, cohort_folder(name) / "truth")
        project.train(seed=seed)
        labelled += regions
    return labelled


def label_everything(project: Project, name: str) -> None:
    training = [slide.name for slide in project.status().slides if slide.split == "train"]
    project.import_labels([cohort_folder(name) / "truth" / f"{slide}.png" for slide in training])


def score(name: str, scores: Evaluation) -> float:
    return scores.over_slides.mean.iou.mean if COHORTS[name][2] else scores.pooled.mean.iou


def scored(project: Project, name: str) -> float:
    return score(name, project.evaluate(cohort_folder(name) / "truth"))


def spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.3f} ± {stdev(values):.3f}" if values[1:] else f"{values[0]:.3f}"


def paired(values: Sequence[float], controls: Sequence[float]) -> str:
    """The mean difference in points, and its 95% interval."""
    differences = [100 * (one - other) for one, other in zip(values, controls, strict=True)]
    mean, n = fmean(differences), len(differences)
    reach = student.ppf(0.975, n - 1) * stdev(differences) / n**0.5 if n > 1 else float("nan")
    return f"{mean:+.1f} ({mean - reach:+.1f} to {mean + reach:+.1f})"
