"""The one training loop: stages of Adam steps, with checkpoints, an estimate and a time budget.

A step's randomness depends only on the seed and its number, so a resumed run ends as an unbroken
one would.
"""

import copy
import logging
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import fmean
from time import monotonic
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from histoloop.encoders.torch_runner import torch_device
from histoloop.errors import HistoloopError
from histoloop.files import key_of, locked, replacing
from histoloop.methods import Loss, Stage, Training
from histoloop.methods.settings import NetworkSettings
from histoloop.progress import progress
from histoloop.slides.tissue import TissueSlide

log = logging.getLogger(__name__)

_LOSS_POINTS = 30
_LONG_SECONDS = 600
_FEW_STEPS = 20


@dataclass(frozen=True)
class Task:
    name: str
    network: nn.Module  # All that changes in a step, and so all that a checkpoint holds.
    steps: int
    loss: Callable[[int, np.random.Generator], Tensor]  # Of the step with this number.
    validation_loss: Callable[[], float | None] = lambda: None
    weight: float = 1  # Its part of a time budget.


def half_precision(device: torch.device) -> torch.autocast:
    return torch.autocast("cuda", torch.float16, enabled=device.type == "cuda")


@contextmanager
def scheduled(
    method: str, training: Training[TissueSlide], settings: NetworkSettings, *more: object
) -> Iterator[Schedule]:
    """Checkpoints are tied to the labels, the settings and `more`, and go once training is done."""
    labels = [
        (
            tissue.slide.scan.fingerprint,
            tissue.slide.um_per_px,
            c,
            key_of(*(p.wkb for p in layer[c])),
        )
        for tissue, layer in training.examples
        for c in training.class_ids
        if c in layer
    ]
    parts = training.settings, training.class_ids, training.region_um, training.seed
    folder = training.cache / "checkpoints" / key_of(method, labels, *parts, *more)
    schedule = Schedule(settings, torch_device(training.device), training.minutes)
    with locked(folder.with_suffix(".lock"), "training"), torch.random.fork_rng(devices=[]):
        torch.manual_seed(training.seed)
        schedule.folder, schedule.seed = folder, training.seed
        try:
            yield schedule
        except torch.OutOfMemoryError:
            raise HistoloopError(
                f"The GPU has too little memory to train {method}.\n"
                f"Lower the batch or the picture size under [{method}] in histoloop.toml."
            ) from None
        shutil.rmtree(folder, ignore_errors=True)


class Schedule:
    folder: Path
    seed: int

    def __init__(
        self, settings: NetworkSettings, device: torch.device, minutes: float | None
    ) -> None:
        self.device, self._settings = device, settings
        self._deadline = math.inf if minutes is None else monotonic() + 60 * minutes
        self._weight_left = 0.0

    def announce(self, tasks: Sequence[Task]) -> None:
        """Take note of all the tasks to come, and say how long they will take if that is long."""
        self._weight_left = sum(task.weight for task in tasks)
        if self._deadline - monotonic() < _LONG_SECONDS:
            return
        seconds = sum(t.steps * self._step_seconds(t) for t in tasks if t.steps > _FEW_STEPS)
        seconds = min(seconds, self._deadline - monotonic())
        if seconds > _LONG_SECONDS:
            log.warning(
                "The whole training takes about %s on this %s. If it is interrupted, the same "
                "command resumes it. --minutes N sets a time budget.",
                f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{seconds / 60:.0f} minutes",
                "processor" if self.device.type == "cpu" else "GPU",
            )

    def run(self, task: Task, checkpoint: Path | None = None, seed: int | None = None) -> Stage:
        checkpoint = checkpoint or self.folder / f"{task.name}.pt"
        started, seed = monotonic(), self.seed if seed is None else seed
        allowed = (self._deadline - started) * task.weight / self._weight_left
        self._weight_left -= task.weight
        run = _Run(task, self._settings.learning_rate, self.device)
        if checkpoint.exists():
            run.restore(checkpoint)
            if not run.finished:
                log.info("%s resumes at step %d of %d.", task.name, run.steps, task.steps)
        saved, shown, every = started, 0.0, max(1, task.steps // _LOSS_POINTS)
        with progress(task.name, 1) as advance:
            first = run.steps
            while not run.finished:
                run.step(seed)
                # Whichever of the steps and the time is nearer its end.
                share = (run.steps - first) / (task.steps - first)
                share = max(share, (monotonic() - started) / max(allowed, 1e-9))
                run.finished = share >= 1
                # Powers of two keep a curve for a run that its budget cuts far short.
                early = run.steps < every and run.steps & (run.steps - 1) == 0
                if run.finished or early or run.steps % every == 0:
                    run.record_loss()
                if run.finished or monotonic() - saved >= self._settings.checkpoint_seconds:
                    run.save(checkpoint)
                    saved = monotonic()
                advance(share - shown)
                shown = share
        task.network.eval()
        return Stage(task.name, run.steps, task.steps, run.losses)

    def _step_seconds(self, task: Task) -> float:
        before = copy.deepcopy(task.network.state_dict())
        run = _Run(task, self._settings.learning_rate, self.device)
        run.step(0)  # The first is slow: it reads ahead, and PyTorch sets itself up.
        started = monotonic()
        run.step(0)
        seconds = monotonic() - started
        task.network.load_state_dict(before)
        return seconds


class _Run:
    def __init__(self, task: Task, learning_rate: float, device: torch.device) -> None:
        self._task, self._device = task, device
        task.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = torch.optim.Adam(task.network.parameters(), learning_rate, fused=True)
        self._scaler = torch.GradScaler(enabled=device.type == "cuda")
        self.steps, self.finished = 0, False
        self.losses: list[Loss] = []
        self._recent: list[float] = []

    def step(self, seed: int) -> None:
        rng = np.random.default_rng([seed, self.steps, *self._task.name.encode()])
        torch.manual_seed(int(rng.integers(2**62)))
        self._task.network.train()
        with half_precision(self._device):
            loss = self._task.loss(self.steps, rng)
        self._optimiser.zero_grad()
        self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self._recent.append(loss.item())
        self.steps += 1
        if not math.isfinite(self._recent[-1]):
            raise HistoloopError(
                f"{self._task.name} diverged at step {self.steps}.\n"
                "Lower the method's learning_rate in histoloop.toml."
            )

    def record_loss(self) -> None:
        self._task.network.eval()
        self.losses.append(Loss(self.steps, fmean(self._recent), self._task.validation_loss()))
        self._recent = []

    def save(self, path: Path) -> None:
        state = {name: part.state_dict() for name, part in self._parts().items()}
        if self.finished:
            del state["optimiser"], state["scaler"]
        record = self.steps, self.finished, self._recent, [astuple(each) for each in self.losses]
        with replacing(path) as partial, partial.open("wb") as file:
            torch.save((state, record), file)

    def restore(self, path: Path) -> None:
        state, record = torch.load(path, self._device, weights_only=True)
        for name, part in self._parts().items():
            if state.get(name):
                part.load_state_dict(state[name])
        self.steps, self.finished, self._recent, losses = record
        self.losses = [Loss(*each) for each in losses]

    def _parts(self) -> dict[str, Any]:
        return {"network": self._task.network, "optimiser": self._optimiser, "scaler": self._scaler}
