"""Commands for the server, its accounts, and several readers' labels."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import histoloop
from histoloop.cli import display
from histoloop.cli.options import Json, ProjectFolder

app = Typer()

_Name = Annotated[str, Argument(metavar="NAME", help="The person's name.")]


@app.command()
def serve(
    project: ProjectFolder,
    host: Annotated[str, Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="By default, the same as last time.")
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the link.")] = False,
    owner: Annotated[
        str | None, Option(metavar="NAME", help="Share the project. From then on, all sign in.")
    ] = None,
    url: Annotated[
        str | None,
        Option("--url", metavar="URL", help="The address that people use, behind a proxy."),
    ] = None,
) -> None:
    """Open the workbench: label, grade and download in the browser."""
    histoloop.serve(
        project,
        host,
        port,
        lambda link: display.serving(link, not no_browser),
        owner=owner,
        url=url,
    )


@app.command()
def invite(
    project: ProjectFolder,
    name: _Name,
    role: Annotated[
        str | None, Option(metavar="R", help="owner, reader or viewer. A newcomer is a reader.")
    ] = None,
    neutral: Annotated[
        bool | None,
        Option(
            "--neutral-names/--real-names", help="Show slides by number, as a reader is at first."
        ),
    ] = None,
    days: Annotated[float, Option(metavar="N", help="How long the link lasts.")] = 7,
) -> None:
    """Print a link with which someone joins a shared project, or sets a new password."""
    print(histoloop.Accounts(project).invite(name, role, neutral=neutral, days=days))


@app.command()
def revoke(project: ProjectFolder, name: _Name) -> None:
    """End someone's access to a shared project. Their labels stay."""
    histoloop.Accounts(project).revoke(name)
    print(f"{name} can no longer sign in.")


@app.command()
def accounts(project: ProjectFolder, json: Json = False) -> None:
    """List a shared project's accounts."""
    everyone = histoloop.Accounts(project).all().values()
    if json:
        display.as_json([account.to_json() for account in everyone])
        return
    display.table(
        ("name", "role", "slide names", "access", "link ends"),
        (
            (
                *(a.name, a.role, "neutral" if a.neutral else "real"),
                "revoked" if a.revoked else "joined" if a.joined else "invited",
                f"{datetime.fromtimestamp(a.invited_until):%Y-%m-%d %H:%M}"
                if a.invited_until
                else "",
            )
            for a in everyone
        ),
    )


@app.command()
def agreement(project: ProjectFolder, json: Json = False) -> None:
    """Dice and kappa for each pair of readers, and the places where they differ most."""
    found, score = histoloop.Project(project).agreement(), display.score
    if json:
        display.as_json(found)
        return
    if not found.pairs:
        print("No two readers have labelled the same tissue. See `import --reader`.")
        return
    display.table(
        ("reader", "other", "mm²", "kappa", *(f"Dice, {name}" for name in found.pairs[0].dice)),
        (
            (*pair.readers, f"{pair.mm2:.3g}", score(pair.kappa), *map(score, pair.dice.values()))
            for pair in found.pairs
        ),
    )
    print(f"\nFleiss's kappa is {score(found.kappa)} over {found.mm2:.3g} mm².")
    print(f"Labels are fused by {found.fusion}; `histoloop fuse` changes that.")
    if largest := found.disputes[:10]:
        print("\nThe largest disagreements:\n")
        display.table(
            ("slide", "x", "y", "mm²", "readers"),
            ((d.slide, d.box.x, d.box.y, f"{d.mm2:.2g}", ", ".join(d.readers)) for d in largest),
        )


@app.command()
def fuse(
    project: ProjectFolder,
    rule: Annotated[str, Argument(metavar="vote|staple", help="staple weighs readers by skill.")],
) -> None:
    """Choose how several readers' labels become the one set that is trained on and exported."""
    histoloop.Project(project).fuse(rule)
    print(f"Labels are now fused by {rule.strip().lower()}. Each reader's own are kept.")


@app.command()
def backup(
    project: ProjectFolder, out: Annotated[Path, Option(metavar="DIR", help="A new folder.")]
) -> None:
    """Copy a project as it is at one moment, even while it is being served."""
    print(f"The backup is a project of its own: {histoloop.Project(project).backup(out)}")
