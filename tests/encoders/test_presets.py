import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import timm
import torch
from making import noise_image, run, save_encoder, write_pyramid
from safetensors.torch import save_file
from timm.layers import SwiGLUPacked

from histoloop import HistoloopError
from histoloop.encoders.network import Network
from histoloop.encoders.presets import PRESETS, preset_of
from histoloop.encoders.weights import Weights, encoder_name

TILES = torch.from_numpy(noise_image(224, 224))[None]
SMALL = {"embed_dim": 48, "depth": 2, "num_heads": 2, "img_size": 224}


@pytest.mark.parametrize(
    ("folder", "architecture", "unstated", "mean", "std"),
    [
        ("UNI", "vit_large_patch16_224", {"init_values": 1e-5},
         (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ("virchow2", "vit_huge_patch14_224",
         {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU},
         (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ("H-optimus-0", "vit_giant_patch14_reg4_dinov2", {},
         (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)),
        ("kaiko-vitl14", "vit_large_patch14_reg4_dinov2", {}, (0.5,) * 3, (0.5,) * 3),
    ],
)  # fmt: skip
def test_a_preset_gives_the_features_that_its_makers_recipe_does(
    tmp_path, folder, architecture, unstated, mean, std
):
    """On small networks of the same build, with random weights."""
    (folder := tmp_path / folder).mkdir()
    stated = SMALL | {"dynamic_img_size": True}
    save_encoder(folder, architecture, stated)
    model = timm.create_model(architecture, num_classes=0, **stated, **unstated).eval()
    save_file(model.state_dict(), folder / "model.safetensors")
    pixels = (TILES / 255 - torch.tensor(mean)) / torch.tensor(std)
    expected = model.forward_features(pixels.permute(0, 3, 1, 2))[0, model.num_prefix_tokens :]
    found = Network(folder, 224 // model.patch_embed.patch_size[0])(TILES)[0, ..., 48:]
    assert torch.allclose(found.flatten(0, 1), expected, atol=1e-4)
    if unstated:
        with pytest.raises(HistoloopError, match="name the folder after the preset"):
            Network(folder.rename(tmp_path / "other"), 14)


def test_uni2_has_its_published_681_million_weights():
    arguments = dict(PRESETS["uni2-h"].arguments) | {"mlp_layer": SwiGLUPacked}
    with torch.device("meta"):
        model = timm.create_model("vit_giant_patch14_224", num_classes=0, **arguments)
    assert round(sum(weights.numel() for weights in model.parameters()) / 1e6) == 681


def test_weights_in_phikons_format_give_the_same_features_as_in_timms(real_weights):
    converted = Network(Weights.latest("facebook/dinov2-small").folder(), 16)
    assert torch.allclose(converted(TILES), Network(real_weights.folder(), 16)(TILES), atol=1e-3)


def test_a_preset_is_known_by_any_of_its_names_and_no_other(tmp_path):
    cached = tmp_path / "models--paige-ai--Virchow/snapshots/abc"
    for name in ("Virchow", "hf-hub:paige-ai/Virchow", tmp_path / "Virchow", cached):
        assert preset_of(str(name)) is PRESETS["virchow"]
    for name in ("someone/Virchow", tmp_path / "resnet18"):
        assert preset_of(str(name)) is None


class Gate(BaseHTTPRequestHandler):
    """Answers as the hub does for a gated repository."""

    def do_HEAD(self):
        self.server.asked.append(self.path)
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo")
        self.end_headers()

    do_GET = do_HEAD  # noqa: N815


def test_a_gated_encoder_says_how_to_get_access(tmp_path):
    slide = write_pyramid(tmp_path / "s.tiff", [noise_image(256, 256)])
    made = run("init", tmp_path / "p", "--slides", slide, "--classes", "a,b", "--encoder", "uni")
    assert "CC BY-NC-ND 4.0" in made.stderr
    with HTTPServer(("127.0.0.1", 0), Gate) as hub:
        hub.asked = []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        local = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "127.0.0.1"}
        local |= {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "no_proxy": "127.0.0.1"}
        local |= {"HF_HUB_ETAG_TIMEOUT": "10"}
        message = run("embed", tmp_path / "p", ok=False, env=os.environ | local).stderr
        hub.shutdown()
    assert "MahmoodLab/UNI is gated, and you are not logged in or have no access" in message
    assert "https://huggingface.co/MahmoodLab/UNI" in message
    assert "hf auth login" in message
    assert set(hub.asked) == {"/MahmoodLab/UNI/resolve/main/config.json"}


def test_the_start_of_a_presets_name_lists_the_presets():
    with pytest.raises(HistoloopError, match="kaiko-vits16, kaiko-vitb16, kaiko-vitl14"):
        encoder_name("Kaiko")
    for name in ("UNI", "phikon", "resnet18.a1_in1k", "resnet50", "kaiko-ai/midnight"):
        assert encoder_name(name) == name
