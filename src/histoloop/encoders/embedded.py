"""A slide together with its stored features."""

import logging
from pathlib import Path

import numpy as np

from histoloop.encoders.runners import PRECISIONS, runner_for
from histoloop.encoders.space import FeatureSpace
from histoloop.encoders.store import FeatureStore
from histoloop.geometry import Flags, Window
from histoloop.progress import Advance
from histoloop.slides.slide import Slide
from histoloop.slides.tissue import TissueSlide

log = logging.getLogger(__name__)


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
        self.space = space
        self.tiles = space.tiling.tiles_with(~self.skipped)
        # Features made on a GPU serve on a laptop, but two precisions never mix in one slide.
        stores = [FeatureStore(cache, slide, space, precision) for precision in PRECISIONS]
        self.store = min(stores, key=lambda store: int(store.missing(self.tiles).sum()))

    def tiles_left(self, retry_unread: bool = False) -> int:
        return int(self.store.missing(self.tiles, retry_unread).sum())

    @property
    def unread_mm2(self) -> float:
        return self.slide.mm2(np.count_nonzero(self.store.unread) * self.grid.step_x**2)

    def usable(self, window: Window) -> Flags:
        """Which of these cells are neither skipped nor unread."""
        return self.store.present(window) & ~self.skipped[window]

    def embed(self, device: str, retry_unread: bool, advance: Advance) -> None:
        """Encode the tiles that are left. The calls to `advance` add up to 1."""
        if not self.tiles_left(retry_unread):
            advance(1)
            return
        from histoloop.encoders.embedding import embed

        runner = runner_for(self.space.weights, self.space.tiling, device)
        self.store = FeatureStore(self.cache, self.slide, self.space, runner.precision)
        each = 1 / max(1, self.tiles_left(retry_unread))
        embed(self.store, self.tiles, runner, retry_unread, lambda: advance(each))
        if self.unread_mm2:
            log.warning(
                "%.3g mm² of %s cannot be decoded, and is left unmapped. Copy the file again if "
                "you can; `embed` and `segment` retry it.",
                *(self.unread_mm2, self.slide.path.name),
            )
