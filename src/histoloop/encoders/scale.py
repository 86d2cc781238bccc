"""The working scale of a frozen encoder, where the user gives none."""

from collections.abc import Sequence
from statistics import median

from histoloop.slides.slide import Slide

_SCANNER_UM_PER_PX = 2.0
_CELL_PIXELS = 14
_SMALL_IMAGE_PIXELS = 16e6
# Small images can afford a finer grid than gigapixel slides can.
_CELLS_ACROSS_REGION, _CELLS_ACROSS_REGION_IF_SMALL = 3, 12
_CELLS_ACROSS_IMAGE = 24
_MOST_ENLARGEMENT = 2


def working_scale(slides: Sequence[Slide], region_um: float) -> float:
    """In µm/px: 2, or finer so that a region and an image each span enough cells.

    Images are enlarged at most twofold, beyond which there is nothing more to see.
    """
    own = median(slide.um_per_px for slide in slides)
    side_um = median(min(s.box.width, s.box.height) * s.um_per_px for s in slides)
    across_region = _CELLS_ACROSS_REGION_IF_SMALL if _small(slides) else _CELLS_ACROSS_REGION
    wanted = min(
        max(_SCANNER_UM_PER_PX, own),
        region_um / across_region / _CELL_PIXELS,
        side_um / _CELLS_ACROSS_IMAGE / _CELL_PIXELS,
    )
    return float(f"{max(wanted, own / _MOST_ENLARGEMENT):.3g}")


def scale_count(slides: Sequence[Slide]) -> int:
    """Small images are also seen at half the resolution, for a quarter more time."""
    return 2 if _small(slides) else 1


def _small(slides: Sequence[Slide]) -> bool:
    return median(slide.box.width * slide.box.height for slide in slides) <= _SMALL_IMAGE_PIXELS
