import numpy as np
import pytest
from making import damage_tile

from histoloop import Grid, Slide
from histoloop.demo.slides import GeneratedSlide, Storage
from histoloop.slides.glass import cached_glass
from histoloop.slides.glass_finder import find_glass
from histoloop.slides.overview import keep_overview, read_coarse
from histoloop.slides.preview import cached_preview

NO_PYRAMID = Storage(downsamples=(1,))


@pytest.fixture(scope="module")
def tissue():
    return GeneratedSlide(4501, 3803, um_per_px=2.3, seed=5)


def stored(tissue, path, storage):
    tissue.write(path, storage)
    return Slide.open(path)


def test_a_slide_with_no_pyramid_is_decoded_whole_once(tissue, tmp_path):
    slide = stored(tissue, tmp_path / "s.tiff", NO_PYRAMID)
    grid, corner = slide.grid(8), Grid(100, 120, 16, 16, 1600, 800)
    whole, part = slide.read(grid).rgb, slide.read(corner).rgb
    assert cached_glass(slide, tmp_path).bare.mean() > 0.25
    slide.path.unlink()
    assert (read_coarse(slide, grid, tmp_path).rgb == whole).all()
    assert np.abs(read_coarse(slide, corner, tmp_path).rgb - part.astype(int)).mean() < 1
    assert cached_preview(slide, 8, tmp_path).tones.std() > 10


def test_a_close_look_comes_from_the_slide_itself(tissue, tmp_path):
    slide, grid = stored(tissue, tmp_path / "s.tiff", NO_PYRAMID), Grid(99, 99, 2, 2, 2000, 2000)
    keep_overview(slide, tmp_path)
    assert (read_coarse(slide, grid, tmp_path).rgb == slide.read(grid).rgb).all()


def test_a_pyramid_needs_no_overview(tissue, tmp_path):
    find_glass(stored(tissue, tmp_path / "s.tiff", Storage((1, 2))), tmp_path / "cache")
    assert not (tmp_path / "cache").exists()


def test_damage_is_still_unread(tissue, tmp_path):
    tissue.write(path := tmp_path / "s.tiff", NO_PYRAMID)
    damage_tile(path, 100)
    slide = Slide.open(path)
    keep_overview(slide, tmp_path)
    assert 0 < read_coarse(slide, slide.grid(8), tmp_path).unread.mean() < 0.01


@pytest.mark.parametrize("change", [{"compression": "jpeg2000"}, {"tiled": False}])
def test_generated_tissue_is_the_same_however_it_is_stored(tmp_path, change):
    small = GeneratedSlide(700, 500, um_per_px=2, seed=5)
    usual = stored(small, tmp_path / "usual.tiff", NO_PYRAMID)
    other = stored(small, tmp_path / "other.tiff", NO_PYRAMID._replace(**change))
    grid = usual.grid(8)
    assert np.abs(usual.read(grid).rgb - other.read(grid).rgb.astype(int)).mean() < 2
