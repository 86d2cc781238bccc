"""Finding an encoder's weights: a preset, a timm name, a hub id or a local folder.

Fetching them is the only time that histoloop uses the network.
"""

import logging
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from histoloop.errors import HistoloopError
from histoloop.files import file_digest, key_of

log = logging.getLogger(__name__)

DEFAULT_ENCODER = "dinov2-small"
# A new preset is a line here: the hub id of a timm model.
PRESETS = {
    "dinov2-small": "timm/vit_small_patch14_dinov2.lvd142m",
    "resnet18": "timm/resnet18.a1_in1k",
}
# Names a folder that stands in for the hub, or for an encoder folder that has moved.
FOLDER_VARIABLE = "HISTOLOOP_ENCODER_FOLDER"

_CONFIG = "config.json"
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


@dataclass(frozen=True)
class Weights:
    """Exactly which weights. `revision` is the hub's commit, or None for a local folder."""

    name: str
    revision: str | None
    digest: str

    @classmethod
    def latest(cls, name: str) -> "Weights":
        if Path(name).is_absolute():
            return cls(name, None, _digest(Path(name)))
        folder = _from_hub(name, "main")
        return cls(name, folder.name, _digest(folder))

    def folder(self) -> Path:
        """Where timm can load them from, fetching them if need be."""
        given = os.environ.get(FOLDER_VARIABLE)
        if given and _digest(Path(given)) == self.digest:
            return Path(given)
        folder = Path(self.name) if self.revision is None else _from_hub(self.name, self.revision)
        if _digest(folder) != self.digest:
            raise HistoloopError(
                f"The encoder in {folder} is not the one that this model or project was made "
                f"with.\nPut the original back, or set {FOLDER_VARIABLE} to its folder."
            )
        return folder


def encoder_name(given: str) -> str:
    """A folder as an absolute path, and anything else as it is."""
    if given not in PRESETS and Path(given).is_dir():
        _weight_file(Path(given))
        return str(Path(given).absolute())
    if given.startswith(".") or Path(given).is_absolute():
        raise HistoloopError(f"There is no encoder folder at {given}.\nCheck the path.")
    return given


def _from_hub(name: str, revision: str) -> Path:
    import huggingface_hub as hub

    repository = PRESETS.get(name.lower(), name.removeprefix("hf-hub:").removeprefix("hf_hub:"))
    repository = repository if "/" in repository else f"timm/{repository}"
    try:
        kept = [hub.try_to_load_from_cache(repository, f, revision=revision) for f in _WEIGHT_FILES]
        for file in kept:
            if isinstance(file, str) and Path(file).with_name(_CONFIG).exists():
                return Path(file).parent
        log.info("Fetching the encoder %s. This happens once.", repository)
        folder = Path(hub.hf_hub_download(repository, _CONFIG, revision=revision)).parent
        try:
            hub.hf_hub_download(repository, _WEIGHT_FILES[0], revision=revision)
        except hub.errors.RemoteEntryNotFoundError:
            hub.hf_hub_download(repository, _WEIGHT_FILES[1], revision=revision)
        return folder
    except Exception as error:  # The hub client's errors have no common base.
        cause = str(error).strip().partition("\n")[0]
        raise HistoloopError(
            f"The encoder {repository} could not be fetched from huggingface.co: {cause}\n"
            f"Check the connection and the name (a preset: {', '.join(PRESETS)}; or a timm name "
            "with its tag). Offline, give a folder with its config.json and model.safetensors."
        ) from None


def _weight_file(folder: Path) -> Path:
    file = next((folder / name for name in _WEIGHT_FILES if (folder / name).exists()), None)
    if file is None or not (folder / _CONFIG).exists():
        raise HistoloopError(
            f"{folder} does not hold an encoder.\nIt needs a timm model's {_CONFIG} and "
            f"{_WEIGHT_FILES[0]}. If the folder has moved, set {FOLDER_VARIABLE} to its new place."
        )
    return file


def _digest(folder: Path) -> str:
    file = _weight_file(folder)
    return key_of((folder / _CONFIG).read_bytes(), _weights_digest(file, file.stat().st_mtime_ns))


@lru_cache
def _weights_digest(file: Path, modified: int) -> str:
    return file_digest(file)
