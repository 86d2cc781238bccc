"""Commands of the loop: choosing regions, labelling and training."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import histoloop
from histoloop.cli import display
from histoloop.cli.display import batch
from histoloop.cli.options import (
    Count,
    Device,
    Json,
    Mappings,
    Minutes,
    Overwrite,
    ProjectFolder,
    Reader,
    RegionFormats,
    RegionsOut,
    Round,
    Seed,
    SlideName,
    parse_mappings,
)
from histoloop.errors import HistoloopError, count

app = Typer()


@app.command()
def suggest(
    project: ProjectFolder,
    n: Count = None,
    strategy: Annotated[
        str | None, Option(metavar="S", help="coverage, least-confidence, graded or random.")
    ] = None,
    seed: Seed = 0,
    out: RegionsOut = None,
    formats: RegionFormats = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Choose the regions most worth labelling."""
    regions = histoloop.Project(project).suggest(
        n, strategy=strategy, seed=seed, out=out, formats=_for(out, formats), overwrite=overwrite
    )
    if json:
        display.as_json([region.to_json() for region in regions])
    else:
        display.regions(regions, out)


@app.command()
def audit(
    project: ProjectFolder,
    n: Annotated[
        int | None, Option("-n", metavar="N", help="Regions in the whole audit: 30 at first.")
    ] = None,
    seed: Seed = 0,
    hold_out: Annotated[
        bool,
        Option("--hold-out", help="With no test slides, set aside patients that have no labels."),
    ] = False,
    out: RegionsOut = None,
    formats: RegionFormats = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Draw random test regions to label blind. From them, evaluate says when to stop."""
    opened = histoloop.Project(project)
    formats = _for(out, formats)
    if hold_out:
        opened.hold_out(seed)
    regions = opened.audit(n, seed, out, formats=formats, overwrite=overwrite)
    if json:
        display.as_json([region.to_json() for region in regions])
    else:
        display.audit_regions(regions, out)


def _for(out: Path | None, formats: list[str] | None) -> list[str]:
    if formats and not out:
        raise HistoloopError("--format is for files of regions.\nAdd --out DIR.")
    return formats or ["geojson"]


@app.command()
def skip(project: ProjectFolder, regions: Annotated[list[int], Argument(metavar="REGION")]) -> None:
    """Turn down suggested regions, by number. Their look-alikes become less likely."""
    histoloop.Project(project).skip(*regions)
    print(f"Skipped {count(len(regions), 'region')}. `histoloop suggest` gives others.")


@app.command("import")
def import_labels(
    project: ProjectFolder,
    files: Annotated[list[Path], Argument(metavar="FILE|FOLDER")],
    slide: SlideName = None,
    mappings: Mappings = None,
    reader: Reader = "default",
    replace: Annotated[
        bool, Option("--replace", help="Drop earlier labels that the same file no longer has.")
    ] = False,
    settle: Annotated[
        bool, Option("--settle", help="They are rulings, which lie over every reader's labels.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Import nothing: show what would be, with pictures.")
    ] = False,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="For those pictures. By default, PROJECT/import-preview."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Import labels from QuPath, ASAP, ImageScope, HALO, DSA, masks, or a CSV list of crops."""
    batch(
        lambda: histoloop.Project(project).import_labels(
            files,
            slide=slide,
            mapping=parse_mappings(mappings),
            reader=reader,
            replace=replace,
            settle=settle,
            dry_run=dry_run,
            out=out,
            overwrite=overwrite,
        ),
        display.would_import if dry_run else display.imported,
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
def merge(
    project: ProjectFolder,
    classes: Annotated[list[str], Argument(metavar="CLASS")],
    into: Annotated[str, Option(metavar="CLASS", help="The class that stays.")],
) -> None:
    """Read some classes' labels as another's from now on. It can be undone."""
    opened = histoloop.Project(project)
    opened.merge_classes(classes, into)
    print(f"The classes are now: {', '.join(c.name for c in opened.classes)}.")


@app.command()
def train(
    project: ProjectFolder,
    method: Annotated[
        str | None, Option(metavar="M", help="frozen, fixmatch, unet or fcn.")
    ] = None,
    minutes: Minutes = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Learn from the labels, and close the round."""
    opened = histoloop.Project(project)
    display.trained(opened.train(method, seed=seed, minutes=minutes, device=device))
    if pinned := opened.pinned_round:
        print(f"\nMaps still use round {pinned}, which is pinned. See `histoloop pin --clear`.")


@app.command()
def pin(
    project: ProjectFolder,
    round: Round = None,
    clear: Annotated[bool, Option("--clear", help="Use the latest model again.")] = False,
) -> None:
    """Keep one model for maps and scores, whatever is trained later."""
    opened = histoloop.Project(project)
    if clear:
        opened.unpin()
    print("Maps use the latest model." if clear else f"Round {opened.pin(round)} is pinned.")


@app.command()
def candidates(
    project: ProjectFolder,
    files: Annotated[list[Path] | None, Argument(metavar="FILE|FOLDER")] = None,
    slide: SlideName = None,
    clear: Annotated[bool, Option("--clear", help="Withdraw the candidates so far.")] = False,
) -> None:
    """List or import regions that a pathologist chose. Every strategy then picks among them."""
    opened = histoloop.Project(project)
    if clear:
        opened.clear_candidates()
    if files:
        opened.import_candidates(files, slide=slide)
    display.candidates(opened.candidates)


@app.command()
def grade(
    project: ProjectFolder,
    sheets: Annotated[list[Path] | None, Argument(metavar="SHEET.csv")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the candidates' maps, and an empty sheet.")
    ] = None,
    reader: Reader = "default",
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Have readers grade the latest maps, for the strategy graded: write a sheet, or read one."""
    if bool(sheets) == bool(out):
        raise HistoloopError(
            "grade either writes a sheet or reads one.\nPass --out DIR, or the filled-in sheet."
        )
    opened = histoloop.Project(project)
    if out:
        batch(lambda: opened.write_grade_sheet(out, seed=seed, overwrite=overwrite), display.sheet)
    else:
        rows = count(opened.import_grades(sheets or (), reader=reader), "row")
        print(f"Read {rows} of grades. `suggest --strategy graded` gives the worst.")
