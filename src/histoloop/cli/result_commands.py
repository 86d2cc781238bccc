"""Commands that write maps, labels and scores."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Option, Typer

import histoloop
from histoloop.cli import display
from histoloop.cli.display import batch
from histoloop.cli.options import (
    Cluster,
    Count,
    Device,
    Formats,
    Json,
    Mappings,
    Minutes,
    OnlySplit,
    Overwrite,
    ProjectFolder,
    Round,
    SlideScale,
    SmallestHole,
    SmallestIsland,
    Truth,
    parse_mappings,
)
from histoloop.errors import HistoloopError, count

if TYPE_CHECKING:
    from histoloop.project.segmenting import Segmented
    from histoloop.project.slide_list import Split

app = Typer()


@app.command()
def segment(
    source: Annotated[Path, Argument(metavar="PROJECT|MODEL", help="A project or a model file.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")],
    slides: Annotated[
        list[str] | None,
        Argument(metavar="SLIDE", help="Names, files, folders or lists. By default, all."),
    ] = None,
    split: OnlySplit = None,
    formats: Formats = None,
    round: Round = None,
    slide_um_per_px: SlideScale = None,
    device: Device = None,
    smallest_island: SmallestIsland = 0,
    smallest_hole: SmallestHole = 0,
    overwrite: Overwrite = False,
    cluster: Cluster = None,
    shortcut: Annotated[
        bool,
        Option(
            help="Save time on slides outside the project by guessing the features of plain "
            "tissue, where a trial shows that this changes little."
        ),
    ] = True,
) -> None:
    """Write each slide's map (OME-TIFF by default), an overlay picture, and areas.csv."""
    if not source.exists():
        raise HistoloopError(f"{source} does not exist.\nGive a project's folder or a model file.")
    if source.is_file() and (split or round or not slides):
        raise HistoloopError(
            "A model file has no slides, splits or rounds of its own.\n"
            f"Name the slides to map, as in `histoloop segment {source} slides/ --out {out}`."
        )
    shared: dict[str, Any] = {
        "formats": formats or ["ome-tiff"],
        "slide_um_per_px": slide_um_per_px,
        "smallest_island_um2": smallest_island,
        "smallest_hole_um2": smallest_hole,
        "overwrite": overwrite,
        "cluster": cluster,
        "shortcut": shortcut,
    }

    def run() -> Segmented:
        if source.is_file():
            model = histoloop.Model.load(source)
            return model.segment_to(out, slides or (), device=device or "auto", **shared)
        return histoloop.Project(source).segment(
            out, slides or (), split=cast("Split", split), round=round, device=device, **shared
        )

    batch(run, lambda result: display.segmented(result, out))


@app.command()
def export(
    project: ProjectFolder,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write the labels here.")] = None,
    formats: Formats = None,
    model: Annotated[Path | None, Option(metavar="FILE", help="Write the model here.")] = None,
    reader: Annotated[
        str | None, Option(metavar="NAME", help="Only this reader's labels, and not the fusion.")
    ] = None,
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
        batch(
            lambda: opened.export_labels(
                out, formats or ["geojson"], round=round, reader=reader, overwrite=overwrite
            ),
            lambda files: print(f"Wrote {count(len(files), 'file')} of labels to {out}"),
        )


@app.command()
def evaluate(
    project: ProjectFolder,
    truth: Truth = None,
    mappings: Mappings = None,
    round: Round = None,
    json: Json = False,
) -> None:
    """Score the model on the test slides: by class, by site, and from the blind audit."""
    batch(
        lambda: histoloop.Project(project).evaluate(
            truth, mapping=parse_mappings(mappings), round=round
        ),
        display.as_json if json else lambda scores: display.evaluation(scores, truth),
    )


@app.command()
def simulate(
    project: ProjectFolder,
    truth: Annotated[Path, Option(metavar="FOLDER", help="Masks or annotations, named by slide.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the curves.")],
    rounds: Annotated[int, Option(metavar="N", help="Rounds in a run.")] = 3,
    n: Count = None,
    strategies: Annotated[
        list[str] | None,
        Option("--strategy", metavar="S", help="Repeatable. By default, the project's and random."),
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="Runs of each strategy.")] = 5,
    methods: Annotated[
        list[str] | None,
        Option("--method", metavar="M", help="Repeatable. By default, the project's."),
    ] = None,
    start: Annotated[
        str | None,
        Option(
            metavar="random:N|boundary:N|FILE",
            help="Regions that every run labels before its rounds.",
        ),
    ] = None,
    reveal_slides: Annotated[
        str | None, Option(metavar="N|all", help="Label whole slides, in place of rounds.")
    ] = None,
    reveal_patches: Annotated[
        int | None, Option(metavar="N", help="On those slides, label only N patches a class.")
    ] = None,
    minutes: Minutes = None,
    mappings: Mappings = None,
    overwrite: Overwrite = False,
) -> None:
    """Play the reader from the truth, and write learning curves. Your labels are untouched."""
    slides: Any = reveal_slides and reveal_slides.strip().lower()
    result = histoloop.Project(project).simulate(
        truth,
        rounds=rounds,
        n=n,
        strategies=strategies or (),
        methods=methods or (),
        seeds=seeds,
        start=start,
        reveal_slides=int(slides) if slides and slides.isdecimal() else slides,
        reveal_patches=reveal_patches,
        minutes=minutes,
        mapping=parse_mappings(mappings),
        out=out,
        overwrite=overwrite,
    )
    display.simulation(result)
    print(f"\nWrote curves.csv and curves.png to {out}. `histoloop report` shows far more.")


@app.command()
def report(
    project: ProjectFolder,
    out: Annotated[Path, Option(metavar="FILE.html", help="Where to write.")],
    truth: Truth = None,
    mappings: Mappings = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one page on the project's rounds and simulations, with each table also as CSV."""
    opened = histoloop.Project(project)
    page = opened.report(out, truth, mapping=parse_mappings(mappings), overwrite=overwrite)
    print(f"Wrote {page}, and its tables to {page.with_name(page.stem + '-tables')}")
