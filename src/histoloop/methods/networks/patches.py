"""Patches: the squares that `fixmatch` classifies, each shown in its surroundings if small."""

import math
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from histoloop.errors import HistoloopError
from histoloop.geometry import Bytes, Flags, Floats, Grid, Window, within
from histoloop.methods.networks.architectures import Classifier
from histoloop.methods.networks.pixels import READERS, read, remembering, window_around
from histoloop.methods.networks.predictor import NetworkPredictor, logits_of
from histoloop.methods.networks.regions import LabelledRegion
from histoloop.methods.settings import FixMatchSettings
from histoloop.parallel import map_ahead
from histoloop.slides.slide import Slide
from histoloop.slides.tissue import TissueSlide

_CHUNK_BYTES, _MOST_CHUNK_PATCHES, _MOST_CHUNK_SLIDES = 2e8, 4096, 64
_BATCH_PIXELS = 2**20
_READ_PIXELS = 2048


@dataclass(frozen=True)
class PatchSize:
    um_per_px: float
    um: float  # A patch's side.
    view: int  # The side of the picture around it, in working pixels.

    @classmethod
    def of(cls, settings: FixMatchSettings, region_um: float) -> PatchSize:
        um = region_um / settings.region_patches
        view = max(round(um / settings.um_per_px), settings.least_view_px)
        if view > _READ_PIXELS:
            raise HistoloopError(
                f"A patch would be {view} px wide, and fixmatch takes at most {_READ_PIXELS}.\n"
                "Raise um_per_px or region_patches under [fixmatch] in histoloop.toml."
            )
        return cls(settings.um_per_px, um, view)

    @property
    def share(self) -> float:
        """How much of its picture's side a patch takes."""
        return min(1.0, self.um / self.um_per_px / self.view)

    def window(self, slide: Slide, y: float, x: float) -> Window:
        """The working pixels of the picture around a level-0 point."""
        step = self.um_per_px / slide.um_per_px
        return window_around(y / step, x / step, self.view, self.view)

    def picture(self, slide: Slide, y: float, x: float) -> Bytes:
        return read(slide, self.um_per_px, self.window(slide, y, x)).rgb


class LabelledPatches:
    """The regions cut into patches, each of which takes its majority class."""

    def __init__(self, regions: Sequence[LabelledRegion], size: PatchSize, outputs: int) -> None:
        self.places: list[tuple[Slide, float, float]] = []  # Centres, as level-0 y and x.
        targets = []
        for region in regions:
            (left, top, right, bottom), step = region.corners, size.um / region.slide.um_per_px
            rows, columns = (max(1, round(side / step)) for side in (bottom - top, right - left))
            x, y = (left + right - columns * step) / 2, (top + bottom - rows * step) / 2
            shares = region.shares(Grid(rows, columns, step, step, x, y), outputs)
            labelled = shares.sum(axis=0)
            # Half labelled is enough; in a region of scribbles, half as much as its best patch.
            enough = (labelled >= labelled.max() / 2) & (labelled > 0)
            targets += shares.argmax(axis=0)[enough].tolist()
            self.places += [
                (region.slide, y + (row + 0.5) * step, x + (column + 0.5) * step)
                for row, column in np.argwhere(enough).tolist()
            ]
        self.targets = np.array(targets, np.uint8)
        self._picture = remembering(lambda i: size.picture(*self.places[i]), 3 * size.view**2)

    def __len__(self) -> int:
        return len(self.places)

    def batch(self, indices: Sequence[int]) -> tuple[Bytes, Bytes]:
        return np.stack([self._picture(index) for index in indices]), self.targets[list(indices)]


class UnlabelledPatches:
    """An endless seeded series of batches from anywhere on the tissue.

    They are read a chunk at a time, slide by slide, while the chunk before is being trained on.
    """

    def __init__(
        self, slides: Sequence[TissueSlide], size: PatchSize, batch: int, seed: int
    ) -> None:
        self._slides = [slide for slide in slides if not slide.skipped.all()]
        self._size, self._batch, self._seed = size, batch, seed
        most = min(_MOST_CHUNK_PATCHES, _CHUNK_BYTES / (3 * size.view**2))
        self._steps_a_chunk = max(1, int(most / batch))
        self._reader = ThreadPoolExecutor(1)
        self._chunks: dict[int, Future[Bytes]] = {}

    def batch(self, step: int) -> Bytes:
        chunk, turn = divmod(step, self._steps_a_chunk)
        self._chunks = {
            number: self._chunks.get(number) or self._reader.submit(self._read, number)
            for number in (chunk, chunk + 1)
        }
        return self._chunks[chunk].result()[turn * self._batch : (turn + 1) * self._batch]

    def _read(self, chunk: int) -> Bytes:
        rng = np.random.default_rng([self._seed, chunk])
        slides = [self._slides[i] for i in rng.permutation(len(self._slides))[:_MOST_CHUNK_SLIDES]]
        areas = np.array([s.slide.mm2((~s.skipped).sum() * s.grid.step_x**2) for s in slides])
        counts = rng.multinomial(self._steps_a_chunk * self._batch, areas / areas.sum())
        places = []
        for tissue, count in zip(slides, counts, strict=True):
            grid, box = tissue.grid, tissue.slide.box
            cells = np.sort(rng.choice(np.flatnonzero(~tissue.skipped), count))
            rows, columns = np.divmod(cells, grid.columns) + rng.random((2, count))
            ys, xs = np.minimum(rows * grid.step_y, box.height), columns * grid.step_x
            places += [(tissue.slide, y, min(x, box.width)) for y, x in zip(ys, xs, strict=True)]
        pictures = np.empty((len(places), self._size.view, self._size.view, 3), np.uint8)
        found = map_ahead(lambda place: self._size.picture(*place), places, READERS)
        for index, picture in zip(rng.permutation(len(places)), found, strict=True):
            pictures[index] = picture
        return pictures


class PatchPredictor(NetworkPredictor):
    def __init__(self, network: Classifier, size: PatchSize, least_step_px: float) -> None:
        super().__init__(network, size.um_per_px)
        self._size, self._least_step = size, least_step_px
        self.block = 2 ** int(math.log2(min(64, max(1, _READ_PIXELS * size.um_per_px / size.um))))

    def cells(self, slide: TissueSlide) -> Grid:
        step = max(self._size.um / slide.slide.um_per_px, self._least_step)
        return Grid.of_cells(slide.slide.box, step)

    def _classify(self, slide: TissueSlide, window: Window, wanted: Flags) -> tuple[Floats, Flags]:
        grid, size = self.cells(slide)[window], self._size

        def view(row: int, column: int) -> Window:
            y, x = grid.y + (row + 0.5) * grid.step_y, grid.x + (column + 0.5) * grid.step_x
            return size.window(slide.slide, y, x)

        first, last = view(0, 0), view(grid.rows - 1, grid.columns - 1)
        whole = slice(first[0].start, last[0].stop), slice(first[1].start, last[1].stop)
        rgb, unread_pixels = read(slide.slide, self.um_per_px, whole)
        views = [within(view(row, column), whole) for row, column in np.argwhere(wanted).tolist()]
        each = max(1, _BATCH_PIXELS // size.view**2)
        batches = (
            np.stack([rgb[v] for v in views[i : i + each]]) for i in range(0, len(views), each)
        )
        values = np.zeros((*grid.shape, len(self.network.known)), np.float32)
        values[wanted] = np.concatenate(
            [logits_of(self.network, batch).softmax(dim=1).cpu().numpy() for batch in batches]
        )
        unread = np.zeros(grid.shape, bool)
        if unread_pixels.any():
            unread[wanted] = [unread_pixels[v].any() for v in views]
        return values, unread
