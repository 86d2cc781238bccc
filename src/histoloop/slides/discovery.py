"""Finding the slides in a folder."""

import logging
import os
from pathlib import Path

from histoloop.errors import SlideError, count, some
from histoloop.slides.backends import backends_for
from histoloop.slides.isolation import decode

log = logging.getLogger(__name__)

# A folder with one of these holds what histoloop wrote: maps and pictures, not slides.
OUTPUT_RECORD = ".histoloop-outputs"
_NOTES = (".csv", ".tsv", ".txt", ".md", ".json", ".geojson", ".xml", ".db", ".ini")


def find_slides(folder: Path) -> list[Path]:
    """The slide files in a folder and those below it, sorted. A multi-file slide counts once."""
    slides: list[Path] = []
    left_out: list[str] = []
    for parent, folders, names in os.walk(folder):
        files = [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
        companions = {path.stem for path in files if path.suffix.lower() == ".mrxs"}
        folders[:] = sorted(f for f in folders if f not in companions and not f.startswith("."))
        written = written_by_histoloop(Path(parent))
        files = [path for path in files if path.name not in written]
        found = _one_file_a_slide([path for path in files if backends_for(path)])
        slides += found
        left_out += [
            p.name for p in files if not backends_for(p) and p.suffix.lower() not in _NOTES
        ]
    if left_out:
        log.info(
            "Left out %s of no slide format: %s.", count(len(left_out), "file"), some(left_out)
        )
    return slides


def written_by_histoloop(folder: Path) -> dict[str, set[str]]:
    """The digests of what histoloop has written in a folder, by file name."""
    written: dict[str, set[str]] = {}
    if (record := folder / OUTPUT_RECORD).exists():
        for line in record.read_text("utf-8", "replace").splitlines():
            digest, _, name = line.partition("  ")
            written.setdefault(name, set()).add(digest)
    return written


def _one_file_a_slide(files: list[Path]) -> list[Path]:
    # A Hamamatsu VMS or VMU slide keeps its pixels in JPEG files that start with its name.
    indexes = tuple(path.stem for path in files if path.suffix.lower() in (".vms", ".vmu"))
    files = [p for p in files if not (p.suffix.lower() == ".jpg" and p.name.startswith(indexes))]
    # Each level of a DICOM slide is a file, and any of them opens the whole series.
    series = {
        _dicom_series(path): path for path in reversed(files) if path.suffix.lower() == ".dcm"
    }
    return [p for p in files if p.suffix.lower() != ".dcm" or p in series.values()]


def _dicom_series(path: Path) -> object:
    try:
        return decode("dicom_series", path, seconds=180)
    except SlideError:
        return path  # Adding it reports why it does not open.
