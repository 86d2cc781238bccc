"""What the files of a DICOM slide say about themselves."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pydicom import Dataset
from pydicom.filereader import read_partial
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

from histoloop.errors import SlideError
from histoloop.slides import refusals
from histoloop.slides.companions import is_dicom
from histoloop.slides.fingerprint import stamp

# The list of every frame's place, which comes just before the pixels and is slow to parse.
_PER_FRAME_GROUPS = 0x52009230
_EPIFLUORESCENCE = "111743"


@dataclass(frozen=True, eq=False)
class Header:
    path: Path
    tags: Dataset

    @property
    def series(self) -> str | None:
        """None for a file that is no part of a slide, such as a CT image or a report."""
        is_slide = self.tags.get("SOPClassUID") == VLWholeSlideMicroscopyImageStorage
        return str(self.tags.SeriesInstanceUID) if is_slide else None

    @property
    def shows_tissue(self) -> bool:
        """The others are the label, the overview and the thumbnail."""
        return self.series is not None and "VOLUME" in self.tags.ImageType

    @property
    def width(self) -> int:
        return int(self.tags.TotalPixelMatrixColumns)

    @property
    def height(self) -> int:
        return int(self.tags.TotalPixelMatrixRows)

    @property
    def frames(self) -> int:
        return int(self.tags.get("NumberOfFrames", 1))

    @property
    def first_frame(self) -> int:
        """A large level may be split over several files."""
        return int(self.tags.get("ConcatenationFrameOffsetNumber", 0))

    @property
    def tiled_full(self) -> bool:
        """Whether the frames cover the level row by row. Otherwise each says where it lies."""
        return bool(self.tags.get("DimensionOrganizationType") == "TILED_FULL")

    @property
    def is_fluorescence(self) -> bool:
        paths = self.tags.get("OpticalPathSequence", [])
        codes = [
            c.get("CodeValue") for p in paths for c in p.get("IlluminationTypeCodeSequence", [])
        ]
        return _EPIFLUORESCENCE in codes or self.tags.SamplesPerPixel == 1


def header_of(path: Path) -> Header:
    return _header(path, stamp(path))


def levels_of(path: Path) -> list[list[Header]]:
    """The files of each level of the slide that `path` belongs to, the largest level first."""
    series = header_of(path).series
    if series is None:
        raise SlideError(f"{path.name} is DICOM, but not a microscope slide.\nLeave it out.")
    by_width: dict[int, dict[str, Header]] = {}
    for header in _headers_in(path.parent):
        if header.series == series and header.shows_tissue:
            # By id, since a folder may hold two copies of a file.
            by_width.setdefault(header.width, {})[header.tags.SOPInstanceUID] = header
    if not by_width:
        raise refusals.no_tissue_image(path)
    return [
        sorted(by_width[width].values(), key=lambda header: header.first_frame)
        for width in sorted(by_width, reverse=True)
    ]


def _headers_in(folder: Path) -> Iterator[Header]:
    for path in sorted(filter(is_dicom, folder.iterdir())):
        with suppress(Exception):  # A damaged file is reported under its own name.
            header = header_of(path)
            if header.series and header.width:
                yield header


@lru_cache(4096)
def _header(path: Path, stamp: str) -> Header:
    with path.open("rb") as file:
        return Header(path, read_partial(file, lambda tag, *_: tag >= _PER_FRAME_GROUPS))
