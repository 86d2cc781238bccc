"""Training and running a network that classifies every pixel."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch

from histoloop.geometry import Bytes, Flags, Floats, Grid, Window, within
from histoloop.methods import Fit, Training
from histoloop.methods.networks.architectures import Classifier, Fcn, UNet
from histoloop.methods.networks.crops import Crops, crop_shape
from histoloop.methods.networks.losses import labelled_loss
from histoloop.methods.networks.pixels import read, working_grid
from histoloop.methods.networks.predictor import NetworkPredictor, logits_of, validate
from histoloop.methods.networks.regions import labelled_regions
from histoloop.methods.networks.schedule import Task, scheduled
from histoloop.methods.settings import DenseSettings
from histoloop.methods.validation import held_back_iou
from histoloop.slides.tissue import TissueSlide

type Body = UNet | Fcn

_MOST_CROPS_FOR_MEAN = 64
_MOST_VALIDATION_PIXELS = 8e6


class DensePredictor(NetworkPredictor):
    block = 1024

    def __init__(self, body: Body, classes: int, um_per_px: float) -> None:
        super().__init__(Classifier(body, classes), um_per_px)
        self._stride, self._reach = body.stride, body.reach

    def cells(self, slide: TissueSlide) -> Grid:
        return working_grid(slide.slide, self.um_per_px)

    def _classify(self, slide: TissueSlide, window: Window, wanted: Flags) -> tuple[Floats, Flags]:
        # All that a pixel depends on, pooled on the same lattice in every block: so no seams.
        # Past the slide's edge a little is enough, as long as it is always the same.
        stride, edge = self._stride, min(self._reach, 64)
        rows, columns = (
            slice(
                max(span.start - self._reach, -edge) // stride * stride,
                math.ceil(min(span.stop + self._reach, size + edge) / stride) * stride,
            )
            for span, size in zip(window, self.cells(slide).shape, strict=True)
        )
        rgb, unread = read(slide.slide, self.um_per_px, (rows, columns))
        inner = within(window, (rows, columns))
        logits = logits_of(self.network, rgb[None])[0].permute(1, 2, 0)[inner]
        return logits.softmax(dim=2).cpu().numpy(), unread[inner]


def fit_dense(
    method: str, training: Training[TissueSlide], settings: DenseSettings, body: Callable[[], Body]
) -> Fit:
    outputs, um_per_px = len(training.class_ids), settings.um_per_px
    kept, held = labelled_regions(
        training, settings.surroundings_px * um_per_px / 2, settings.validation_share
    )
    with scheduled(method, training, settings) as schedule:
        predictor = DensePredictor(made := body(), outputs, um_per_px)
        network, shape = predictor.network, crop_shape(kept, settings, made.stride)
        crops, held_crops = (Crops(regions, shape, um_per_px, outputs) for regions in (kept, held))
        network.known[:] = torch.tensor(
            [any(o in r.polygons for r in kept) for o in range(outputs)]
        )
        network.mean[:], network.spread[:] = torch.tensor(_mean_and_spread(crops))
        steps_an_epoch = math.ceil(len(crops) / settings.batch)

        def loss(step: int, rng: np.random.Generator) -> torch.Tensor:
            epoch, turn = divmod(step, steps_an_epoch)
            order = np.random.default_rng([training.seed, epoch]).permutation(len(crops))
            # Batches of one size, give or take one: a last batch of one would upset batch norm.
            pictures, targets = crops.batch(np.array_split(order, steps_an_epoch)[turn].tolist())
            flips = rng.random((len(targets), 2)) < 0.5 * settings.flips
            for index, axis in np.argwhere(flips).tolist():
                pictures[index] = np.flip(pictures[index], axis)
                targets[index] = np.flip(targets[index], axis)
            return labelled_loss(network(torch.from_numpy(pictures)), torch.from_numpy(targets))

        def held_back() -> Iterator[tuple[Bytes, Bytes]]:
            most = math.ceil(_MOST_VALIDATION_PIXELS / math.prod(shape))
            return (held_crops.batch([index]) for index in _sample(len(held_crops), most))

        steps = settings.epochs * steps_an_epoch
        task = Task("Training", network, steps, loss, lambda: validate(network, held_back())[0])
        schedule.announce([task])
        stage = schedule.run(task)
    iou = held_back_iou(validate(network, held_back())[1], training.class_ids)
    return Fit(predictor, iou, [stage])


def _mean_and_spread(crops: Crops) -> Floats:
    """Of each colour channel over the training pictures."""
    moments = []
    for index in _sample(len(crops), _MOST_CROPS_FOR_MEAN):
        colors = crops.batch([index])[0].reshape(-1, 3).astype(np.float64)
        moments.append([colors.mean(axis=0), np.square(colors).mean(axis=0)])
    mean, square = np.mean(moments, axis=0)
    return np.array([mean, np.sqrt(np.maximum(square - mean**2, 1))], np.float32)


def _sample(count: int, most: int) -> list[int]:
    return list(map(int, np.random.default_rng(0).permutation(count)[:most]))
