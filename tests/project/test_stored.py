"""tests/stored/format-1 has a generated slide, and the project and maps that 0.1.0 made of it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from making import labelled, run
from PIL import Image
from scipy import ndimage

from histoloop import Model, Project
from histoloop.encoders.network import Network
from histoloop.encoders.onnx_runner import OnnxRunner

LABELLED = {
    "background": 0.027364,
    "tumor": 0.10568,
    "stroma": 0.083944,
    "lymphocytes": 0.00996,
    "necrosis": 0.013052,
}


@pytest.fixture
def stored(tmp_path, real_weights):
    return shutil.copytree(Path(__file__).parents[1] / "stored/format-1", tmp_path / "study")


def test_a_format_1_model_gives_the_same_map(stored, monkeypatch):
    model, slide = (
        Model.load(stored / "project/models/round-001.safetensors"),
        stored / "slides/a.tiff",
    )
    # How int8 rounds depends on the processor, which moves outlines by a few pixels.
    then = np.array(Image.open(stored / "map.png"))
    inside = ndimage.maximum_filter(then, 15) == ndimage.minimum_filter(then, 15)
    assert (model.segment(slide, device="cpu").values() == then)[inside].mean() > 0.99

    network = Network(model.space.weights.folder(), 24).requires_grad_(False)
    monkeypatch.setattr(
        OnnxRunner, "_encode", lambda _, t: network(torch.tensor(t[None]))[0].numpy()
    )
    then = np.array(Image.open(stored / "map-float32.png"))
    assert (model.segment(slide, device="cpu").values() == then).mean() > 0.999


def test_a_format_1_project_opens_whole_and_goes_on(stored):
    project = Project(stored / "project")
    assert labelled(project) == LABELLED
    assert [region.number for region in project.suggest(2)] == [7, 8]
    old = Model.load(project.export_model(stored / "old.safetensors"))
    assert old.id == "f81232291934b72c"
    assert not project.map("a").is_unfamiliar
    assert project.train().space.id == old.space.id

    run("embed", project.folder, "--anew")
    assert project.train().space.id != old.space.id
    assert project.model(1).id == old.id
    assert labelled(project) == LABELLED
