"""tests/stored/format-1 has a generated slide, and the project and map that 0.1.0 made of it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from making import labelled, run
from PIL import Image

from histoloop import Model, Project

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


def test_a_format_1_project_opens_whole_and_goes_on(stored):
    project = Project(stored / "project")
    assert labelled(project) == LABELLED
    assert [region.number for region in project.suggest(2)] == [7, 8]
    old = Model.load(project.export_model(stored / "old.safetensors"))
    assert old.id == "f81232291934b72c"
    # int8 arithmetic differs a little between processors.
    values = old.segment(stored / "slides/a.tiff").values()
    assert (values == np.array(Image.open(stored / "map.png"))).mean() > 0.99
    assert not project.map("a").is_unfamiliar
    assert project.train().space.id == old.space.id

    run("embed", project.folder, "--anew")
    assert project.train().space.id != old.space.id
    assert project.model(1).id == old.id
    assert labelled(project) == LABELLED
