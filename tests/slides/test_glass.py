import cv2
import numpy as np
import pytest
from PIL import Image

from histoloop import Slide
from histoloop.slides.glass_finder import find_glass


def bare(tmp_path, image):
    Image.fromarray(image).save(tmp_path / "s.png")
    slide = Slide.open(tmp_path / "s.png", 8)
    return find_glass(slide, tmp_path).on(slide.grid(0))


def glass(tone=243):
    return np.random.default_rng(0).normal(tone, 0.6, (900, 900, 3)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("tone", [225, 243, 255])
def test_pale_tissue_is_kept_and_the_glass_round_it_is_skipped(tmp_path, tone):
    image = glass(tone)
    image[300:600, 300:600] -= 12
    image[300:600:3, 300:600:3] -= 12
    found = bare(tmp_path, image)
    assert not found[300:600, 300:600].any()
    assert found[:250].all()


def test_fat_and_lumens_are_kept(tmp_path):
    image = glass()
    image[100:400:12, 100:400] = image[100:400, 100:400:12] = (228, 215, 228)
    cv2.circle(image, (650, 650), 110, (200, 120, 180), 20)
    found = bare(tmp_path, image)
    assert not found[100:390, 100:390].any()
    assert not found[650, 650]
    assert found[800, 100]


def test_a_fragment_is_kept_but_a_speck_of_dust_is_not(tmp_path):
    image = glass()
    image[200:210, 200:210] = (150, 90, 160)
    image[700, 700] = 60
    found = bare(tmp_path, image)
    assert not found[200:210, 200:210].any()
    assert found[700, 700]
