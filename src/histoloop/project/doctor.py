"""Checking the machine and a project's slides before hours are spent on them."""

import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from histoloop.errors import HistoloopError, count
from histoloop.files import PathLike, user_folder
from histoloop.parallel import core_count
from histoloop.project.checkup import Check, Checkup, check_installation

if TYPE_CHECKING:  # The rest is imported only once the libraries are known to load.
    from histoloop.encoders.runners import Runner
    from histoloop.project.workspace import Workspace

# For models, maps and the label log.
_SPARE_BYTES = 10**9
_USUAL_UM_PER_PX = 2


def doctor(project: PathLike | None = None, *, device: str | None = None) -> Checkup:
    """Check the installation, device, weights and disk space, and every slide of a project.

    It fetches the encoder and finds the glass, as `embed` would, and these are kept.
    """
    checks = check_installation()
    if checks[0].outcome == "error":
        return Checkup(checks, None)
    from histoloop.encoders.timing import encoding_seconds
    from histoloop.project.slide_checks import check_slides
    from histoloop.project.workspace import Workspace

    workspace = None if project is None else Workspace(project)
    device = device or (workspace.settings.device if workspace else "auto")
    checks.append(_check_device(device))
    runner = _check_encoder(workspace, device if checks[-1].outcome == "ok" else "cpu", checks)
    encoding = encoding_seconds(runner) if runner else None
    if workspace is None:
        checks.append(_check_disk(user_folder(), 0))
        if runner and encoding:
            checks.append(_usual_speed(runner, encoding))
        return Checkup(checks, None)
    slides, work = check_slides(workspace, runner, encoding or 0)
    checks += [*slides, _check_disk(workspace.cohort.cache, work.bytes)]
    if not workspace.cohort.cache.resolve().is_relative_to(workspace.folder):
        checks.append(_check_disk(workspace.folder, 0))
    if runner is None:
        return Checkup(checks, None)
    left = f"About {duration(work.seconds)} for {count(work.slides, 'slide')}."
    checks.append(Check("embedding", "ok", left if work.slides else "Nothing is left to embed."))
    return Checkup(checks, work.seconds)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _check_device(name: str) -> Check:
    import torch

    from histoloop.encoders.torch_runner import torch_device

    try:
        device = torch_device(name)
    except HistoloopError as error:
        return Check("device", "error", str(error))
    cores = count(core_count(), "processor core")
    if device.type == "cuda":
        return Check("device", "ok", f"{torch.cuda.get_device_name(device)}, and {cores}.")
    if name == "auto" and device.type == "cpu" and shutil.which("nvidia-smi"):
        detail = f"{cores}. PyTorch cannot use the NVIDIA GPU: install its build for your driver."
        return Check("device", "warning", detail)
    return Check("device", "ok", f"{cores}." if device.type == "cpu" else f"{device}, and {cores}.")


def _check_encoder(workspace: Workspace | None, device: str, checks: list[Check]) -> Runner | None:
    from histoloop.encoders.presets import preset_of
    from histoloop.encoders.runners import runner_for
    from histoloop.encoders.tiling import TILE_CELLS
    from histoloop.encoders.weights import DEFAULT_ENCODER, Weights

    name = workspace.settings.encoder if workspace else DEFAULT_ENCODER
    fitted = workspace.cohort.fitted_space() if workspace else None
    try:
        weights = fitted[0].weights if fitted else Weights.latest(name)
        weights.folder()
        cells = fitted[0].tiling.tile_cells // fitted[0].tiling.scales if fitted else TILE_CELLS
        runner = runner_for(weights, cells, device)
    except HistoloopError as error:
        checks.append(Check("weights", "error", str(error)))
        return None
    licence = f" Licence: {preset.licence}." if (preset := preset_of(name)) else ""
    checks.append(Check("weights", "ok", f"{name} runs in {runner.precision}.{licence}"))
    return runner


def _check_disk(folder: Path, needed: float) -> Check:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        detail = f"{existing} cannot be written to: {error.strerror}.\nCheck its permissions."
        return Check("disk space", "error", detail)
    free = shutil.disk_usage(existing).free
    detail = f"{free / 1e9:,.1f} GB free at {folder}"
    detail += f", and features need {needed / 1e9:,.2g} GB more." if needed >= 1e6 else "."
    if free < needed:
        fix = "Free some space, or set cache in histoloop.toml to a folder on another disk."
        return Check("disk space", "error", f"{detail}\n{fix}")
    return Check("disk space", "warning" if free < needed + _SPARE_BYTES else "ok", detail)


def _usual_speed(runner: Runner, encoding: float) -> Check:
    from histoloop.encoders.tiling import TILE_CELLS, Tiling

    tiling = Tiling.of(_USUAL_UM_PER_PX, runner.side // TILE_CELLS, 1)
    tiles = (10_000 / (tiling.core * tiling.cell_pixels * tiling.um_per_px)) ** 2
    detail = f"About {duration(tiles * encoding)} for 1 cm² of tissue at {_USUAL_UM_PER_PX} µm/px."
    return Check("embedding", "ok", detail)
