import shutil

import numpy as np
import pytest
from making import noise_image, paper_slide, save_encoder

from histoloop import Grid, HistoloopError, Slide
from histoloop.encoders.onnx_runner import OnnxRunner
from histoloop.encoders.scale import scale_count, working_scale
from histoloop.encoders.tiling import TILE_CELLS, Tiling
from histoloop.encoders.torch_runner import TorchRunner
from histoloop.encoders.two_scales import TwoScales
from histoloop.encoders.weights import FOLDER_VARIABLE, Weights


def mean_cosine(runners, tile):
    one, other = (next(runner.encode([tile])) for runner in runners)
    lengths = np.linalg.norm(one, axis=2) * np.linalg.norm(other, axis=2)
    return ((one * other).sum(axis=2) / lengths).mean()


def test_int8_and_half_precision_agree_on_real_tissue(real_weights, samples):
    slide = Slide.open(samples / "slides/svs/CMU-1-Small-Region.svs")
    tile = slide.read(Grid(336, 336, 4, 4, 600, 900)).rgb
    runners = OnnxRunner(real_weights, TILE_CELLS), TorchRunner(real_weights, TILE_CELLS, "cpu")
    assert mean_cosine(runners, tile) > 0.97


def test_a_convolutional_network_works_as_an_encoder(tmp_path):
    weights = Weights.latest(str(save_encoder(tmp_path, "resnet10t", {})))
    runners = OnnxRunner(weights, 8), TorchRunner(weights, 8, "cpu")
    assert runners[0].side == 8 * 16
    assert mean_cosine(runners, noise_image(128, 128)) > 0.99


def test_changed_weights_are_refused_and_moved_ones_can_be_pointed_at(
    encoder, tmp_path, monkeypatch
):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    weights = Weights.latest(str(folder))
    (folder / "model.safetensors").write_bytes(b"other")
    with pytest.raises(HistoloopError, match="not the one"):
        weights.folder()
    monkeypatch.setenv(FOLDER_VARIABLE, str(encoder))
    assert weights.folder() == encoder


def test_both_scales_describe_the_same_place():
    class MeanColour:
        precision, readers, side = "exact", 1, TILE_CELLS * 2

        def encode(self, tiles):
            return (t.reshape(TILE_CELLS, 2, TILE_CELLS, 2, 3).mean(axis=(1, 3)) for t in tiles)

    y, x = np.indices((96, 96), np.uint8) * 2
    (features,) = TwoScales(MeanColour(), Tiling.of(1, 2, 2)).encode([np.dstack([y, x, x])])
    expected = np.dstack([y, x, x])[::2, ::2][2:-2, 2:-2] + 1
    assert features[2:-2, 2:-2, :3] == pytest.approx(expected)
    assert features[2:-2, 2:-2, 3:] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("size", "own", "region_um", "scale", "scales"),
    [
        ((60_000, 50_000), 0.25, 640, 2, 1),
        ((60_000, 50_000), 0.5, 100, 2, 1),
        ((9000, 9000), 4, 640, 4, 1),
        ((800, 600), 38, 640, 19, 2),
        ((800, 600), 0.6, 112, 1, 2),
        ((336, 336), 1, 640, 1, 2),
    ],
)
def test_the_working_scale(size, own, region_um, scale, scales):
    slides = [paper_slide(*size, own)]
    assert (working_scale(slides, region_um), scale_count(slides)) == (scale, scales)
