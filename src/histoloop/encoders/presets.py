"""The encoders that have short names. A new preset is a line in `PRESETS`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Normalisation(NamedTuple):
    """Of red, green and blue, on a scale from 0 to 1."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


IMAGENET = Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_HALVES = Normalisation((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
_BIOPTIMUS = Normalisation((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517))


@dataclass(frozen=True)
class Preset:
    repository: str  # On huggingface.co.
    licence: str
    normalisation: Normalisation = IMAGENET
    gated: bool = False  # Its makers must grant each user access.
    # What its makers say to pass to timm, over and above its config.json.
    arguments: Mapping[str, object] = field(default_factory=dict)


_APACHE, _ACADEMIC = "Apache-2.0", "CC BY-NC-ND 4.0, non-commercial"
_OWKIN, _KAIKO = "Owkin's own, non-commercial", "Kaiko's own, non-commercial"
_SCALED = {"init_values": 1e-5}
_SWIGLU = {"mlp_layer": "SwiGLUPacked", "act_layer": "silu"}
_UNI2 = _SCALED | _SWIGLU | {
    "embed_dim": 1536, "depth": 24, "num_heads": 24, "mlp_ratio": 5.33334, "patch_size": 14,
    "reg_tokens": 8, "no_embed_class": True,
}  # fmt: skip


def _kaiko(architecture: str) -> Preset:
    return Preset(f"1aurent/{architecture}.kaiko_ai_towards_large_pathology_fms", _KAIKO, _HALVES)


PRESETS = {
    "dinov2-small": Preset("timm/vit_small_patch14_dinov2.lvd142m", _APACHE),
    "resnet18": Preset("timm/resnet18.a1_in1k", _APACHE),
    "uni": Preset("MahmoodLab/UNI", _ACADEMIC, IMAGENET, True, _SCALED),
    "uni2-h": Preset("MahmoodLab/UNI2-h", _ACADEMIC, IMAGENET, True, _UNI2),
    "virchow": Preset("paige-ai/Virchow", _APACHE, IMAGENET, True, _SWIGLU),
    "virchow2": Preset("paige-ai/Virchow2", _ACADEMIC, IMAGENET, True, _SWIGLU),
    "h-optimus-0": Preset("bioptimus/H-optimus-0", _APACHE, _BIOPTIMUS, True, _SCALED),
    "h-optimus-1": Preset("bioptimus/H-optimus-1", _ACADEMIC, _BIOPTIMUS, True, _SCALED),
    "phikon": Preset("owkin/phikon", _OWKIN),
    "phikon-v2": Preset("owkin/phikon-v2", _OWKIN),
    "kaiko-vits16": _kaiko("vit_small_patch16_224"),
    "kaiko-vitb16": _kaiko("vit_base_patch16_224"),
    "kaiko-vitl14": _kaiko("vit_large_patch14_reg4_dinov2"),
}


def repository_of(name: str) -> str:
    """The hub id of a preset, a timm name or a hub id."""
    if preset := PRESETS.get(name.lower()):
        return preset.repository
    repository = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    return repository if "/" in repository else f"timm/{repository}"


def preset_of(name: str) -> Preset | None:
    """The preset that a name or hub id means, or that a folder is named after."""
    by_repository = {preset.repository.lower(): preset for preset in PRESETS.values()}
    if not (folder := Path(name)).is_absolute():
        return by_repository.get(repository_of(name).lower())
    if folder.parent.name == "snapshots":  # In the hub's cache.
        return preset_of(folder.parents[1].name.removeprefix("models--").replace("--", "/"))
    # timm's own configurations say all that is needed, and their names are common ones.
    others = {key: p for key, p in PRESETS.items() if not p.repository.startswith("timm/")}
    others |= {p.repository.lower().partition("/")[2]: p for p in others.values()}
    return others.get(folder.name.lower())
