"""Opening JSON and XML label files, and telling whose they are by what they hold."""

import gzip
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from histoloop.errors import LabelFileError
from histoloop.labels.formats import aperio, asap, dsa, geojson
from histoloop.labels.formats.contents import Drawing, Place
from histoloop.slides.slide import Slide

_MOST_BYTES = 1_000_000_000
_BY_ROOT = {"ASAP_Annotations": asap.read, "Annotations": aperio.read}
# What parsers raise, and what a reader does where a part is missing or is of another type.
_DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError, RuntimeError),
    *(SyntaxError, EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error),
)


def read_json(path: Path, slide: Slide, place: Place | None) -> Drawing:
    with _reading(path, "GeoJSON or Digital Slide Archive JSON"):
        content = _json_in(path)
        read = dsa.read if dsa.is_annotation(content) else geojson.read
        return read(content, slide).drawing(place)


def read_xml(path: Path, slide: Slide, place: Place | None) -> Drawing:
    with _reading(path, "ASAP, ImageScope or HALO XML"):
        if (root := _root_of(path)) not in _BY_ROOT:
            raise ValueError(f"it starts with <{root[:80]}>")
        return _BY_ROOT[root](path, slide).drawing(place)


def is_other_xml(path: Path) -> bool:
    """True of sound XML that holds no annotations, such as a scanner leaves beside a slide."""
    try:
        return path.suffix.lower() == ".xml" and _root_of(path) not in _BY_ROOT
    except (*_DAMAGE, OSError):
        return False


def _root_of(path: Path) -> str:
    """It also refuses entities, which are declared before the root. So readers can parse fast."""
    from defusedxml.ElementTree import iterparse

    with path.open("rb") as file:
        return str(next(iterparse(file, ["start"]))[1].tag)


def _json_in(path: Path) -> Any:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            if len(members := archive.infolist()) != 1:
                raise ValueError(f"it holds {len(members)} files, not one")
            _check_size(path, members[0].file_size)
            return json.loads(archive.read(members[0]))
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as file:
            _check_size(path, file.seek(_MOST_BYTES + 1))
            file.rewind()
            return json.load(file)
    return json.loads(path.read_bytes())


def _check_size(path: Path, size: int) -> None:
    if size > _MOST_BYTES:
        raise LabelFileError(f"{path.name} holds over 1 GB.\nExport the annotations without cells.")


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        _check_size(path, path.stat().st_size)
        with np.errstate(all="ignore"):  # What is not a number is refused later.
            yield
    except (*_DAMAGE, OSError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise LabelFileError(
            f"{path.name} is not {kind} that can be read: {cause[:200]}.\n"
            "Export the annotations again from the viewer that they were drawn in."
        ) from None
