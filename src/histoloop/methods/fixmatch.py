"""Lai et al.'s method: ResNet-18 on patches, by SimCLR, then fine-tuning, then FixMatch."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from histoloop.errors import HistoloopError
from histoloop.geometry import Bytes
from histoloop.labels.shapes import area_of
from histoloop.methods import Fit, Training
from histoloop.methods.networks.architectures import Classifier, resnet18
from histoloop.methods.networks.losses import labelled_loss, unlabelled_loss
from histoloop.methods.networks.patches import (
    LabelledPatches,
    PatchPredictor,
    PatchSize,
    UnlabelledPatches,
)
from histoloop.methods.networks.predictor import logits_of, validate
from histoloop.methods.networks.regions import labelled_regions
from histoloop.methods.networks.schedule import Task, scheduled
from histoloop.methods.networks.simclr import Pretraining
from histoloop.methods.networks.views import StrongViews, weak
from histoloop.methods.settings import FixMatchSettings
from histoloop.methods.validation import held_back_iou
from histoloop.slides.tissue import TissueSlide

USES_FEATURES = False

_MOST_VALIDATION_PATCHES = 600


def fit(training: Training[TissueSlide]) -> Fit:
    settings, outputs = FixMatchSettings(**training.settings), len(training.class_ids)
    size, slides = PatchSize.of(settings, training.region_um), training.all_slides()
    if all(slide.skipped.all() for slide in slides):
        raise HistoloopError(
            "No tissue was found on the training slides.\nLabel some, or set skip_glass = false."
        )
    kept, held = (
        LabelledPatches(regions, size, outputs)
        for regions in labelled_regions(training, 0, settings.validation_share)
    )
    scans = [slide.slide.scan.fingerprint for slide in slides]
    with scheduled("fixmatch", training, settings, scans) as schedule:
        network = Classifier(resnet18(settings.imagenet, outputs), outputs)
        network.known[:] = torch.tensor(np.isin(np.arange(outputs), kept.targets))
        count = settings.unlabelled_ratio * settings.batch
        unlabelled = UnlabelledPatches(slides, size, count, training.seed + 1)
        steps = _Steps(network, kept, unlabelled, StrongViews(size.share), settings)

        def held_back() -> Iterator[tuple[Bytes, Bytes]]:
            sample = np.random.default_rng(0).permutation(len(held))[:_MOST_VALIDATION_PATCHES]
            return (held.batch(sample[i : i + 64].tolist()) for i in range(0, len(sample), 64))

        def held_back_loss() -> float | None:
            return validate(network, held_back())[0]

        later = 0 if _only_starting_regions(training, settings) else settings.steps
        tasks = [
            Task(
                "Fine-tuning", network, settings.fine_tune_steps, steps.supervised, held_back_loss
            ),
            Task("FixMatch", steps, later, steps.fixmatch, held_back_loss, weight=5),
        ]
        if not (tasks := [task for task in tasks if task.steps]):
            raise HistoloopError(
                "fixmatch has no steps to take.\nRaise fine_tune_steps in histoloop.toml."
            )
        stages = []
        if settings.simclr_steps:
            simclr = Pretraining(slides, size, settings, training.cache, training.minutes)
            schedule.announce(tasks if simclr.is_done else [simclr.task, *tasks])
            stages.append(simclr.run(schedule))
            network.body.load_state_dict(simclr.resnet.state_dict(), strict=False)
        else:
            schedule.announce(tasks)
        stages += [schedule.run(task) for task in tasks]
    iou = held_back_iou(validate(network, held_back())[1], training.class_ids)
    return Fit(PatchPredictor(network, size, settings.least_step_px), iou, stages)


def load(
    arrays: dict[str, NDArray[Any]], settings: Mapping[str, Any], region_um: float
) -> PatchPredictor:
    own, outputs = FixMatchSettings(**settings), len(arrays["known"])
    network = Classifier(resnet18(False, outputs), outputs)
    return PatchPredictor(network, PatchSize.of(own, region_um), own.least_step_px).restored(arrays)


class _Steps(torch.nn.Module):
    """A module, so that a checkpoint holds what CTAugment has learnt beside the network."""

    def __init__(
        self,
        network: Classifier,
        labelled: LabelledPatches,
        unlabelled: UnlabelledPatches,
        strong: StrongViews,
        settings: FixMatchSettings,
    ) -> None:
        super().__init__()
        self.network, self.strong = network, strong
        self._labelled, self._unlabelled, self._settings = labelled, unlabelled, settings

    def supervised(self, step: int, rng: np.random.Generator) -> torch.Tensor:
        pictures, targets = self._labelled_batch(rng)
        logits = self.network(torch.from_numpy(weak(pictures, rng)))
        return labelled_loss(logits, torch.from_numpy(targets))

    def fixmatch(self, step: int, rng: np.random.Generator) -> torch.Tensor:
        settings, strong = self._settings, self.strong
        if not settings.unlabelled_weight:
            return self.supervised(step, rng)
        (pictures, targets), others = self._labelled_batch(rng), self._unlabelled.batch(step)
        if settings.strong == "ctaugment":
            self._probe(pictures, targets, rng)
        strong_views = strong.views(others, strong.policies(len(others), rng), rng)
        # One batch, as in FixMatch itself: apart, batch norm would treat each kind differently.
        views = np.concatenate([weak(pictures, rng), weak(others, rng), strong_views])
        labelled, guesses, answers = self.network(torch.from_numpy(views)).split(
            [len(pictures), len(others), len(others)]
        )
        extra = settings.unlabelled_weight * unlabelled_loss(guesses, answers, settings.threshold)
        return labelled_loss(labelled, torch.from_numpy(targets)) + extra

    def _labelled_batch(self, rng: np.random.Generator) -> tuple[Bytes, Bytes]:
        count, size = len(self._labelled), max(2, self._settings.batch)  # Batch norm needs two.
        return self._labelled.batch(rng.choice(count, size, replace=count < size).tolist())

    def _probe(self, pictures: Bytes, targets: Bytes, rng: np.random.Generator) -> None:
        policies = self.strong.policies(len(pictures), rng, probing=True)
        views = self.strong.views(pictures, policies, rng, cutout=False)
        probabilities = logits_of(self.network.eval(), views).softmax(dim=1).cpu().numpy()
        self.network.train()
        self.strong.learn(policies, probabilities[np.arange(len(targets)), targets])


def _only_starting_regions(training: Training[TissueSlide], settings: FixMatchSettings) -> bool:
    mm2 = sum(
        tissue.slide.mm2(area_of(layer.get(c, [])))
        for tissue, layer in training.examples
        for c in training.class_ids
    )
    # Regions are whole pixels, so on a coarse slide they are a little larger than asked for.
    return mm2 <= 1.1 * settings.starting_regions * (training.region_um / 1000) ** 2
