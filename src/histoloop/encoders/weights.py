"""Finding an encoder's weights: a preset, a timm name, a hub id or a local folder.

Fetching them is the only time that histoloop uses the network.
"""

import json
import logging
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from histoloop.encoders.presets import PRESETS, preset_of, repository_of
from histoloop.errors import HistoloopError
from histoloop.files import file_digest, key_of

log = logging.getLogger(__name__)

DEFAULT_ENCODER = "dinov2-small"
# Names a folder that stands in for the hub, or for an encoder folder that has moved.
FOLDER_VARIABLE = "HISTOLOOP_ENCODER_FOLDER"

PREPROCESSING = "preprocessor_config.json"
_CONFIG = "config.json"
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


@dataclass(frozen=True)
class Weights:
    """Exactly which weights. `revision` is the hub's commit, or None for a local folder."""

    name: str
    revision: str | None
    digest: str

    @classmethod
    def latest(cls, name: str) -> Weights:
        if Path(name).is_absolute():
            return cls(name, None, _digest(Path(name)))
        folder = _from_hub(name, "main")
        return cls(name, folder.name, _digest(folder))

    def folder(self) -> Path:
        """Where timm can load them from, fetching them if need be."""
        given = os.environ.get(FOLDER_VARIABLE)
        if given and _digest(Path(given)) == self.digest:
            return Path(given)
        if given:
            log.warning("%s holds other weights than %s, so it is not used.", given, self.name)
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
        weight_file(Path(given))
        return str(Path(given).absolute())
    if given.startswith(".") or Path(given).is_absolute():
        raise HistoloopError(f"There is no encoder folder at {given}.\nCheck the path.")
    alike = [name for name in PRESETS if _letters(name).startswith(_letters(given))]
    if alike and given.lower() not in PRESETS and "/" not in given:  # No timm name is so short.
        raise HistoloopError(
            f"There is no encoder called {given!r}.\nChoose from: {', '.join(alike)}."
        )
    return given


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _from_hub(name: str, revision: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import constants

    # It would else make requests of its own, and describe this computer's software.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    repository, preset = repository_of(name), preset_of(name)
    try:
        kept = [hub.try_to_load_from_cache(repository, f, revision=revision) for f in _WEIGHT_FILES]
        for file in kept:
            if isinstance(file, str) and Path(file).with_name(_CONFIG).exists():
                return Path(file).parent
        log.info("Fetching the encoder %s. This happens once.", repository)
        config = Path(hub.hf_hub_download(repository, _CONFIG, revision=revision))
        if not preset and "model_type" in json.loads(config.read_bytes()):
            hub.hf_hub_download(repository, PREPROCESSING, revision=revision)
        try:
            hub.hf_hub_download(repository, _WEIGHT_FILES[0], revision=revision)
        except hub.errors.RemoteEntryNotFoundError:
            hub.hf_hub_download(repository, _WEIGHT_FILES[1], revision=revision)
        return config.parent
    except Exception as error:  # The hub client's errors have no common base.
        cause = str(error).strip().partition("\n")[0]
        if isinstance(error, hub.errors.GatedRepoError):
            raise _gated(repository, "you are not logged in or have no access") from None
        if preset and preset.gated:
            raise _gated(repository, f"it could not be fetched ({cause.rstrip('.')})") from None
        raise HistoloopError(
            f"The encoder {repository} could not be fetched from huggingface.co: {cause}\n"
            f"Check the connection and the name (a preset: {', '.join(PRESETS)}; or a timm name "
            "with its tag). Offline, copy its config.json and model.safetensors to a folder, and "
            f"give that as the encoder or, once slides are embedded, in {FOLDER_VARIABLE}."
        ) from None


def _gated(repository: str, problem: str) -> HistoloopError:
    licence = f" Its licence: {preset.licence}." if (preset := preset_of(repository)) else ""
    return HistoloopError(
        f"The encoder {repository} is gated, and {problem}.{licence}\n"
        f"Ask for access at https://huggingface.co/{repository}, then run `hf auth login` or set "
        f"HF_TOKEN. Offline, copy its files to a folder called {repository.partition('/')[2]} "
        "and give that as the encoder."
    )


def weight_file(folder: Path) -> Path:
    file = next((folder / name for name in _WEIGHT_FILES if (folder / name).exists()), None)
    if file is None or not (folder / _CONFIG).exists():
        raise HistoloopError(
            f"{folder} does not hold an encoder.\nIt needs a model's {_CONFIG} and "
            f"{_WEIGHT_FILES[0]}. If the folder has moved, set {FOLDER_VARIABLE} to its new place."
        )
    return file


def _digest(folder: Path) -> str:
    file = weight_file(folder)
    return key_of((folder / _CONFIG).read_bytes(), _weights_digest(file, file.stat().st_mtime_ns))


@lru_cache
def _weights_digest(file: Path, modified: int) -> str:
    return file_digest(file)
