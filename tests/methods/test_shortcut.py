import cv2
import numpy as np
import pytest
from making import configured, write_pyramid

from histoloop import Project
from histoloop.demo.slides import GeneratedSlide
from histoloop.demo.textures import CLASSES, textures
from histoloop.methods import shortcut

SIDE, TILE = 8 * 308, 308
TUMOR, STROMA, LYMPHOCYTES = (CLASSES.index(name) for name in ("tumor", "stroma", "lymphocytes"))


@pytest.fixture(autouse=True)
def _on_small_slides(monkeypatch):
    monkeypatch.setattr(shortcut, "_SAMPLE_TILES", 16)
    monkeypatch.setattr(shortcut, "_LEAST_TILES", 64)


@pytest.fixture(scope="module")
def on_one_scale(tmp_path_factory, real_weights):
    """As a project of gigapixel slides is."""
    folder, slide = tmp_path_factory.mktemp("one-scale"), GeneratedSlide(1848, 1232, 2, 0, 0.9)
    slide.write(folder / "a.tiff")
    slide.write_truth(folder / "a.png", um_per_px=4)
    project = configured(Project.create(folder / "project", folder / "a.tiff", CLASSES), scales=1)
    project.import_labels(folder / "a.png")
    project.train()
    return project


def write(path, truth):
    y, x = np.indices(truth.shape) % 512
    return write_pyramid(path, [textures(2, np.random.default_rng(0))[truth, y, x]], um_per_px=2)


def test_plain_tissue_is_settled_and_lesions_that_the_sample_lacks_are_kept(on_one_scale, tmp_path):
    truth = np.full((SIDE, SIDE), STROMA, np.uint8)
    truth[:, : SIDE // 3] = LYMPHOCYTES
    unsampled = np.random.default_rng(0).permutation(64)[16:22]
    centres = [(t % 8 * TILE + 100 + t, t // 8 * TILE + 150) for t in unsampled.tolist()]
    for centre in centres:
        cv2.circle(truth, centre, 22, TUMOR, -1)  # 88 µm across.
    path, model = write(tmp_path / "new.tiff", truth), on_one_scale.model()

    quick, exact = model.segment(path), model.segment(path, shortcut=False)
    assert int(quick.provenance["shortcut"].partition("%")[0]) > 35
    assert "shortcut" not in exact.provenance
    quick, exact = quick.values(), exact.values()
    found = [(x, y) for x, y in centres if exact[y, x] == TUMOR]
    assert len(found) >= 4
    assert [quick[y, x] for x, y in found] == [TUMOR] * len(found)
    assert (quick == truth).mean() > (exact == truth).mean() - 0.005

    # No guess stays in a project's cache, where another model would take it for a true feature.
    on_one_scale.segment(tmp_path / "first", [path], formats=["png"])
    on_one_scale.add([path])
    on_one_scale.segment(tmp_path / "second", ["new"], formats=["png"])
    for folder, expected in (("first", quick), ("second", exact)):
        assert (cv2.imread(tmp_path / folder / "new.png", cv2.IMREAD_UNCHANGED) == expected).all()


def test_tissue_that_the_model_is_unsure_of_gets_the_whole_encoder(on_one_scale, tmp_path):
    specks = np.random.default_rng(0).integers(1, 5, (SIDE // 22, SIDE // 22), np.uint8)
    path = write(tmp_path / "new.tiff", specks.repeat(22, axis=0).repeat(22, axis=1))
    assert "shortcut" not in on_one_scale.model().segment(path).provenance
