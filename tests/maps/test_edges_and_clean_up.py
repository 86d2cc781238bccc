import json

import numpy as np
import pytest
import shapely
from making import ArrayRaster, run
from scipy import ndimage

from histoloop import Box, Grid, HistoloopError
from histoloop.maps import cleaning, scratch
from histoloop.maps.cleaning import Cleaned, CleanUp
from histoloop.maps.stitching import Stitched
from histoloop.slides.preview import Preview

WHOLE = Box(0, 0, 560, 560)
CELLS, PIXELS = Grid.about(WHOLE, 14), Grid.about(WHOLE, 1)


def stitched(share, tones=None):
    """A map of two classes, from the second's probability in each cell."""
    planes = np.rint(255 * np.array([1 - share, share])).astype(np.uint8)
    guide = None if tones is None else Preview(Grid.about(WHOLE, 4), np.uint8(tones))
    return Stitched(CELLS, np.uint8([0, 1]), planes, np.uint8(share > 0.5), guide)


def test_a_boundary_moves_onto_the_edge_in_the_picture():
    # The model's boundary is soft, and at x = 280. The picture's edge is at 284.
    share = np.tile(np.clip((np.arange(40) - 19.5) / 4 + 0.5, 0, 1), (40, 1))
    tones = np.tile(np.where(np.arange(140) < 71, 240, 150), (140, 1))
    assert (stitched(share).values(PIXELS) == 0).sum(axis=1) == pytest.approx(280, abs=1)
    assert (stitched(share, tones).values(PIXELS) == 0).sum(axis=1) == pytest.approx(284, abs=1)


def test_a_lesion_of_two_cells_survives_where_the_picture_does_not_show_it():
    share = np.zeros((40, 40))
    share[20:22, 20:22] = 1
    assert stitched(share, np.full((140, 140), 150)).values(PIXELS).sum() > 14 * 14


@pytest.mark.parametrize("seed", range(3))
def test_any_part_of_a_guided_map_is_as_in_the_whole(seed):
    rng = np.random.default_rng(seed)
    share = (ndimage.gaussian_filter(rng.normal(size=(40, 40)), 2) * 5 + 0.5).clip(0, 1)
    slide_map = stitched(share, rng.integers(100, 200, (140, 140)))
    top, left = rng.integers(0, 400, 2)
    window = np.s_[top : top + 90, left : left + 130]
    assert (slide_map.values(PIXELS[window]) != slide_map.values(PIXELS)[window]).mean() < 1e-3


@pytest.mark.parametrize("seed", range(10))
def test_clean_up_changes_the_small_pieces_and_nothing_else(seed):
    rng = np.random.default_rng(seed)
    values = ndimage.gaussian_filter(rng.normal(size=(4, 80, 80)), (0, 2, 2)).argmax(axis=0)
    picture, small = ArrayRaster(np.uint8([0, 1, 2, 255])[values]), np.zeros((80, 80), bool)
    for value, least in enumerate([60, 30, 30]):
        pieces = ndimage.label(values == value)[0]
        for piece in (pieces == number for number in range(1, pieces.max() + 1)):
            open_glass = value == 0 and piece.sum() > piece[1:-1, 1:-1].sum()
            small |= piece & (piece.sum() < least) & (not open_glass)
    cleaned = Cleaned(picture, picture.grid, CleanUp(30 * 4, 60 * 4), 0, um_per_px=2)
    changed = cleaned.values(picture.grid) != picture.values(picture.grid)
    assert not (changed & ~small).any()
    assert changed[small].mean() > 0.9  # The nearest class that is left may be the piece's own.
    finer = cleaned.values(Grid(160, 160, 0.5, 0.5))
    assert (finer[::2, ::2] == cleaned.values(picture.grid)).all()


@pytest.mark.parametrize("seed", range(5))
def test_clean_up_by_strips_in_scratch_files_is_as_in_one_go(seed, monkeypatch):
    noise = np.random.default_rng(seed).normal(size=(3, 200, 40))
    picture = ArrayRaster(np.uint8(ndimage.gaussian_filter(noise, (0, 3, 0.5)).argmax(axis=0)))
    whole = Cleaned(picture, picture.grid, CleanUp(8, 12), 0, um_per_px=1)
    monkeypatch.setattr(cleaning, "_STRIP_POINTS", 200)
    monkeypatch.setattr(cleaning, "_FILLED_AT_ONCE", 50)
    monkeypatch.setattr(scratch, "_MOST_BYTES_IN_MEMORY", 0)
    in_strips, finer = Cleaned(picture, picture.grid, CleanUp(8, 12), 0, 1), Grid(400, 80, 0.5, 0.5)
    assert in_strips.changed == whole.changed > 0
    assert (in_strips.values(finer) == whole.values(finer)).all()


def test_clean_up_is_off_by_default_and_spares_what_a_reader_drew(trained, tmp_path):
    trained.add_labels("d", [("necrosis", Box(1000, 700, 12, 12))])

    def pieces(*options):
        run("segment", trained.folder, "d", "--out", tmp_path, "--format", "geojson", *options)
        saved = json.loads((tmp_path / "d.geojson").read_text())
        shapes = [shapely.geometry.shape(feature["geometry"]) for feature in saved["features"]]
        return 4 * shapely.area(shapely.get_parts(shapes)), saved["histoloop"]

    areas, notes = pieces()
    assert (areas < 20_000).sum() > 5
    assert "clean_up" not in notes
    areas, notes = pieces("--smallest-island", 25_000, "--smallest-hole", 25_000)
    assert areas[areas < 20_000].tolist() == [pytest.approx(4 * 144)]
    assert "25000" in notes["clean_up"]
    assert "less islands under 25000" in (tmp_path / "areas.csv").read_text()
    once = trained.map("d").cleaned(25_000)
    assert once.cleaned(0, 1).areas() == once.areas() != trained.map("d").areas()
    with pytest.raises(HistoloopError, match="no area"):
        trained.segment(tmp_path, smallest_hole_um2=-1)
