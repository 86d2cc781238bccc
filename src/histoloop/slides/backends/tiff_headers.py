"""What the headers of any TIFF, a scanner's included, say against it."""

import struct
from itertools import islice
from pathlib import Path

from tifffile import TiffFile, TiffFileError, TiffFrame, TiffPage

from histoloop.slides import refusals
from histoloop.slides.companions import head, open_tiff

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MOST_PAGES = 1000
_NDPI_FILTER_NAME, _NDPI_WAVELENGTH = 65434, 65451


def check_tiff(path: Path) -> None:
    """Refuse a TIFF that is cut short, or Hamamatsu's fluorescence. Other files pass."""
    if head(path, 4) not in _SIGNATURES:
        return
    try:
        with open_tiff(path) as file:
            if not _is_whole(file):
                raise refusals.cut_short(path)
            tags = file.pages.first.tags
            name = tags.valueof(_NDPI_FILTER_NAME)
            if file.is_ndpi and name and tags.valueof(_NDPI_WAVELENGTH):
                raise refusals.fluorescence(path, f"it was taken through the filter {name}")
    except TiffFileError, struct.error:
        raise refusals.incomplete(path, "its list of images is cut short or damaged") from None


def _is_whole(file: TiffFile) -> bool:
    size, pages = file.filehandle.size, list(islice(file.pages, _MOST_PAGES))
    if not pages:
        return False
    for page in pages:
        below = page.subifds or ()
        if any(offset >= size for offset in below):
            return False
        levels = islice(page.aspage().pages or (), _MOST_PAGES) if below else ()
        if any(_end_of(image) > size for image in (page, *levels)):
            return False
    if len(pages) == _MOST_PAGES or (link := file.pages.next_page_offset) is None:
        return True
    # The library stops quietly at a link to an image past the end.
    file.filehandle.seek(link)
    following: int = struct.unpack(
        file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize)
    )[0]
    return following < size or file.is_ndpi


def _end_of(page: TiffPage | TiffFrame) -> int:
    pieces = zip(page.dataoffsets, page.databytecounts, strict=False)
    return max((offset + size for offset, size in pieces if size), default=0)
