"""The command that writes the table of measurements."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Option, Typer

import histoloop
from histoloop.cli.display import batch
from histoloop.cli.options import (
    Cluster,
    Device,
    OnlySplit,
    Overwrite,
    ProjectFolder,
    Round,
    SmallestHole,
    SmallestIsland,
)
from histoloop.errors import HistoloopError, count

if TYPE_CHECKING:
    from histoloop.project.measuring import Measured
    from histoloop.project.slide_list import Split

app = Typer()


def _dab_option(help: str, metavar: str | None = None, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel="DAB (each implies --dab)")


@app.command()
def measure(
    project: ProjectFolder,
    out: Annotated[Path, Option(metavar="DIR|FILE", help="A folder, or a .csv or .xlsx file.")],
    slides: Annotated[
        list[str] | None, Argument(metavar="SLIDE", help="Their names. By default, all.")
    ] = None,
    split: OnlySplit = None,
    points: Annotated[
        list[Path] | None,
        Option(metavar="FILE|FOLDER", help="Count these points or cells in each class."),
    ] = None,
    islands: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="List its islands: size, distance and borders."),
    ] = None,
    from_labels: Annotated[
        bool, Option("--from-labels", help="Measure the labels alone, with no model.")
    ] = False,
    dab: Annotated[bool, _dab_option("Measure the DAB-positive fraction.", None, "--dab")] = False,
    preview: Annotated[
        bool, _dab_option("Only draw what is positive, in a few fields.", None, "--preview")
    ] = False,
    dab_threshold: Annotated[
        float | None, _dab_option("The optical density above which it is positive: 0.2.", "X")
    ] = None,
    dab_um_per_px: Annotated[float | None, _dab_option("The scale: 0.5.", "X")] = None,
    hematoxylin_vector: Annotated[
        str | None, _dab_option("By default 0.65,0.70,0.29.", "R,G,B")
    ] = None,
    dab_vector: Annotated[str | None, _dab_option("By default 0.27,0.57,0.78.", "R,G,B")] = None,
    white: Annotated[str | None, _dab_option("Bare glass: 255,255,255.", "R,G,B")] = None,
    round: Round = None,
    device: Device = None,
    smallest_island: SmallestIsland = 0,
    smallest_hole: SmallestHole = 0,
    overwrite: Overwrite = False,
    cluster: Cluster = None,
) -> None:
    """Write one table by slide and class: areas and islands, and if asked, DAB and points."""
    given: dict[str, Any] = {
        "threshold": dab_threshold,
        "um_per_px": dab_um_per_px,
        "hematoxylin_vector": _triple(hematoxylin_vector),
        "dab_vector": _triple(dab_vector),
        "white": _triple(white),
    }
    changes = {name: value for name, value in given.items() if value is not None}
    batch(
        lambda: histoloop.Project(project).measure(
            out,
            slides or (),
            split=cast("Split", split),
            dab=histoloop.Dab(**changes) if changes else dab,
            preview=preview,
            points=points or (),
            islands=islands or (),
            from_labels=from_labels,
            round=round,
            device=device,
            smallest_island_um2=smallest_island,
            smallest_hole_um2=smallest_hole,
            overwrite=overwrite,
            cluster=cluster,
        ),
        _show,
    )


def _triple(text: str | None) -> tuple[float, ...] | None:
    if text is None:
        return None
    numbers = re.split(r"[,;\s]+", text.strip(" []()"))
    if len(numbers) != 3 or not all(re.fullmatch(r"\d+\.?\d*|\.\d+", n) for n in numbers):
        raise HistoloopError(
            f"{text!r} is not three numbers.\n"
            "Give red, green and blue with decimal points, like 0.27,0.57,0.78."
        )
    return tuple(map(float, numbers))


def _show(result: Measured) -> None:
    if result.tables:
        slides = count(len({row["slide"] for row in result.rows}), "slide")
        print(f"Measured {slides}, and wrote:", *result.tables, sep="\n  ")
        if "dab_threshold" not in result.rows[0]:
            print("On immunostained slides, --dab adds the DAB-positive fraction.")
    if result.pictures:
        pictures, folder = count(len(result.pictures), "picture"), result.pictures[0].parent
        print(f"Check the DAB threshold in the {pictures} in {folder}")
