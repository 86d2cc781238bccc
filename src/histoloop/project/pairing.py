"""Pairing label files with slides by their names."""

import re
from collections.abc import Sequence
from pathlib import Path

from histoloop.errors import HistoloopError
from histoloop.labels.formats import PROBABILITIES, ending_of
from histoloop.labels.formats.documents import is_other_xml
from histoloop.project.catalog import by_any_name
from histoloop.project.entry import Entry
from histoloop.project.slide_list import same_name_key
from histoloop.slides.naming import LABELS_SUFFIX

ALIGNMENT_ENDING = ".alignment.png"
_PICTURES = (".overlay.png", ".glass.png", ALIGNMENT_ENDING, PROBABILITIES.ending)


def label_files(folder: Path, entries: Sequence[Entry]) -> list[Path]:
    """The files in a folder that may hold labels: not the slides, nor pictures of them."""
    slides = {entry.slide.path.resolve() for entry in entries}
    return [
        path
        for path in sorted(folder.iterdir(), key=_counting_order)
        if ending_of(path)
        and path.is_file()
        and not path.name.startswith(".")
        and not path.name.endswith(_PICTURES)
        and path.resolve() not in slides
        and not is_other_xml(path)
    ]


def stem_of(file: Path) -> str:
    return file.name[: -len(ending)] if (ending := ending_of(file)) else file.stem


def _counting_order(path: Path) -> list[str]:
    """Later files lie over earlier ones, so a.round10 must follow a.round9, and that a."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), stem_of(path).casefold()), path.name]


class Pairing:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._by_name = by_any_name(entries)

    def find(self, file: Path, stem: str = "") -> Entry | None:
        """`stem` is the part of the file's name that names the slide, if not all of it does."""
        stem = same_name_key(stem or stem_of(file))
        while stem not in self._by_name and LABELS_SUFFIX.search(stem):
            stem = LABELS_SUFFIX.sub("", stem)
        return self._by_name.get(stem)

    def slide_of(self, file: Path, stem: str = "") -> Entry:
        if entry := self.find(file, stem):
            return entry
        raise HistoloopError(
            f"{file.name} is not named after a slide of the project.\n"
            "Rename it, or import it alone with --slide NAME. For crops, import their CSV list."
        )
