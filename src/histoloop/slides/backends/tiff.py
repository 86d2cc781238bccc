"""OME-TIFF, and the TIFF files that OpenSlide refuses, through tifffile."""

import math
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from histoloop.errors import some
from histoloop.geometry import Box, Bytes
from histoloop.slides import refusals
from histoloop.slides.backends import pyramid
from histoloop.slides.backends.ome import OmeImage, ome_images
from histoloop.slides.backends.tiff_headers import check_tiff
from histoloop.slides.backends.tiff_pages import largest_image, sorted_images, tag_pixel_size
from histoloop.slides.colors import eight_bit, jpeg2000_decoder_converts, rgb_of_ycbcr
from histoloop.slides.companions import named_files, ome_xml, open_tiff
from histoloop.slides.sampling import camera_bits
from histoloop.slides.tiff_plane import TiffPlane

_COLORS = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE)
_APERIO_YCBCR = 33003
_JPEG_2000 = (_APERIO_YCBCR, 33004, 33005, 34712)
_DECODED_TO_RGB = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.WEBP, COMPRESSION.JPEGXL)


class TiffBackend:
    """`levels` has the pages of each level: one, or one for each colour.

    `order` says which of three grey channels are red, green and blue.
    """

    def __init__(
        self,
        file: TiffFile,
        levels: Sequence[Sequence[TiffPage | TiffFrame]],
        um_per_px: float | None,
        bits: int = 0,
        order: list[int] | None = None,
    ) -> None:
        weakref.finalize(self, file.close)
        key = levels[0][0].keyframe
        assert key is not None
        if key.dtype not in (np.uint8, np.uint16):
            raise ValueError(f"its pixels are {key.dtype}, not 8-bit or 16-bit")
        if key.photometric not in _COLORS:
            raise ValueError(f"its colours are {PHOTOMETRIC(key.photometric).name}, not RGB")
        self._key, self._order = key, order if key.photometric == PHOTOMETRIC.MINISBLACK else None
        self._ycbcr = _decodes_to_ycbcr(key)
        white = (255, 128, 128) if self._ycbcr else np.iinfo(key.dtype).max
        self._planes = [[TiffPlane(page, fill=white) for page in pages] for pages in levels]
        self.levels = pyramid([(planes[0].width, planes[0].height) for planes in self._planes])
        self.scanned = Box(0, 0, key.imagewidth, key.imagelength)
        self.icc_profile, self.um_per_px = key.iccprofile, um_per_px
        stated = min(bits or 16, key.bitspersample)
        self._bits = 8 if key.dtype == np.uint8 else camera_bits(self._samples, self.levels, stated)

    def _samples(self, level: int, box: Box) -> NDArray[Any]:
        first, *others = (plane.read(box) for plane in self._planes[level])
        samples = np.dstack([first, *others]) if others else first
        return samples[..., self._order] if self._order else samples

    def read(self, level: int, box: Box) -> Bytes:
        samples = self._samples(level, box)
        if self._key.photometric == PHOTOMETRIC.PALETTE and self._key.colormap is not None:
            return eight_bit(self._key.colormap.T[samples[..., 0]])
        pixels = eight_bit(samples, self._bits)
        colours = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, axis=2)
        if self._ycbcr:
            colours = rgb_of_ycbcr(colours)
        if self._key.extrasamples and self._key.extrasamples[0]:  # Alpha: composite on white.
            return np.rint(255 - (255 - colours) * (pixels[..., -1:] / 255)).astype(np.uint8)
        return colours


def survey(path: Path) -> int:
    check_tiff(path)
    with _opened(path) as file:
        if (images := _own_images(file)) is not None:
            return len(_scenes(images))
        if len((largest := largest_image(file)).pages) > 1:  # OpenSlide would take the first.
            _check_planes(path, largest, None)
        return len(sorted_images(file)[0])


def passed_over(path: Path) -> list[str]:
    """The images that are no scenes, although nothing calls them labels or overviews."""
    with _opened(path) as file:
        images = _own_images(file)
        if images is None:
            others = sorted_images(file)[1]
        else:
            others = [image.series for image in images if image.role == "doubtful"]
        return [
            f"{each.name or 'an image'} of {each.keyframe.imagewidth} × "
            f"{each.keyframe.imagelength} px"
            for each in others
        ]


def first_files(path: Path) -> set[Path]:
    """Of the files of an OME-TIFF, those in which an image of tissue starts."""
    with _opened(path) as file:
        return {_first_file(image) for image in _scenes(ome_images(file) or [])}


def open_file(path: Path, scene: int) -> TiffBackend:
    file = _opened(path)
    if (images := _own_images(file)) is None:
        series = sorted_images(file)[0][scene - 1] if scene else largest_image(file)
        _check_planes(path, series, None)
        size = tag_pixel_size(file, series.keyframe)
        return TiffBackend(file, _pages(path, series.levels), size)
    if not (scenes := _scenes(images)):
        raise refusals.no_tissue_image(path)
    main = max(scenes, key=lambda image: (image.role == "finest", image.series.size))
    image = scenes[scene - 1] if scene else main
    _check_planes(path, image.series, image)
    pages = _pages(path, image.levels)
    return TiffBackend(file, pages, image.um_per_px, image.bits, image.rgb_order())


def _scenes(images: Sequence[OmeImage]) -> list[OmeImage]:
    """Projects store scenes by number, so this order is part of the project format."""
    return [image for role in ("finest", "coarser") for image in images if image.role == role]


def _opened(path: Path) -> TiffFile:
    return open_tiff(path, ome_xml(path).strip() or None)


def _first_file(image: OmeImage) -> Path:
    first = next(page for page in image.series.pages if page)
    return Path(first.parent.filehandle.path).resolve()


def _own_images(file: TiffFile) -> list[OmeImage] | None:
    """Where each scene has a file of its own, each file describes them all."""
    images, path = ome_images(file), Path(file.filehandle.path).resolve()
    if images is None:
        return None
    return [i for i in images if any(p and p.parent.filehandle.path == str(path) for p in i.series)]


def _pages(path: Path, levels: Sequence[TiffPageSeries]) -> list[list[TiffPage | TiffFrame]]:
    if any(page is None for level in levels for page in level.pages):
        missing = [file.name for file in named_files(path) if not file.exists()]
        raise refusals.incomplete(path, f"it lacks {some(missing) or 'some of its channels'}")
    return [[page for page in level.pages if page] for level in levels]


def _check_planes(path: Path, series: TiffPageSeries, image: OmeImage | None) -> None:
    if image and (dyes := image.dyes()):
        raise refusals.fluorescence(path, f"its channels are {some(dyes)}")
    sizes, key = dict(zip(series.axes, series.shape, strict=True)), series.keyframe
    channels = sizes.get("C", 1) * sizes.get("S", 1)
    if "C" in sizes or (key.photometric == PHOTOMETRIC.MINISBLACK and channels > 2):
        # A colour camera gives three channels, and names them if they are deep.
        deep = series.dtype != np.uint8 and not (image and image.names_primaries())
        if channels != 3 or deep:
            raise refusals.fluorescence(path, f"it has {channels} channels of {series.dtype}")
    if (planes := math.prod(n for axis, n in sizes.items() if axis not in "YXSC")) > 1:
        raise refusals.stack(path, planes)


def _decodes_to_ycbcr(key: TiffPage) -> bool:
    if key.photometric != PHOTOMETRIC.YCBCR and key.compression != _APERIO_YCBCR:
        return False
    if key.compression in _JPEG_2000:
        first = next(index for index, size in enumerate(key.databytecounts) if size)
        return not jpeg2000_decoder_converts(TiffPlane(key, fill=0).stored(first))
    if key.compression not in _DECODED_TO_RGB and key.is_subsampled:
        raise ValueError("its colours are subsampled YCbCr, not RGB")
    return key.compression not in _DECODED_TO_RGB
