"""Label and map files. A new format is a file here and a line in one of these tables."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from histoloop.errors import LabelFileError, choose
from histoloop.labels.formats import aperio, asap, documents, dsa, geojson, mask, ome_tiff, png
from histoloop.labels.formats.contents import Drawing, Place, Prediction, Segmentation
from histoloop.labels.formats.outlines import Outlines
from histoloop.slides.slide import Slide


class Writer[T](NamedTuple):
    ending: str
    write: Callable[[Path, T], None]


def _outlining(writer: Writer[Outlines]) -> Writer[Segmentation]:
    return Writer(writer.ending, lambda path, content: writer.write(path, Outlines.of(content)))


_JSON = [name + packed for name in (".geojson", ".json") for packed in ("", ".gz", ".zip")]

# By file ending. A reader gives shapes, or a mask that is traced only where it is needed.
READERS: dict[str, Callable[[Path, Slide, Place | None], Drawing | mask.Mask]] = {
    **dict.fromkeys([*_JSON, ".anot"], documents.read_json),
    **dict.fromkeys([".xml", ".annotations"], documents.read_xml),
    **dict.fromkeys([".png", ".tif", ".tiff"], mask.Mask),
}

# For regions, labels and maps.
VECTOR_WRITERS = {
    "geojson": Writer(".geojson", geojson.write),
    "asap": Writer(".asap.xml", asap.write),
    "aperio": Writer(".aperio.xml", aperio.write),
    "dsa": Writer(".dsa.json", dsa.write),
}
# For labels and maps.
WRITERS: dict[str, Writer[Segmentation]] = {
    "ome-tiff": Writer(".ome.tiff", ome_tiff.write),
    "png": Writer(".png", png.write),
    **{name: _outlining(writer) for name, writer in VECTOR_WRITERS.items()},
}
PROBABILITIES = Writer[Prediction](".probabilities.ome.tiff", ome_tiff.write_probabilities)
MAP_WRITERS: dict[str, Writer[Any]] = {**WRITERS, "probabilities": PROBABILITIES}


def writers_for[T](
    kind: str, formats: str | Sequence[str], table: Mapping[str, Writer[T]]
) -> list[Writer[T]]:
    names = [formats] if isinstance(formats, str) else formats
    return list(dict.fromkeys(choose(f"format for {kind}", name, table) for name in names))


def ending_of(path: Path) -> str:
    """The one of `READERS` that the name has, or else nothing."""
    return next(filter(path.name.lower().endswith, READERS), "")


def read_labels(path: Path, slide: Slide, place: Place | None = None) -> Drawing | mask.Mask:
    """`place` is given for a file that was drawn on a crop of the slide."""
    if not (ending := ending_of(path)):
        raise LabelFileError(
            f"{path.name} is not a kind of label file that can be read.\n"
            f"Export GeoJSON, XML or a mask ({', '.join(READERS)})."
        )
    return READERS[ending](path, slide, place)
