"""Commands that set a project up."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import histoloop
from histoloop.cli import display
from histoloop.cli.display import batch
from histoloop.cli.options import (
    Cluster,
    Device,
    Json,
    Overwrite,
    ProjectFolder,
    Seed,
    SlideScale,
)
from histoloop.errors import HistoloopError, count

app = Typer()


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to put it.")] = Path("histoloop-demo"),
    no_serve: Annotated[bool, Option("--no-serve", help="Do not start the workbench.")] = False,
) -> None:
    """Run three rounds on generated slides, draw the learning curve, and open the workbench."""
    from histoloop.demo import run_demo

    result = run_demo(out)
    display.simulation(result.simulation)
    print(f"\nThe slides and their labels are generated. Maps and curve: {result.page}")
    print(f"The project is {result.project.folder}")
    if not no_serve:
        histoloop.serve(result.project.folder, announce=lambda link: display.serving(link, True))


@app.command()
def init(
    project: ProjectFolder,
    slides: Annotated[
        list[Path], Option(metavar="FOLDER|FILE|LIST.csv", help="The slides. They stay in place.")
    ],
    classes: Annotated[str, Option(metavar='"a,b,c"|CLASSES.csv', help="The tissue classes.")],
    slide_um_per_px: SlideScale = None,
    um_per_px: Annotated[
        float | None, Option(metavar="X", help="The scale at which the model looks.")
    ] = None,
    region_um: Annotated[float, Option(metavar="X", help="The side of a region.")] = 640,
    encoder: Annotated[
        str, Option(metavar="NAME|FOLDER", help="A preset, timm name, hub id or folder.")
    ] = "dinov2-small",
    method: Annotated[str, Option(metavar="M", help="frozen, fixmatch, unet or fcn.")] = "frozen",
    test_share: Annotated[
        float, Option(metavar="X", help="Hold out this share of patients, such as 0.2, for scores.")
    ] = 0,
    seed: Seed = 0,
    skip_glass: Annotated[bool, Option(help="Leave bare glass out, to save time.")] = True,
    glass_class: Annotated[
        str | None, Option(metavar="NAME", help="The class of skipped glass, if not 'background'.")
    ] = None,
) -> None:
    """Make a project from slides and the names of the tissue classes."""
    batch(
        lambda: histoloop.Project.create(
            project,
            slides,
            classes,
            slide_um_per_px=slide_um_per_px,
            um_per_px=um_per_px,
            region_um=region_um,
            encoder=encoder,
            method=method,
            test_share=test_share,
            seed=seed,
            skip_glass=skip_glass,
            glass_class=glass_class,
        ),
        lambda made: display.created(made.status(), project),
    )


@app.command()
def add(
    project: ProjectFolder,
    slides: Annotated[list[Path], Argument(metavar="FOLDER|FILE|LIST.csv")],
    slide_um_per_px: SlideScale = None,
) -> None:
    """Add slides. Those already there are updated, restored, or found in their new place."""
    opened = histoloop.Project(project)
    batch(lambda: opened.add(slides, slide_um_per_px=slide_um_per_px), display.added)


@app.command()
def remove(project: ProjectFolder, slides: Annotated[list[str], Argument(metavar="SLIDE")]) -> None:
    """Take slides out of the project. Their labels are kept, and add brings both back."""
    histoloop.Project(project).remove(*slides)
    print(f"Removed {count(len(slides), 'slide')}. Labels are kept; `histoloop add` restores them.")


@app.command()
def embed(
    project: ProjectFolder,
    device: Device = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write pictures of what was skipped as glass.")
    ] = None,
    anew: Annotated[
        bool, Option("--anew", help="Choose the features again, from today's training slides.")
    ] = False,
    overwrite: Overwrite = False,
    cluster: Cluster = None,
) -> None:
    """Read the slides through the encoder, once. Other commands do this when they need to."""
    batch(
        lambda: histoloop.Project(project).embed(
            device, out=out, anew=anew, overwrite=overwrite, cluster=cluster
        ),
        lambda names: print(f"{count(len(names), 'slide')} embedded."),
    )


@app.command()
def doctor(
    project: Annotated[
        Path | None, Argument(metavar="PROJECT", help="Also check this project's slides.")
    ] = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Check the installation, device, weights, disk space and slides, and time the embedding."""
    checkup = histoloop.doctor(project, device=device)
    if json:
        display.as_json(checkup)
    else:
        for check in checkup.checks:
            detail = check.detail.replace("\n", "\n" + " " * 9)
            print(f"{check.outcome:<8} {check.subject}: {detail}")
    if not checkup.ok:
        errors = sum(check.outcome == "error" for check in checkup.checks)
        raise HistoloopError(f"{count(errors, 'check')} failed.\nEach says above what to do.")


@app.command()
def status(project: ProjectFolder, json: Json = False) -> None:
    """Show the slides, the labels, and what to do next."""
    now = histoloop.Project(project).status()
    if json:
        display.as_json(now)
    else:
        display.status(now, project)
