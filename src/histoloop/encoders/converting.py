"""Vision transformers saved by the transformers library, such as Phikon, as timm models."""

import re
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from timm.layers.mlp import SwiGLUPacked
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn

MODEL_TYPES = ("vit", "dinov2")

_RENAMES = {
    r"^(vit|dinov2)\.": "",
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^encoder\.layer": "blocks",
    r"^layernorm": "norm",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention": "attn",
    r"intermediate\.dense|mlp\.weights_in": "mlp.fc1",
    r"output\.dense|mlp\.weights_out": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}
_UNUSED = ("pooler.", "classifier.", "embeddings.mask_token")


def from_transformers(file: Path, config: dict[str, Any], side: int) -> VisionTransformer:
    """The network whose weights are in `file`, for tiles `side` pixels wide."""
    weights, width = _in_timm_names(file), config["hidden_size"]
    model = VisionTransformer(
        img_size=side,
        patch_size=config["patch_size"],
        num_classes=0,
        embed_dim=width,
        depth=config["num_hidden_layers"],
        num_heads=config["num_attention_heads"],
        mlp_ratio=(len(weights["blocks.0.mlp.fc1.weight"]) + 0.5) / width,  # It is rounded down.
        qkv_bias="blocks.0.attn.qkv.bias" in weights,
        init_values=1.0 if "blocks.0.ls1.gamma" in weights else None,
        **(
            {"mlp_layer": SwiGLUPacked, "act_layer": "silu"}
            if config.get("use_swiglu_ffn")
            else {"act_layer": config.get("hidden_act", "gelu")}
        ),
    )
    for module in model.modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.eps = config.get("layer_norm_eps", module.eps)
    model.load_state_dict(checkpoint_filter_fn(weights, model))  # Resamples the positions.
    return model


def _in_timm_names(file: Path) -> dict[str, torch.Tensor]:
    safe = file.suffix == ".safetensors"
    stored = load_file(file) if safe else torch.load(file, "cpu", weights_only=True)
    weights = {}
    for name, tensor in stored.items():
        for old, new in _RENAMES.items():
            name = re.sub(old, new, name)
        if not name.startswith(_UNUSED):
            weights[name] = tensor
    for name in [name for name in weights if ".query." in name]:
        parts = [weights.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        weights[name.replace("query", "qkv")] = torch.cat(parts)
    return weights
