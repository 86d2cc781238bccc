import csv
import re

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from histoloop import Grid, HistoloopError


def table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_the_report_stands_alone_and_its_tables_hold_the_scores(trained, study, tmp_path):
    (study / "groups.csv").write_text("path,group\nslides/d.tiff,=<b>treated\n")
    trained.add(study / "groups.csv")
    trained.add_class("<script>$\\x$")
    runs = trained.simulate(study / "truth", rounds=2, n=4, seeds=3)
    page = trained.report(tmp_path / "r.html", study / "truth").read_text("utf-8")
    assert {url.partition(":")[0] for url in re.findall('(?:src|href)="([^#].*?)"', page)} == {
        "data"
    }
    assert not re.search("<script|<b>", page)
    for heading in ("ROC curves", "validation loss", "One region across rounds", "Seeds: 0, 1, 2"):
        assert heading in page
    folder = tmp_path / "r-tables"
    assert page.count("<table>") == len(list(folder.glob("*.csv")))
    assert table(folder / "1-groups.csv")[0]["group"] == "'=<b>treated"

    (row,) = (row for row in table(folder / "1-classes.csv") if row["class"] == "tumor")
    expected = trained.evaluate(study / "truth").pooled.classes["tumor"]
    assert float(row["specificity"]) == pytest.approx(expected.specificity, abs=1e-5)

    truth = np.asarray(Image.open(study / "truth/d.png")).ravel()
    likelihoods = trained.map("d").likelihoods(1, Grid(768, 1024, 2, 2)).ravel()
    auc = float(table(folder / "1-auc.csv")[0]["tumor"])
    assert auc == pytest.approx(roc_auc_score(truth == 1, likelihoods), abs=1e-5)

    last = table(folder / "2-against-random.csv")[-2]
    own, control = (each.pooled.mean for each in runs.summary if each.round == 2)
    assert float(last["difference"]) == pytest.approx(own - control, abs=1e-5)
    assert float(last["95% from"]) < float(last["difference"]) < float(last["to"])


def test_with_no_truth_the_report_shows_no_scores(trained, tmp_path):
    page = trained.report(tmp_path / "r.html").read_text("utf-8")
    assert "Labelled pixels" in page
    assert "ROC curves</h3>" not in page


def test_with_no_rounds_there_is_nothing_to_report(project, tmp_path):
    with pytest.raises(HistoloopError, match="histoloop train"):
        project.report(tmp_path / "r.html")


def test_a_strategy_gets_no_credit_for_labels_that_it_did_not_choose(project, study, tmp_path):
    first, *_ = project.suggest(strategy="graded")
    project.reveal([first], study / "truth")
    project.train()
    project.report(tmp_path / "r.html")
    (row,) = table(tmp_path / "r-tables/overview.csv")
    assert (row["arm"], row["regions"]) == ("frozen, random", "1")
