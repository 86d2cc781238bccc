"""Why a file is refused as a slide, in the same words for every format."""

from pathlib import Path

from histoloop.errors import SlideError


def fluorescence(path: Path, evidence: str) -> SlideError:
    return SlideError(
        f"{path.name} is a fluorescence image: {evidence}.\n"
        "histoloop maps brightfield slides, such as H&E and IHC. Leave this one out."
    )


def incomplete(path: Path, lack: str) -> SlideError:
    return SlideError(
        f"{path.name} is incomplete: {lack}.\n"
        "Copy it again from the scanner or archive, with all its files and folders under the "
        "names that they had."
    )


def cut_short(path: Path, part: Path | None = None) -> SlideError:
    return incomplete(path, f"{'the file' if part in (None, path) else part} is cut short")


def stack(path: Path, planes: int) -> SlideError:
    return SlideError(
        f"{path.name} is a stack of {planes} focal planes, times or pages.\n"
        "Export the sharpest one as a pyramidal RGB TIFF."
    )


def no_tissue_image(path: Path) -> SlideError:
    return SlideError(
        f"{path.name} holds only a label or an overview, and no scan of the tissue.\n"
        "Copy the rest of the slide, or leave it out."
    )
