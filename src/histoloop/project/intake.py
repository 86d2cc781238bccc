"""Adding the slides in a folder that a stranger filled."""

from dataclasses import replace
from itertools import count
from pathlib import Path

from histoloop.errors import HistoloopError, SlideError
from histoloop.geometry import Grid
from histoloop.project.opening import Opened, open_slides
from histoloop.project.slide_list import Listing, same_name_key
from histoloop.project.workspace import Workspace
from histoloop.slides.companions import files_of
from histoloop.slides.discovery import scan_folder
from histoloop.slides.naming import slide_name
from histoloop.slides.slide import Slide

# A whole 75 × 25 mm slide has 30,000 million at 40×, and 470 million at 2 µm/px.
_MOST_PIXELS, _MOST_WORKING_PIXELS, _LONGEST_SIDE = 10**11, 2 * 10**9, 10**6
_MOST_SLIDES = 200
_THUMBNAIL_PIXELS, _THUMBNAIL_SECONDS = 400, 120


def take_in(
    workspace: Workspace, folder: Path, um_per_px: float | None, patient: str, site: str
) -> tuple[list[int], list[str]]:
    """The ids of the slides that joined the project, and why each of the others did not.

    No slide that is already in the project is changed, whatever the files are called.
    """
    _check_references(folder)
    said = Listing(folder, patient.strip() or None, site=site.strip() or None)
    listings = [
        replace(said, path=path, called=None if name in (folder.name, slide_name(path)) else name)
        for path, name in scan_folder(folder).slides.items()
    ]
    _check_count(len(listings))
    opened, problems = open_slides(listings, um_per_px)
    _check_count(len(opened) + len(problems))  # A file may have many scenes.
    problems = [_for_a_browser(problem) for problem in problems]
    ids = []
    for item in opened:
        try:
            _check_size(item.slide, workspace.settings.um_per_px)
            _check_readable(item.slide)
            ids.append(_add(workspace, item))
        except HistoloopError as error:
            problems.append(str(error))
    return ids, problems


def _check_count(slides: int) -> None:
    if not 0 < slides <= _MOST_SLIDES:
        raise HistoloopError(
            f"There are {slides or 'no'} slides among these files.\n"
            f"Send from 1 to {_MOST_SLIDES} at once, each with all of its files."
        )


def _check_references(folder: Path) -> None:
    """Before any library opens one of them: a slide's header may name any file on the server."""
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        if not all(other.resolve().is_relative_to(folder.resolve()) for other in files_of(file)):
            raise SlideError(
                f"{file.name} refers to a file outside the upload.\n"
                "Export it again as one slide, and send all of its files."
            )


def _check_size(slide: Slide, working_um_per_px: float) -> None:
    width, height = slide.box.width, slide.box.height
    working = width * height * (slide.um_per_px / working_um_per_px) ** 2
    if (
        width * height > _MOST_PIXELS
        or working > _MOST_WORKING_PIXELS
        or max(width, height) > _LONGEST_SIDE
    ):
        raise SlideError(
            f"{slide.path.name} is too large, with {width:,} × {height:,} px at "
            f"{slide.um_per_px:.3g} µm/px.\nCheck its pixel size, or send it in parts."
        )


def _check_readable(slide: Slide) -> None:
    step = max(1, max(slide.box.width, slide.box.height) / _THUMBNAIL_PIXELS)
    if slide.read(Grid.about(slide.box, step), True, _THUMBNAIL_SECONDS).unread.mean() > 0.5:
        raise SlideError(
            f"Most of {slide.path.name} cannot be decoded.\nCopy it again, with all of its files."
        )


def _add(workspace: Workspace, item: Opened) -> int:
    catalog, slide = workspace.catalog, item.slide
    with workspace.lock("intake", "adding an upload"):
        entries = catalog.all()
        for entry in entries:
            if entry.slide.scan.fingerprint == slide.scan.fingerprint:
                if entry.slide.path == slide.path and not entry.removed:
                    return entry.id  # The server stopped before it could say so.
                raise SlideError(
                    f"{slide.path.name} was added before, as Slide {entry.id}.\n"
                    + ("Ask the owner to restore it." if entry.removed else "Open that one.")
                )
        taken = {same_name_key(entry.name) for entry in entries}
        names = (slide.name + f"-{n}" * (n > 1) for n in count(1))
        name = next(name for name in names if same_name_key(name) not in taken)
        catalog.add([item._replace(slide=replace(slide, name=name))])
    return next(entry.id for entry in catalog.all() if entry.name == name)


def _for_a_browser(problem: str) -> str:
    cause, _, fix = problem.partition("\n")
    return f"{cause}\nGive its µm per pixel, and send it again." if "um_per_px" in fix else problem
