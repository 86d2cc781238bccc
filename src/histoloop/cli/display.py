"""Results in words and plain tables."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, cast

from histoloop.errors import BatchError, count, some

if TYPE_CHECKING:
    from histoloop import Audit, Candidate, Evaluation, Model, Region, Status, Study
    from histoloop.evaluation.metrics import Spread
    from histoloop.project.catalog import Added
    from histoloop.project.importing import Imported
    from histoloop.project.segmenting import Segmented
    from histoloop.project.status import SlideStatus


_MOST_SLIDE_ROWS = 40


def batch[T](run: Callable[[], T], show: Callable[[T], object]) -> None:
    """Show what a batch made, also when part of it failed."""
    try:
        show(run())
    except BatchError as error:
        if error.result:
            show(cast(T, error.result))
        raise


def as_json(value: object) -> None:
    print(json.dumps(value, default=asdict, indent=2))


def created(now: Status, project: Path) -> None:
    print(f"Made the project {project} with {_slide_counts(now)}.")
    print(f"Classes: {', '.join(f'{c.name} ({c.value})' for c in now.classes)}.")
    print(_scale(now))
    print(f"Next: {_next_step(now, project)}")


def added(result: Added) -> None:
    for verb, names in (
        ("Added", result.new),
        ("Updated", result.updated),
        ("Restored", result.restored),
    ):
        if names:
            print(f"{verb} {count(len(names), 'slide')}: {some(names)}.")
    if not (result.new or result.updated or result.restored):
        print("No slide was added or changed.")


def regions(found: Sequence[Region], out: Path | None) -> None:
    if not found:
        print("No region is open.")
        return
    table(
        ("region", "slide", "x", "y", "width", "height", "reason"),
        ((r.number, r.slide, *astuple(r.box), r.reason) for r in found),
    )
    if out:
        print(f"\nOpen each .regions file in {out} on its slide. In QuPath, drag it there.")


def audit_regions(found: Sequence[Region], out: Path | None) -> None:
    regions(found, out)
    if found:
        print("\nLabel all of each region, glass too, without looking at its map.")
    else:
        print("`histoloop evaluate` scores the audit, and a larger -n adds to it.")


def candidates(found: Sequence[Candidate]) -> None:
    if not found:
        print("No candidate is listed. Any that were labelled or suggested are left out.")
        return
    table(
        ("candidate", "slide", "x", "y", "width", "height"),
        ((c.number, c.slide, *astuple(c.box)) for c in found),
    )
    if found[0].imported:
        print("\nEvery strategy chooses among these, until --clear withdraws them.")


def sheet(path: Path) -> None:
    print(f"Wrote a picture of each candidate's map, and {path}")
    print(
        "Grade each class that is present, leave the others empty, and pass the sheet to `grade`."
    )


def imported(results: Sequence[Imported]) -> None:
    for result in results:
        areas = ", ".join(f"{mm2:.3g} mm² {name}" for name, mm2 in result.mm2.items())
        note = " (as before)" if areas and not result.changed else ""
        slide = result.slide + " (a new slide)" * result.new_slide
        print(f"{result.file.name} -> {slide}: {areas or 'no labels'}{note}")


def would_import(results: Sequence[Imported]) -> None:
    for result in results:
        imported([result])
        if result.read_as:
            print("  " + some([f"{name!r} is {to}" for name, to in result.read_as.items()], 20))
        if result.downsample:
            print(f"  Each of its pixels is {result.downsample:.4g} of the slide's across.")
        if result.picture:
            print(f"  {result.picture}")
    print("Nothing was imported. Check the pictures, then run this again without --dry-run.")


def trained(model: Model) -> None:
    card = model.card
    print(f"Round {card.round} is closed. Its model is {model.id}.\n")
    table(
        ("class", "labelled mm²", "IoU on held-back labels"),
        (
            (name, f"{mm2:.3g}", score(card.validation_iou.get(name)))
            for name, mm2 in card.labelled_mm2.items()
        ),
    )
    if not card.validation_iou:
        print("\nThere are too few labels to hold any back for a score.")
    else:
        print("\nThis score is harsh, above all on a class that is labelled on few slides.")
    for stage in card.stages:
        if stage.steps < stage.planned:
            print(
                f"\n{stage.name} ran out of time after {stage.steps:,} of {stage.planned:,} steps."
            )
    glass = {c.name for c in model.classes if c.id == card.glass_class and card.skip_glass}
    for name in model.unlabelled_classes:
        effect = "comes from bare glass alone" if name in glass else "will not appear in maps"
        print(f"\n{name!r} has no labels yet, so it {effect}.")


def segmented(result: Segmented, out: Path) -> None:
    if result.areas:
        slides = count(len(result.areas), "slide")
        print(f"Wrote {count(len(result.files), 'file')} for {slides}, with areas.csv, to {out}")


def evaluation(scores: Evaluation, truth: Path | None) -> None:
    from histoloop.evaluation.metrics import SITE_CAVEAT

    pooled = scores.pooled.classes.items()
    rows = [(name, score, scores.over_slides.classes[name]) for name, score in pooled]
    rows.append(("(mean)", scores.pooled.mean, scores.over_slides.mean))
    against = f"the truth in {truth}" if truth else "their labels, where they have any"
    slides = count(len(scores.slides), "test slide")
    print(f"Model {scores.model} on {slides}, against {against}\n")
    table(
        ("class", "IoU, pooled", "Dice, pooled", "IoU, over slides", "Dice, over slides"),
        (
            (name, score(s.iou), score(s.dice), _spread(o.iou), _spread(o.dice))
            for name, s, o in rows
        ),
    )
    print("\nOver slides, the last row averages each slide's own mean, not the rows above.")
    if scores.sites:
        print("\nBy site\n")
        table(
            ("site", "slides", "class", "IoU, pooled", "Dice, pooled"),
            (
                (site, len(own.slides), name, score(s.iou), score(s.dice))
                for site, own in scores.sites.items()
                for name, s in [*own.pooled.classes.items(), ("(mean)", own.pooled.mean)]
            ),
        )
        print(f"\n{SITE_CAVEAT}")
        if siteless := scores.slides.keys() - {
            s for own in scores.sites.values() for s in own.slides
        }:
            print(f"With no site: {some(sorted(siteless))}.")
    if scores.audit:
        _audit(scores.audit)


def _audit(audit: Audit) -> None:
    sample = audit.sample
    print(
        f"\nBlind audit: {sample.regions} of {count(sample.drawn, 'random region')}, on "
        f"{count(sample.slides, 'slide')}\n"
    )
    table(
        ("class", "estimated IoU, by area (95% interval)"),
        [*audit.classes.items(), ("(mean)", audit.mean)],
    )
    if audit.earlier:
        print()
        table(
            ("earlier round", "labelled mm²", "mean IoU", "gain since"),
            ((r.round, f"{r.labelled_mm2:.3g}", r.mean, r.gain) for r in audit.earlier),
        )
    print("", audit.advice, *audit.caveats, sep="\n")


def simulation(result: Study) -> None:
    print(f"Test mean IoU, as mean ± SD of {count(len({p.seed for p in result.points}), 'seed')}\n")
    table(
        ("method, strategy", "round", "regions", "labelled mm²", "grades", "pooled", "over slides"),
        (
            (
                *(s.arm, s.round, f"{s.regions:g}", f"{s.labelled_mm2:.3g}", f"{s.grades:.0f}"),
                *(_spread(s.pooled), _spread(s.over_slides)),
            )
            for s in result.summary
        ),
    )
    if any(point.arm.oracle for point in result.points):
        print("\nAn oracle's labels were chosen with the help of truth that was not yet revealed.")


def status(now: Status, project: Path) -> None:
    model = f"; the {'pinned' if now.pinned_round else 'latest'} model is {now.model}" * bool(
        now.model
    )
    print(f"{project}: {_slide_counts(now)}; {count(now.rounds, 'round')} closed{model}.")
    print(_scale(now) + "\n")
    table(
        ("class", "value", "labelled mm²"),
        ((c.name, c.value, f"{c.labelled_mm2:.3g}") for c in now.classes),
    )
    print()
    # In a long list, the slides that need attention must not be the ones that are cut.
    shown = sorted(now.slides, key=lambda slide: not _notes(slide))[:_MOST_SLIDE_ROWS]
    table(
        ("slide", "split", "pixels", "µm/px", "embedded", "glass", "labelled mm²", ""),
        (
            (
                *(s.name, s.split, f"{s.width} × {s.height}", f"{s.um_per_px:.4g}"),
                *(f"{int(s.embedded * 100)}%", "-" if s.glass is None else f"{s.glass:.0%}"),
                *(f"{s.labelled_mm2:.3g}", _notes(s)),
            )
            for s in shown
        ),
    )
    if hidden := len(now.slides) - len(shown):
        print(f"and {hidden} more, which --json lists.")
    if now.removed:
        print(f"Removed: {some(now.removed)}.")
    print(f"\nNext: {_next_step(now, project)}")


def serving(link: str, browser: bool) -> None:
    print(f"The workbench is at {link}\nLeave this running. Ctrl+C stops it.")
    if "#invitation=" in link:
        print("That link is yours alone: it sets the owner's password. Then invite the others.")
    sys.stdout.flush()
    # With no display, Python would start a text browser in the terminal.
    if browser and sys.stdout.isatty() and (sys.platform != "linux" or os.environ.get("DISPLAY")):
        import webbrowser

        webbrowser.open(link)


def _slide_counts(now: Status) -> str:
    tests = sum(slide.split == "test" for slide in now.slides)
    return f"{count(len(now.slides), 'slide')} ({len(now.slides) - tests} train, {tests} test)"


def _scale(now: Status) -> str:
    settings = now.settings
    scale = settings.get(settings["method"], settings)["um_per_px"]
    text = "Method: {method}, at {0:g} µm/px. Regions: {region_um:g} µm. Encoder: {encoder}."
    return text.format(scale, **settings)


def _next_step(now: Status, project: Path) -> str:
    folder = shlex.quote(project.as_posix()).replace("'", '"')
    if any(slide.missing for slide in now.slides):
        return f"reconnect the missing slides' drive, or histoloop add {folder} NEW-FOLDER"
    if now.open_regions:
        return (
            f"label {count(now.open_regions, 'open region')}, then histoloop import {folder} FILES"
        )
    if now.labels_changed and any(c.labelled_mm2 for c in now.classes):
        return f"histoloop train {folder}"
    more = f"histoloop suggest {folder} --out regions"
    if now.model:
        return f"{more}, or histoloop segment {folder} --out maps"
    return f"histoloop serve {folder}, or to label in QuPath, {more}"


def _notes(slide: SlideStatus) -> str:
    notes = {
        "file not found": slide.missing,
        f"{slide.unread_mm2:.3g} mm² unread": slide.unread_mm2,
        "labels of an earlier scan held out": slide.labels_held_out,
    }
    return "; ".join(note for note, applies in notes.items() if applies)


def score(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _spread(spread: Spread) -> str:
    return score(spread.mean) + ("" if spread.sd is None else f" ± {spread.sd:.3f}")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths, strict=True)).rstrip())
