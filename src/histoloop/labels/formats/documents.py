"""Opening JSON and XML label files, and telling whose they are by what they hold."""

import gzip
import json
import logging
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from histoloop.errors import LabelFileError
from histoloop.labels.formats import aperio, asap, dsa, geojson
from histoloop.labels.formats.contents import Drawing, Place
from histoloop.slides.slide import Slide

log = logging.getLogger(__name__)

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
        if (root := _root_of(path)).tag not in _BY_ROOT:
            raise ValueError(f"it starts with <{root.tag[:80]}>")
        _warn_of_scale(path, root, slide, place)
        return _BY_ROOT[root.tag](path, slide).drawing(place)


def is_other_xml(path: Path) -> bool:
    """True of sound XML that holds no annotations, such as a scanner leaves beside a slide."""
    try:
        return path.suffix.lower() == ".xml" and _root_of(path).tag not in _BY_ROOT
    except (*_DAMAGE, OSError):
        return False


def _warn_of_scale(path: Path, root: Element, slide: Slide, place: Place | None) -> None:
    """ImageScope records the pixel size that the slide's file gave it, and not a slide list's."""
    read_at = slide.um_per_px * (place.downsample if place else 1)
    known = (read_at, (not place and slide.scan.um_per_px) or read_at)
    with suppress(ValueError):  # It need not record one.
        drawn_at = float(root.get("MicronsPerPixel", "").replace(",", "."))
        if drawn_at > 0 and not any(math.isclose(drawn_at, own, rel_tol=0.02) for own in known):
            log.warning(
                "%s was drawn at %.4g µm/px, but is laid on %s at %.4g. If it was drawn on a "
                "rescaled copy, import a CSV list with its path, slide, x, y and um_per_px.",
                *(path.name, drawn_at, slide.name, read_at),
            )


def _root_of(path: Path) -> Element:
    """It also refuses entities, which are declared before the root. So readers can parse fast."""
    from defusedxml.ElementTree import iterparse

    with path.open("rb") as file:
        root: Element = next(iterparse(file, ["start"]))[1]
    return root


def _json_in(path: Path) -> Any:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            if len(members := archive.infolist()) != 1:
                raise ValueError(f"it holds {len(members)} files, not one")
            _check_size(path, members[0].file_size)
            return _parsed(archive.read(members[0]))
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as file:
            _check_size(path, file.seek(_MOST_BYTES + 1))
            file.rewind()
            return _parsed(file.read())
    return _parsed(path.read_bytes())


def _parsed(text: bytes) -> Any:
    """Rings become arrays as they are parsed. As lists they would take ten times the memory."""

    def packed(node: dict[str, Any]) -> dict[str, Any]:
        if (kind := node.get("type")) in ("Polygon", "MultiPolygon", "polyline"):
            with suppress(*_DAMAGE):  # The format's reader refuses it, unless it is left out.
                if kind == "polyline":
                    node["points"] = np.array(node["points"], float)
                else:
                    for rings in (
                        [node["coordinates"]] if kind == "Polygon" else node["coordinates"]
                    ):
                        rings[:] = [np.array(ring, float) for ring in rings]
        return node

    return json.loads(text, object_hook=packed)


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
