"""Label and map files. A new format is a file here and a line in `READERS` or `WRITERS`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from histoloop.errors import LabelFileError, choose
from histoloop.labels.formats import geojson, mask, ome_tiff, png
from histoloop.labels.formats.contents import Drawing, Segmentation
from histoloop.slides.slide import Slide


class Writer(NamedTuple):
    ending: str
    write: Callable[[Path, Segmentation], None]


# By file ending. A reader gives shapes, or a mask that is traced only where it is needed.
READERS: dict[str, Callable[[Path, Slide], Drawing | mask.Mask]] = {
    ".geojson": geojson.read,
    ".json": geojson.read,
    ".png": mask.Mask,
    ".tif": mask.Mask,
    ".tiff": mask.Mask,
}

WRITERS = {
    "ome-tiff": Writer(".ome.tiff", ome_tiff.write),
    "geojson": Writer(".geojson", geojson.write),
    "png": Writer(".png", png.write),
}


def writers_for(formats: str | Sequence[str]) -> list[Writer]:
    names = [formats] if isinstance(formats, str) else formats
    return list(dict.fromkeys(choose("format", name, WRITERS) for name in names))


def read_labels(path: Path, slide: Slide) -> Drawing | mask.Mask:
    if path.suffix.lower() not in READERS:
        raise LabelFileError(
            f"{path.name} is not a kind of label file that can be read.\n"
            f"Use QuPath's GeoJSON or an index mask ({', '.join(READERS)})."
        )
    return READERS[path.suffix.lower()](path, slide)
