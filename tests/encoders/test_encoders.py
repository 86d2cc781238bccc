import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from making import noise_image, paper_slide, save_encoder
from PIL import Image

from histoloop import Grid, HistoloopError, Slide
from histoloop.encoders.altering import Move
from histoloop.encoders.components import fit_projection
from histoloop.encoders.embedding import read_tiles
from histoloop.encoders.looking import features_of
from histoloop.encoders.network import Network
from histoloop.encoders.onnx_runner import OnnxRunner
from histoloop.encoders.quantising import rounded_keeping_sums
from histoloop.encoders.scale import scale_count, working_scale
from histoloop.encoders.tiling import TILE_CELLS, Tiling
from histoloop.encoders.torch_runner import TorchRunner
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


def test_resnet_in_int8_keeps_the_differences_between_cells_of_real_tissue(samples):
    slide = Slide.open(samples / "slides/svs/CMU-1-Small-Region.svs")
    tile, weights = slide.read(Grid(384, 384, 4, 4, 600, 900)).rgb, Weights.latest("resnet18")
    runner = OnnxRunner(weights, TILE_CELLS)
    exact = Network(weights.folder(), TILE_CELLS)(torch.tensor(tile[None]))[0].detach().numpy()
    error = next(runner.encode([tile])) - exact
    assert error.var(axis=(0, 1)).sum() < 0.05 * exact.var(axis=(0, 1)).sum()
    assert runner.shallow is None


@pytest.mark.parametrize("seed", range(5))
def test_rounded_weights_are_whole_steps_and_keep_each_kernels_sum(seed):
    weights = np.random.default_rng(seed).normal(size=(6, 4, 3, 3)).astype(np.float32)
    step = np.abs(weights).max(axis=(1, 2, 3), keepdims=True) / 64
    steps = rounded_keeping_sums(weights) / step
    assert np.allclose(steps, np.rint(steps), atol=1e-4)
    assert np.abs(steps).max() == pytest.approx(64)
    assert np.abs(steps - weights / step).max() < 1
    assert np.abs((steps - weights / step).sum(axis=(2, 3))).max() < 0.501


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_batches_give_each_tile_its_own_features_in_order(encoder, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    runner = TorchRunner(Weights.latest(str(encoder)), 2, device)
    tiles = np.random.default_rng(0).integers(0, 256, (70, 28, 28, 3), np.uint8)
    exact = Network(encoder, 2)(torch.tensor(tiles)).detach().numpy()
    assert np.allclose(list(runner.encode(iter(tiles))), exact, atol=0.03)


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


class MeanColour:
    """An encoder whose features are known: each cell's colour."""

    side = TILE_CELLS * 2

    def encode(self, tiles):
        return (t.reshape(TILE_CELLS, 2, TILE_CELLS, 2, 3).mean(axis=(1, 3)) for t in tiles)


def ramp_slide(folder, rows, columns):
    """Red and green count the rows and columns of cells, in twos."""
    y, x = np.indices((2 * rows, 2 * columns), np.uint8)
    Image.fromarray(np.dstack([y, x, x])).save(folder / "ramp.png")
    return Slide.open(folder / "ramp.png", 1)


@pytest.mark.parametrize("shape", [(9, 30), (24, 47), (49, 101)])
@pytest.mark.parametrize("scales", [1, 2])
@pytest.mark.parametrize("inward", [False, True])
def test_features_at_each_scale_describe_their_own_cell(tmp_path, shape, scales, inward):
    slide, tiling = ramp_slide(tmp_path, *shape), replace(Tiling.of(1, 2, scales), inward=inward)
    tiles = list(read_tiles(slide, tiling, np.ones(tiling.tiles(slide).shape, bool), 1))
    found, core = np.zeros((200, 200, 3 * scales)), tiling.core
    looks = (tile.look for tile in tiles)
    for tile, features in zip(tiles, features_of(looks, tiling, MeanColour()), strict=True):
        found[tile.row * core :, tile.column * core :][:core, :core] = features
    y, x = np.indices(shape) * 2 + 0.5
    expected, found = np.dstack([y, x, x]), found[: shape[0], : shape[1]]
    assert found[..., :3] == pytest.approx(expected)
    assert found[..., -3:] == pytest.approx(expected, abs=1.5)  # Under a cell, which is 2.


@pytest.mark.parametrize("seed", range(8))
def test_a_moved_view_is_paired_with_the_same_cells(tmp_path, seed):
    slide, tiling = ramp_slide(tmp_path, 44, 44), replace(Tiling.of(1, 2, 2), inward=False)
    (tile,) = read_tiles(slide, tiling, np.ones((1, 1), bool), 1)
    wanted = np.zeros((44, 44), bool)
    wanted[22:, :22] = True
    look, move = tile.look._replace(wanted=wanted), Move.random(np.random.default_rng(seed))
    plain, moved = features_of([look, move.of(look, 2)], tiling, MeanColour())
    paired = move.undone(move.of(look, 2).wanted)
    assert paired.sum() >= 17 * 17
    assert not (paired & ~wanted).any()
    assert move.undone(moved)[paired][:, :3] == pytest.approx(plain[paired][:, :3])


def test_the_projection_keeps_what_two_views_agree_on():
    rng = np.random.default_rng(0)
    tissue, noise, other_noise = rng.normal(size=(3, 2000, 8)).astype(np.float32)
    mixing = np.linalg.qr(rng.normal(size=(16, 16)))[0].astype(np.float32)
    one, other = (np.hstack([tissue, 2 * each]) @ mixing for each in (noise, other_noise))
    axes = fit_projection(one, other - one, 1).axes
    assert np.square(one @ axes).sum(axis=1).mean() == pytest.approx(1, abs=0.05)
    assert np.square((other - one) @ axes).sum(axis=1).mean() < 0.05  # Undamped, it is 1.6.


@pytest.mark.parametrize(
    ("size", "own", "region_um", "scale", "scales"),
    [
        ((60_000, 50_000), 0.25, 640, 2, 1),
        ((60_000, 50_000), 0.5, 100, 2, 1),
        ((9000, 9000), 4, 640, 4, 1),
        ((800, 600), 38, 640, 19, 2),
        ((800, 600), 0.6, 168, 1, 2),
        ((336, 336), 1, 640, 1, 2),
    ],
)
def test_the_working_scale(size, own, region_um, scale, scales):
    slides = [paper_slide(*size, own)]
    assert (working_scale(slides, region_um), scale_count(slides)) == (scale, scales)
