"""The default strategy and encoder, on generated slides with a rare class, ink and folds."""

import shutil

import cv2
import numpy as np
import pytest
from making import configured, write_pyramid
from PIL import Image

from histoloop import Grid, Project
from histoloop.demo.slides import GeneratedSlide
from histoloop.demo.textures import CLASSES, textures
from histoloop.slides.flaws import find_flaws

WIDTH, HEIGHT, RARE = 2048, 1536, CLASSES.index("necrosis")
# The share of red, green and blue light that a felt pen lets through.
INKS = [(0.15, 0.55, 0.45), (0.15, 0.25, 0.7), (0.12, 0.12, 0.12)]


def line(start, end, width):
    return cv2.line(np.zeros((HEIGHT, WIDTH), np.uint8), start, end, 1, width) > 0


def flawed_slide(seed, lesion_pixels):
    """Pixels at 2 µm, their truth, and where the flaws are."""
    generated, rng = GeneratedSlide(WIDTH, HEIGHT, 2, seed), np.random.default_rng(seed)
    truth = generated.truth(Grid.about(generated.box, 1))
    truth[truth == RARE] = CLASSES.index("tumor")
    if lesion_pixels:
        cv2.circle(truth, (900, 900), round((lesion_pixels / np.pi) ** 0.5), RARE, -1)
    y, x = np.indices(truth.shape) % 512
    rgb = textures(2, rng)[truth, y, x].astype(np.float32)
    ink, fold = line((500, 500), (1500, 350), 70), line((1400, 600), (1250, 1200), 45)
    rgb[ink] *= INKS[seed % 3]
    rgb[fold] = 243 * (rgb[fold] / 243) ** 2.5
    return rgb.clip(0, 255).astype(np.uint8), truth, ink, fold & (truth > 0)


@pytest.mark.parametrize("seed", range(3))
def test_ink_and_folds_are_found_and_clean_tissue_is_not(seed):
    rgb, truth, ink, fold = flawed_slide(seed, 20_000)

    def shrunk(array):
        return cv2.resize(array, (WIDTH // 16, HEIGHT // 16), interpolation=cv2.INTER_AREA)

    found = find_flaws(shrunk(rgb), 32)
    ink, fold, tissue = (shrunk(np.float32(flags)) for flags in (ink, fold, truth > 0))
    assert found[ink == 1].mean() > 0.9
    assert found[fold == 1].mean() > 0.5
    assert found[(tissue > 0) & (ink + fold == 0)].mean() < 0.005


def test_a_blue_stain_is_not_ink():
    trichrome = np.full((60, 60, 3), (170, 60, 90), np.uint8)
    trichrome[:, 30:] = 70, 120, 190
    assert not find_flaws(trichrome, 32).any()


def test_a_rare_class_is_found_in_three_rounds_and_flaws_and_glass_are_passed_by(
    tmp_path, real_weights
):
    truths, flaws = {}, {}
    for folder in ("slides", "truth"):
        (tmp_path / folder).mkdir()
    for seed, name in enumerate("abc"):
        lesion = (seed == 1) * 0.01 * 3 * 0.55 * WIDTH * HEIGHT
        rgb, truths[name], ink, fold = flawed_slide(seed, lesion)
        flaws[name] = ink | fold
        write_pyramid(tmp_path / "slides" / f"{name}.tiff", [rgb], 2)
        Image.fromarray(truths[name]).save(tmp_path / "truth" / f"{name}.png")
    everything = np.array(list(truths.values()))
    assert (everything == RARE).sum() / (everything > 0).sum() == pytest.approx(0.01, abs=0.001)
    base = Project.create(tmp_path / "base", tmp_path / "slides", CLASSES, region_um=200)
    configured(base, um_per_px=3, scales=1).embed()

    for seed in range(4):
        project, regions = Project(shutil.copytree(tmp_path / "base", tmp_path / str(seed))), []
        for _ in range(3):
            regions += project.suggest(seed=seed)
            project.reveal(regions[-8:], tmp_path / "truth")
            project.train()
        parts = [(r.slide, np.s_[r.box.y : r.box.bottom, r.box.x : r.box.right]) for r in regions]
        assert max((truths[name][part] == RARE).mean() for name, part in parts) > 0.25
        assert max(flaws[name][part].mean() for name, part in parts) < 0.15
        assert max((truths[name][part] == 0).mean() for name, part in parts) < 0.9
