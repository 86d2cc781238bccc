"""A slide together with its stored features."""

import logging
from pathlib import Path

import numpy as np

from histoloop.encoders.runners import PRECISIONS, Runner, runner_for
from histoloop.encoders.space import FeatureSpace
from histoloop.encoders.store import FeatureStore
from histoloop.geometry import Flags, Window
from histoloop.progress import Advance
from histoloop.slides.preview import Preview, cached_flaws, cached_preview
from histoloop.slides.slide import Slide
from histoloop.slides.tissue import TissueSlide

log = logging.getLogger(__name__)

_PREVIEW_PIXELS = 4  # Working pixels in one of the preview's: scanners' pyramids step by 2 or 4.


class EmbeddedSlide(TissueSlide):
    def __init__(
        self,
        slide: Slide,
        space: FeatureSpace,
        cache: Path,
        skip_glass: bool,
        labelled: Flags | None = None,
    ) -> None:
        super().__init__(slide, space.tiling.cells(slide), cache, skip_glass, labelled)
        self.space, self._preview_um_per_px = space, _PREVIEW_PIXELS * space.tiling.um_per_px
        self.stores_in = cache
        self.tiles = space.tiling.tiles_with(~self.skipped)
        # Features made on a GPU serve on a laptop, but two precisions never mix in one slide.
        stores = [FeatureStore(cache, slide, space, precision) for precision in PRECISIONS]
        self.store = min(stores, key=lambda store: int(store.missing(self.tiles).sum()))

    def tiles_left(self, retry_unread: bool = False) -> int:
        return int(self.store.missing(self.tiles, retry_unread).sum())

    @property
    def unread_mm2(self) -> float:
        return self.slide.mm2(np.count_nonzero(self.store.unread) * self.grid.step_x**2)

    def make_preview(self) -> Preview:
        """It reads the slide only the first time."""
        return cached_preview(self.slide, self._preview_um_per_px, self.cache)

    def flaws(self) -> Flags:
        """Which cells hold ink or a fold."""
        return cached_flaws(self.slide, self._preview_um_per_px, self.cache, self.grid)

    def usable(self, window: Window) -> Flags:
        """Which of these cells are neither skipped nor unread."""
        return self.store.present(window) & ~self.skipped[window]

    def runner(self, device: str) -> Runner:
        """The encoder, and from now on the store of its precision."""
        tiling = self.space.tiling
        runner = runner_for(self.space.weights, tiling.tile_cells // tiling.scales, device)
        self.store = FeatureStore(self.stores_in, self.slide, self.space, runner.precision)
        return runner

    def embed(self, device: str, retry_unread: bool, advance: Advance) -> None:
        """Encode the tiles that are left. The calls to `advance` add up to 1."""
        if not self.tiles_left(retry_unread):
            advance(1)
            return
        from histoloop.encoders.embedding import embed

        self.make_preview()  # Now, so that a slide whose tiles are done is ready for anything.
        runner = self.runner(device)
        each = 1 / max(1, self.tiles_left(retry_unread))
        embed(self.store, self.tiles, runner, retry_unread, lambda: advance(each))
        if self.unread_mm2:
            log.warning(
                "%.3g mm² of %s cannot be decoded, and is left unmapped. Copy the file again if "
                "you can; `embed` and `segment` retry it.",
                *(self.unread_mm2, self.slide.path.name),
            )
