"""The commands. The API is reached through `histoloop.X`, which imports it only when used."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast

from typer import Argument, Exit, Option, Typer

import histoloop
from histoloop.cli import display
from histoloop.cli.options import (
    Count,
    Device,
    Formats,
    Json,
    Mappings,
    Overwrite,
    ProjectFolder,
    Round,
    Seed,
    SlideScale,
    parse_mappings,
)
from histoloop.errors import BatchError, HistoloopError, count

if TYPE_CHECKING:
    from histoloop.project.segmenting import Segmented
    from histoloop.project.slide_list import Split

T = TypeVar("T")

app = Typer(
    help="Segment pathology slides into tissue classes from very few labels.\n\n"
    "After init, repeat suggest, import and train. Then segment. To see it work, run demo.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _batch(run: Callable[[], T], show: Callable[[T], object]) -> None:
    """Show what a batch made, also when part of it failed."""
    try:
        show(run())
    except BatchError as error:
        if error.result:
            show(cast(T, error.result))
        raise


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"histoloop {histoloop.__version__}")
        raise Exit


@app.callback()
def _main(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to put it.")] = Path("histoloop-demo"),
    no_serve: Annotated[bool, Option("--no-serve", help="Do not open a browser.")] = False,
) -> None:
    """Run three rounds on generated slides, and show the maps and the learning curve."""
    from histoloop.demo import run_demo

    result = run_demo(out)
    display.simulation(result.simulation)
    print(f"\nThe slides and their labels are generated. Maps and curve: {result.page}")
    print(f"The project is {result.project.folder}")
    if not no_serve:
        display.open_in_browser(result.page)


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
    method: Annotated[str, Option(metavar="M", help="How models are trained.")] = "frozen",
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
    _batch(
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
    slides: Annotated[list[Path], Argument(metavar="FOLDER|FILE|LIST.csv...")],
    slide_um_per_px: SlideScale = None,
) -> None:
    """Add slides. Those already there are updated, restored, or found in their new place."""
    opened = histoloop.Project(project)
    _batch(lambda: opened.add(slides, slide_um_per_px=slide_um_per_px), display.added)


@app.command()
def remove(
    project: ProjectFolder, slides: Annotated[list[str], Argument(metavar="SLIDE...")]
) -> None:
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
    overwrite: Overwrite = False,
) -> None:
    """Read the slides through the encoder, once. Other commands do this when they need to."""
    _batch(
        lambda: histoloop.Project(project).embed(device, out=out, overwrite=overwrite),
        lambda names: print(f"{count(len(names), 'slide')} embedded."),
    )


@app.command()
def suggest(
    project: ProjectFolder,
    n: Count = 8,
    strategy: Annotated[
        str | None, Option(metavar="S", help="coverage (the default), least-confidence or random.")
    ] = None,
    seed: Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the regions as GeoJSON for QuPath.")
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Choose the regions most worth labelling."""
    regions = histoloop.Project(project).suggest(
        n, strategy=strategy, seed=seed, out=out, overwrite=overwrite
    )
    if json:
        display.as_json([region.to_json() for region in regions])
    else:
        display.regions(regions, out)


@app.command()
def skip(
    project: ProjectFolder, regions: Annotated[list[int], Argument(metavar="REGION...")]
) -> None:
    """Turn down suggested regions, by number. Their look-alikes become less likely."""
    histoloop.Project(project).skip(*regions)
    print(f"Skipped {count(len(regions), 'region')}. `histoloop suggest` gives others.")


@app.command("import")
def import_labels(
    project: ProjectFolder,
    files: Annotated[list[Path], Argument(metavar="FILE|FOLDER...")],
    slide: Annotated[
        str | None, Option(metavar="NAME", help="The slide, if the file is not named after it.")
    ] = None,
    mappings: Mappings = None,
    reader: Annotated[str, Option(metavar="NAME", help="Who made the labels.")] = "default",
    replace: Annotated[
        bool, Option("--replace", help="Drop earlier labels that the same file no longer has.")
    ] = False,
) -> None:
    """Import labels from QuPath GeoJSON or index masks."""
    _batch(
        lambda: histoloop.Project(project).import_labels(
            files, slide=slide, mapping=parse_mappings(mappings), reader=reader, replace=replace
        ),
        display.imported,
    )


@app.command()
def undo(
    project: ProjectFolder,
    redo: Annotated[bool, Option("--redo", help="Bring back what was last undone.")] = False,
    reader: Annotated[str | None, Option(metavar="NAME", help="Only this reader's work.")] = None,
) -> None:
    """Undo the latest import or edit. Nothing is deleted."""
    opened = histoloop.Project(project)
    print(f"Brought back {opened.redo(reader)}." if redo else f"Undid {opened.undo(reader)}.")


@app.command()
def train(
    project: ProjectFolder,
    method: Annotated[str | None, Option(metavar="M", help="In place of the project's.")] = None,
    seed: Seed = 0,
) -> None:
    """Learn from the labels, and close the round."""
    display.trained(histoloop.Project(project).train(method, seed=seed))


@app.command()
def segment(
    source: Annotated[Path, Argument(metavar="PROJECT|MODEL", help="A project or a model file.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")],
    slides: Annotated[
        list[str] | None,
        Argument(metavar="[SLIDE]...", help="Names, files, folders or lists. By default, all."),
    ] = None,
    split: Annotated[str | None, Option(metavar="train|test", help="Only these slides.")] = None,
    formats: Formats = None,
    round: Round = None,
    slide_um_per_px: SlideScale = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Write each slide's map (OME-TIFF by default), an overlay picture, and areas.csv."""
    if source.is_file() and (split or round or not slides):
        raise HistoloopError(
            "A model file has no slides, splits or rounds of its own.\n"
            f"Name the slides to map, as in `histoloop segment {source} slides/ --out {out}`."
        )
    shared: dict[str, Any] = {
        "formats": formats or ["ome-tiff"],
        "slide_um_per_px": slide_um_per_px,
        "overwrite": overwrite,
    }

    def run() -> "Segmented":
        if source.is_file():
            model = histoloop.Model.load(source)
            return model.segment_to(out, slides or (), device=device or "auto", **shared)
        return histoloop.Project(source).segment(
            out, slides or (), split=cast("Split", split), round=round, device=device, **shared
        )

    _batch(run, lambda result: display.segmented(result, out))


@app.command()
def export(
    project: ProjectFolder,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write the labels here.")] = None,
    formats: Formats = None,
    model: Annotated[Path | None, Option(metavar="FILE", help="Write the model here.")] = None,
    round: Round = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the labels (GeoJSON by default), the model, or both."""
    if out is None and model is None:
        raise HistoloopError("There is nowhere to export to.\nPass --out DIR or --model FILE.")
    opened = histoloop.Project(project)
    if model:
        print(f"Wrote the model to {opened.export_model(model, round=round, overwrite=overwrite)}")
    if out:
        _batch(
            lambda: opened.export_labels(
                out, formats or ["geojson"], round=round, overwrite=overwrite
            ),
            lambda files: print(f"Wrote {count(len(files), 'file')} of labels to {out}"),
        )


@app.command()
def evaluate(
    project: ProjectFolder,
    truth: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Masks or GeoJSON. By default, the test slides' labels."),
    ] = None,
    mappings: Mappings = None,
    round: Round = None,
    json: Json = False,
) -> None:
    """Score the model on the test slides: IoU and Dice by class."""
    _batch(
        lambda: histoloop.Project(project).evaluate(
            truth, mapping=parse_mappings(mappings), round=round
        ),
        display.as_json if json else display.evaluation,
    )


@app.command()
def simulate(
    project: ProjectFolder,
    truth: Annotated[Path, Option(metavar="FOLDER", help="Masks or GeoJSON, named by slide.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the curves.")],
    rounds: Annotated[int, Option(metavar="N", help="Rounds in a run.")] = 3,
    n: Count = 8,
    strategies: Annotated[
        list[str] | None,
        Option("--strategy", metavar="S", help="Repeatable. By default, the project's and random."),
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="Runs of each strategy.")] = 5,
    mappings: Mappings = None,
    overwrite: Overwrite = False,
) -> None:
    """Play the reader from the truth, and write learning curves. The project is left as it is."""
    result = histoloop.Project(project).simulate(
        truth,
        rounds=rounds,
        n=n,
        strategies=strategies or (),
        seeds=seeds,
        mapping=parse_mappings(mappings),
        out=out,
        overwrite=overwrite,
    )
    display.simulation(result)
    print(f"\nWrote curves.csv and curves.png to {out}")


@app.command()
def status(project: ProjectFolder, json: Json = False) -> None:
    """Show the slides, the labels, and what to do next."""
    now = histoloop.Project(project).status()
    if json:
        display.as_json(now)
    else:
        display.status(now, project)
