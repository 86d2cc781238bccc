import json

import pytest
from typer.testing import CliRunner

from histoloop.cli.commands import app
from histoloop.methods import METHODS
from histoloop.strategies import STRATEGIES


def histoloop(*arguments):
    """In this process, which has already paid for importing PyTorch."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("method", METHODS)
def test_a_method_runs_with_every_strategy_through_the_same_commands(quick, study, method):
    folder, seen = quick.folder, []
    histoloop("import", folder, study / "truth/a.png")
    for strategy in STRATEGIES:
        histoloop("train", folder, "--method", method)
        if strategy == "graded":
            histoloop("grade", folder, "--out", study / "grading")
            (sheet,) = (study / "grading").glob("*.csv")
            sheet.write_text(sheet.read_text().replace(",\n", ",3\n"))
            histoloop("grade", folder, sheet)
        seen += json.loads(histoloop("suggest", folder, "--strategy", strategy, "-n", 2, "--json"))
    assert len(seen) == 2 * len(STRATEGIES)
    assert all(region["slide"] in "bc" and "random" not in region["reason"] for region in seen[:6])
    histoloop("segment", folder, "d", "--out", study / "maps")
    assert "(mean)" in histoloop("evaluate", folder, "--truth", study / "truth")
    histoloop("report", folder, "--out", study / "report.html")
    assert f"The method {method} of histoloop" in (study / "report.html").read_text("utf-8")


def test_candidates_and_merging_from_the_command_line(project, study):
    (study / "chosen.csv").write_text("slide,x,y,width,height\na,900,700,200,100\n")
    assert "900" in histoloop("candidates", project.folder, study / "chosen.csv")
    assert "No candidate" in histoloop("candidates", project.folder, "--clear")
    merged = histoloop("merge", project.folder, "necrosis", "lymphocytes", "--into", "tumor")
    assert "background, tumor, stroma." in merged
    project.undo()
    assert len(project.classes) == 5
