"""Running a trained network: over held-back labels, and over a slide."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from histoloop.encoders.torch_runner import torch_device
from histoloop.geometry import Box, Bytes, Doubles, Flags, Floats, Grid, Probabilities, Window
from histoloop.methods.networks.architectures import Classifier
from histoloop.methods.networks.losses import labelled_loss
from histoloop.methods.networks.pixels import is_small, working_grid
from histoloop.methods.networks.regions import NO_CLASS
from histoloop.methods.networks.schedule import half_precision
from histoloop.slides.slide import Slide
from histoloop.slides.tissue import TissueSlide

log = logging.getLogger(__name__)


def logits_of(network: Classifier, pictures: Bytes) -> torch.Tensor:
    with torch.no_grad(), half_precision(network.mean.device):
        logits: torch.Tensor = network(torch.tensor(pictures))
    return logits


def validate(
    network: Classifier, batches: Iterable[tuple[Bytes, Bytes]]
) -> tuple[float | None, Doubles]:
    """The mean loss over batches of pictures and targets, and counts by target, then guess."""
    classes = len(network.known)
    total, confusion = 0.0, np.zeros((classes, classes))
    for pictures, targets in batches:
        logits, labelled = logits_of(network, pictures), targets != NO_CLASS
        total += labelled_loss(logits, torch.tensor(targets), "sum").item()
        np.add.at(confusion, (targets[labelled], logits.argmax(dim=1).cpu().numpy()[labelled]), 1)
    return total / float(confusion.sum()) if confusion.any() else None, confusion


class NetworkPredictor(ABC):
    block: int

    def __init__(self, network: Classifier, um_per_px: float) -> None:
        self.network, self.um_per_px = network.eval(), um_per_px
        self._last_whole: tuple[TissueSlide, Floats] | None = None
        self._warned: set[Slide] = set()

    @abstractmethod
    def cells(self, slide: TissueSlide) -> Grid: ...

    @abstractmethod
    def _classify(self, slide: TissueSlide, window: Window, wanted: Flags) -> tuple[Floats, Flags]:
        """Probabilities of at least the wanted cells of a window, and which cells are unread."""

    def probabilities(self, slide: TissueSlide, area: Box | Grid) -> Probabilities:
        cells = self.cells(slide)
        window = cells.window(area)
        if not is_small(working_grid(slide.slide, self.um_per_px)):
            return Probabilities(cells[window], self._compute(slide, window))
        # Strategies ask for many regions of one slide in a row.
        if self._last_whole is None or self._last_whole[0] is not slide:
            self._last_whole = slide, self._compute(slide, cells.window(slide.slide.box))
        return Probabilities(cells[window], self._last_whole[1][window])

    def guide(self, slide: TissueSlide) -> None:
        return None

    def is_unfamiliar(self, slide: TissueSlide) -> bool:
        return False

    def on(self, device: str) -> Self:
        self.network.to(torch_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    def arrays(self) -> dict[str, NDArray[Any]]:
        state = self.network.state_dict()
        return {name: tensor.cpu().contiguous().numpy() for name, tensor in state.items()}

    def restored(self, arrays: Mapping[str, NDArray[Any]]) -> Self:
        try:
            self.network.load_state_dict({name: torch.tensor(a) for name, a in arrays.items()})
        except RuntimeError as error:
            raise ValueError("its weights do not fit its settings") from error
        return self

    def _compute(self, slide: TissueSlide, window: Window) -> Floats:
        grid, (top, left) = self.cells(slide)[window], (span.start for span in window)
        values = np.zeros((*grid.shape, len(self.network.known)), np.float32)
        for rows, columns in grid.blocks(self.block, self.block):
            if (wanted := ~slide.skipped_on(grid[rows, columns])).any():
                part = (
                    slice(top + rows.start, top + rows.stop),
                    slice(left + columns.start, left + columns.stop),
                )
                found, unread = self._classify(slide, part, wanted)
                values[rows, columns] = found * (wanted & ~unread)[..., None]
                if (unread & wanted).any() and slide.slide not in self._warned:
                    self._warned.add(slide.slide)
                    log.warning(
                        "Part of %s cannot be decoded, and is left unmapped. Copy the file again "
                        "if you can.",
                        slide.slide.path.name,
                    )
        return values
