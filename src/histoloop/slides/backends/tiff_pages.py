"""Which images of a TIFF with no OME-XML are tissue, going by their tags."""

import math
import re

from tifffile import RESUNIT, TiffFile, TiffPage, TiffPageSeries

_MICRONS: dict[object, float] = {
    RESUNIT.CENTIMETER: 1e4, RESUNIT.INCH: 25400, RESUNIT.MILLIMETER: 1e3, RESUNIT.MICROMETER: 1,
}  # fmt: skip
_SIDE_PICTURE = re.compile(r"\b(label|barcode|macro|overview|preview|thumbnail)\b", re.IGNORECASE)
_COARSEST_UM_PER_PX, _LEAST_AREA_SHARE = 20, 0.1


def largest_image(file: TiffFile) -> TiffPageSeries:
    return max(file.series, key=lambda series: series.size)


def sorted_images(file: TiffFile) -> tuple[list[TiffPageSeries], list[TiffPageSeries]]:
    """The scenes, in the file's order, and the images of which nothing says what they are."""
    largest = largest_image(file)
    if largest.kind not in ("generic", "shaped"):  # A scanner's others are its label and overviews.
        return [largest], []
    images = [each for each in file.series if each is largest or not _is_side_picture(each)]
    scenes = [each for each in images if each is largest or _is_like(file, each, largest)]
    return scenes, [each for each in images if all(each is not scene for scene in scenes)]


def tag_pixel_size(file: TiffFile, page: TiffPage) -> float | None:
    unit = _MICRONS.get(page.resolutionunit, 0)
    if (file.imagej_metadata or {}).get("unit") in ("micron", "um", "\\u00B5m"):
        unit = 1
    per_unit = math.sqrt(math.prod(page.resolution))
    return unit / per_unit if unit and per_unit else None


def _is_side_picture(series: TiffPageSeries) -> bool:
    page = series.keyframe
    return page.is_reduced or page.is_mask or bool(_SIDE_PICTURE.search(page.description))


def _is_like(file: TiffFile, series: TiffPageSeries, largest: TiffPageSeries) -> bool:
    """Whether the same microscope took it, and it is no smaller copy of the largest."""
    page, main = series.keyframe, largest.keyframe
    size = tag_pixel_size(file, page) or math.inf
    same_shape = abs(main.imagelength * page.imagewidth / main.imagewidth - page.imagelength) <= 2
    return (
        size == tag_pixel_size(file, main)
        and size <= _COARSEST_UM_PER_PX
        and page.samplesperpixel == main.samplesperpixel
        and series.size >= largest.size * _LEAST_AREA_SHARE
        and not same_shape
    )
