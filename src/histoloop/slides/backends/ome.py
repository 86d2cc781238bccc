"""Which images of an OME-TIFF are tissue, and what its XML says of them."""

import math
import re
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, fromstring

from tifffile import TiffFile, TiffPageSeries

# Also the names of a VSI file's images.
NOT_TISSUE = re.compile(
    r"(^|[-#:] ?)(slide ?)?(label|barcode|macro|overview|preview|thumbnail)( ?image)?[ _#\d]*$",
    re.IGNORECASE,
)
_MICRONS = {
    "Å": 1e-4, "nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "mm": 1e3, "cm": 1e4, "m": 1e6, "in": 25400
}  # fmt: skip
_DYES = re.compile(
    r"\b(dapi|hoechst|fitc|tritc|texas ?red|rhodamine|mcherry"
    r"|e?[gyrc]fp|cy ?\d|alexa|af ?\d{3}|opal)",
    re.IGNORECASE,
)
_PRIMARIES = re.compile(r"\b(red|green|blue|r|g|b|rgb|bf|brightfield)\b", re.IGNORECASE)
# An overview is taken with a 2× objective or less, and tissue with 10× or more.
_OVERVIEW_RATIO, _COARSEST_10X_UM_PER_PX = 4.5, 1.5


@dataclass
class OmeImage:
    series: TiffPageSeries
    levels: list[TiffPageSeries]
    pixels: Element
    role: Literal["finest", "coarser", "doubtful"] = "doubtful"  # The last may be an overview.

    @property
    def size(self) -> tuple[int, int]:
        return self.series.keyframe.imagewidth, self.series.keyframe.imagelength

    @property
    def um_per_px(self) -> float | None:
        across, down = (
            float(self.pixels.get(f"PhysicalSize{axis}", 0))
            * _MICRONS.get(self.pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
            for axis in "XY"
        )
        return math.sqrt(across * (down or across)) or None

    @property
    def bits(self) -> int:
        return int(self.pixels.get("SignificantBits", 0))

    def dyes(self) -> list[str]:
        """The channels that record fluorescence."""
        grey = self.series.keyframe.samplesperpixel == 1
        return [
            channel.get("Fluor") or channel.get("Name") or "unnamed"
            for channel in self.pixels.findall("{*}Channel")
            if channel.get("ContrastMethod") == "Fluorescence"
            or channel.get("IlluminationType") == "Epifluorescence"
            or (grey and _has_dye(channel))
        ]

    def names_primaries(self) -> bool:
        return any(_PRIMARIES.search(c.get("Name", "")) for c in self.pixels.findall("{*}Channel"))

    def rgb_order(self) -> list[int] | None:
        """Which channels are red, green and blue, if their names or else their colours say."""
        channels = self.pixels.findall("{*}Channel")
        for primary in (_named_primary, _shown_primary):
            primaries = [primary(channel) for channel in channels]
            if sorted(primaries) == sorted("rgb"):
                return [primaries.index(letter) for letter in "rgb"]
        return None


def ome_images(file: TiffFile) -> list[OmeImage] | None:
    """Less those called labels or overviews; None if the XML does not describe the images."""
    series = [each for each in file.series if each.kind == "ome"]
    if not series:
        return None
    unpaired = iter(fromstring(file.ome_metadata or "").findall("{*}Image"))
    images: list[OmeImage] = []
    for each in series:
        # The library passes over images that have no pixels.
        pixels = next(found for e in unpaired if (found := _pixels_if(e, each)) is not None)
        image = OmeImage(each, list(each.levels), pixels)
        if images and _is_level_of(image, images[-1]):
            images[-1].levels.append(each)
        elif not NOT_TISSUE.search(each.name or ""):
            images.append(image)
    finest = min((image.um_per_px for image in images if image.um_per_px), default=None)
    largest = max((math.prod(image.size) for image in images), default=0)
    for image in images:
        if finest is None:
            # With no name or scale to go by, a small flat picture may well be the label.
            if len(image.levels) > 1 or math.prod(image.size) >= largest / 2:
                image.role = "finest"
        elif (size := image.um_per_px or math.inf) < finest * _OVERVIEW_RATIO:
            image.role = "finest"
        elif size <= _COARSEST_10X_UM_PER_PX:
            image.role = "coarser"
    return images


def _named_primary(channel: Element) -> str:
    words = re.findall("[a-z]+", channel.get("Name", "").lower())
    return "".join({word[0] for word in words if word in ("red", "green", "blue", "r", "g", "b")})


def _shown_primary(channel: Element) -> str:
    """`Color` is RGBA in a signed integer, and white by default."""
    color = channel.get("Color", "")
    rgb = (int(color) % 2**32).to_bytes(4)[:3] if re.fullmatch(r"-?\d{1,10}", color) else bytes(3)
    return "".join(letter for letter, value in zip("rgb", rgb, strict=True) if value > 127)


def _pixels_if(image: Element, series: TiffPageSeries) -> Element | None:
    pixels = image.find("{*}Pixels")
    if pixels is None or (image.get("Name") or "") != (series.name or ""):
        return None
    return pixels if pixels.get("SizeX") == str(series.keyframe.imagewidth) else None


def _has_dye(channel: Element) -> bool:
    name = channel.get("Name", "")
    excited = channel.get("Fluor") or channel.get("ExcitationWavelength")
    return bool(_DYES.search(name) or (excited and not _PRIMARIES.search(name)))


def _is_level_of(image: OmeImage, full: OmeImage) -> bool:
    """Converters may write each level of a pyramid as an image of its own."""
    (width, height), (full_width, full_height) = image.size, full.size
    ratio = full_width / width
    if len(image.levels) > 1 or width * 1.5 > full.levels[-1].keyframe.imagewidth:
        return False
    if NOT_TISSUE.search(image.series.name or "") or not full.um_per_px:
        return False
    own = image.um_per_px or full.um_per_px * ratio
    same_extent = math.isclose(own, full.um_per_px * ratio, rel_tol=0.02)
    return same_extent and abs(full_height / ratio - height) <= 1 + height / width
