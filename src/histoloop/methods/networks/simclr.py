"""SimCLR pretraining on unlabelled patches, done once and kept in the cache."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from histoloop.files import key_of, locked, replacing
from histoloop.methods import Stage
from histoloop.methods.networks.architectures import RESNET_FEATURES, Classifier, resnet18
from histoloop.methods.networks.losses import contrastive_loss
from histoloop.methods.networks.patches import PatchSize, UnlabelledPatches
from histoloop.methods.networks.schedule import Schedule, Task
from histoloop.methods.networks.views import contrastive
from histoloop.methods.settings import FixMatchSettings
from histoloop.slides.tissue import TissueSlide

_EMBEDDING = 128
_SEED = 0  # One pretraining serves every round and seed.


class Pretraining:
    """Slides that are added later do not restart it. Losing one of its own slides does."""

    def __init__(
        self,
        slides: Sequence[TissueSlide],
        size: PatchSize,
        settings: FixMatchSettings,
        cache: Path,
        minutes: float | None,
    ) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(_SEED)
            self.resnet = resnet18(settings.imagenet, 0)
            head = nn.Linear(RESNET_FEATURES, RESNET_FEATURES), nn.ReLU()
            body = nn.Sequential(self.resnet, *head, nn.Linear(RESNET_FEATURES, _EMBEDDING))
        network = Classifier(body, _EMBEDDING)

        own = [v for k, v in settings if k.startswith(("simclr_", "imagenet", "learning_rate"))]
        by_key = {key_of(s.slide.scan.fingerprint, s.slide.um_per_px): s for s in slides}
        # One that a time budget cuts short stands in only for runs with that same budget.
        whole, budgeted = (key_of(size.um_per_px, size.view, own, m) for m in (None, minutes))
        folder = cache / "pretrained"
        records = [
            *sorted(folder.glob(f"{whole}-*.done")),
            *sorted(folder.glob(f"{budgeted}-*.done")),
        ]
        done = next((r for r in records if set(json.loads(r.read_bytes())) <= set(by_key)), None)
        self._keys = json.loads(done.read_bytes()) if done else sorted(by_key)
        self._file = (done or folder / f"{budgeted}-{key_of(self._keys)}").with_suffix(".pt")
        self.is_done = bool(done) and self._file.exists()
        patches = UnlabelledPatches(
            [by_key[key] for key in self._keys], size, settings.simclr_batch, _SEED
        )

        def loss(step: int, rng: np.random.Generator) -> torch.Tensor:
            pictures = patches.batch(step)
            views = np.concatenate([contrastive(pictures, rng), contrastive(pictures, rng)])
            return contrastive_loss(network(torch.from_numpy(views)), settings.simclr_temperature)

        weight = 0 if self.is_done else 4
        self.task = Task("SimCLR", network, settings.simclr_steps, loss, weight=weight)

    def run(self, schedule: Schedule) -> Stage:
        with locked(self._file.with_suffix(".lock"), "pretraining"):
            stage = schedule.run(self.task, self._file, _SEED)
            with replacing(self._file.with_suffix(".done")) as partial:
                partial.write_text(json.dumps(self._keys))
        return stage
