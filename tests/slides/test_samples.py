"""Real files. What they should give comes from their notes, their headers or another library."""

import shutil
from itertools import product

import imagecodecs
import numpy as np
import pydicom
import pytest
import slideio
import tifffile
from PIL import Image
from scanning import czi_library, gradient, write_ets

from histoloop import BatchError, Grid, Project, Slide, SlideError
from histoloop.slides.backends.olympus import Ets
from histoloop.slides.backends.zeiss import ZeissBackend
from histoloop.slides.glass_finder import find_glass

GIVEN = 7.0
CMU = "svs/CMU-1-Small-Region.svs"
# Width, height and µm/px. GIVEN is where the file has none, or 72 dpi or the like.
OPENING = {
    CMU: (2220, 2967, 0.499),
    "svs/TCGA-CR-7395-01A-01-TS1.svs": (4443, 3567, GIVEN),
    "svs/openslide-small.svs": (16, 16, 0.499),
    "tiff/CMU-1-Small-Region.jpeg.tiff": (2220, 2967, GIVEN),
    "tiff/CMU-1-Small-Region.jp2.tiff": (2220, 2967, GIVEN),
    "tiff/CropBreastSlide.tiff": (2033, 1525, GIVEN),
    "tiff/kidney-48-5-IHC.tif": (1493, 901, GIVEN),
    "tiff/boxes.tiff": (300, 250, GIVEN),
    "dicom/CMU-1-Small-Region-JPEG": (2220, 2967, 0.499),
    "dicom/highdicom/sm_image.dcm": (50, 50, 0.499),
    "dicom/panimg-sparse/sparse_no_bot.dcm": (154, 290, GIVEN),
    "ome-tiff/XYC-JPEG.ome.tiff": (512, 512, GIVEN),
    "png/tcga-green-pen.png": (754, 631, GIVEN),
    "png/wsi-blue-pen.png": (174, 133, GIVEN),
}
REFUSED = {
    "ndpi/test3-TRITC 2 (560).ndpi": "is a fluorescence image",
    "czi/S3_1Pos_2Mosaic_T1_Z1_CH1.czi": "is a fluorescence image",
    "mrxs-stub/Mirax2-Fluorescence-1.mrxs": "is a fluorescence image",
    "vsi/vsi-ets-test-jpg2k.vsi": "is a fluorescence image",
    "vsi/Image_Mouse13_PB_H7.vsi": "is incomplete",  # A TIFF library would return its label.
}


def by_another_library(samples, name):
    path = samples / "slides" / (CMU if "CMU" in name else name)
    if path.suffix == ".png":
        return np.asarray(Image.open(path).convert("RGB"))
    if path.suffix != ".dcm":
        return tifffile.imread(path, key=0)
    frames = pydicom.dcmread(path).pixel_array
    if frames.ndim == 3:
        return frames
    return frames.reshape(5, 5, 10, 10, 3).transpose(0, 2, 1, 3, 4).reshape(50, 50, 3)


@pytest.mark.parametrize("name", OPENING)
def test_real_slides_have_their_size_scale_and_colours(samples, name):
    slide, (width, height, um_per_px) = Slide.open(samples / "slides" / name, GIVEN), OPENING[name]
    assert (slide.box.width, slide.box.height) == (width, height)
    assert slide.um_per_px == pytest.approx(um_per_px, rel=0.005)
    x, y = width // 3, height // 3
    rgb, unread = slide.read(Grid(min(y, 500), min(x, 500), 1, 1, x, y))
    expected = by_another_library(samples, name)[y:, x:][: rgb.shape[0], : rgb.shape[1]]
    assert not unread.any()
    if name == "tiff/boxes.tiff":  # Its profile is not sRGB, so its colours are converted.
        assert np.corrcoef(rgb.ravel(), expected.ravel())[0, 1] > 0.9
    elif name.endswith(".jpeg.tiff"):  # Compressed a second time.
        assert np.abs(rgb.mean(axis=(0, 1)) - expected.mean(axis=(0, 1))).max() < 2
    else:
        assert np.abs(rgb.astype(int) - expected).mean() < 1


@pytest.mark.parametrize("name", REFUSED)
def test_real_slides_that_cannot_be_mapped_are_refused_by_name(samples, name):
    with pytest.raises(SlideError) as caught:
        Slide.open(samples / "slides" / name, 1)
    assert str(caught.value).startswith(f"{name.split('/')[1]} {REFUSED[name]}")


def test_real_fluorescence_is_refused_even_as_a_plain_picture(samples, tmp_path):
    picture = tifffile.imread(samples / "slides/ndpi/test3-TRITC 2 (560).ndpi", key=1)
    Image.fromarray(picture).save(tmp_path / "s.jpg")
    with pytest.raises(SlideError, match="fluorescence"):
        Slide.open(tmp_path / "s.jpg", 1)


def test_a_scan_of_every_sample_counts_each_slide_once(samples, tmp_path):
    with pytest.raises(BatchError) as caught:
        Project.create(tmp_path, samples / "slides", "background,a", slide_um_per_px=GIVEN)
    assert len(caught.value.failures) == len(REFUSED)
    assert len(caught.value.result.slides) == len(OPENING)


def test_a_real_vsi_file_has_two_scenes_and_its_overview_is_neither(samples, tmp_path):
    """Its own tiles were never published, so these are generated. slideio reads them too."""
    path = shutil.copy(samples / "slides/vsi/Image_Mouse13_PB_H7.vsi", tmp_path / "s.vsi")
    sizes = {1: (16045, 7598), 10001: (12758, 12757), 10004: (12151, 12757)}
    for blue, (number, (width, height)) in enumerate(sizes.items()):
        tile = imagecodecs.jpeg8_encode(gradient(512, 512, 100 * blue))
        places = product([0], range(-(-width // 512)), range(-(-height // 512)))
        write_ets(tmp_path / f"_s_/stack{number}/frame_t.ets", dict.fromkeys(places, tile), 512, 2)
    other = slideio.open_slide(str(path), "VSI")
    by_size = {scene.size: scene for scene in map(other.get_scene, range(other.num_scenes))}
    slides = Project.create(tmp_path / "p", path, "background,a").slides
    assert [(s.box.width, s.box.height) for s in slides.values()] == [sizes[10001], sizes[10004]]
    for slide in slides.values():
        expected = by_size[slide.box.width, slide.box.height].read_block((900, 400, 300, 200))
        assert slide.um_per_px == pytest.approx(0.17165, rel=1e-4)
        assert (
            np.abs(slide.read(Grid(200, 300, 1, 1, 900, 400)).rgb - expected.astype(int)).max() < 3
        )


def test_real_olympus_tiles_decode_as_in_slideio(samples):
    folder = samples / "slides/vsi"
    tiles = Ets(folder / "_vsi-ets-test-jpg2k_/stack1/frame_t_0.ets")
    scene = slideio.open_slide(str(folder / "vsi-ets-test-jpg2k.vsi"), "VSI").get_scene(0)
    assert tiles.planes == scene.num_channels * scene.num_z_slices
    assert np.array_equal(tiles.tile(0, 0, 0), scene.read_block(channel_indices=[0]))


def test_real_zeiss_scenes_have_their_size_and_pixels(samples):
    """The file is refused as a slide, but its scenes and compressed tiles are a microscope's."""
    czi_library()
    path = samples / "slides/czi/S3_1Pos_2Mosaic_T1_Z1_CH1.czi"
    other, scenes = slideio.open_slide(str(path), "CZI"), [ZeissBackend(path, n) for n in (1, 2, 3)]
    sizes = [(scene.scanned.width, scene.scanned.height) for scene in scenes]
    assert sizes == [other.get_scene(index).size for index in range(3)]
    assert scenes[0].um_per_px == pytest.approx(1.6)
    # The second scene is one tile of 14 bits, stored as its low bytes and then its high ones.
    found, tiles = scenes[1].read(0, scenes[1].scanned)[..., 0], []
    for segment in path.read_bytes().split(b"ZISRAWSUBBLOCK")[1:]:
        start, size = segment.index(b"\x28\xb5\x2f\xfd"), int.from_bytes(segment[26:34], "little")
        data = segment[start : start + size - 3]
        low, high = np.frombuffer(imagecodecs.zstd_decode(data), np.uint8).reshape(2, 64, 64)
        tiles.append((low + 256 * high.astype(int)) >> 6)
    assert any(np.array_equal(found, tile) for tile in tiles)


def test_glass_of_two_tones_is_skipped_and_no_stain_is(samples, tmp_path):
    slide = Slide.open(samples / "slides/svs/TCGA-CR-7395-01A-01-TS1.svs", 2)
    grid = slide.grid(8)
    bare = find_glass(slide, tmp_path).on(grid)
    assert bare.mean() > 0.25
    assert (slide.read(grid).rgb[bare].min(axis=1) < 200).mean() < 0.001


def test_a_slide_with_no_glass_loses_nothing(samples, tmp_path):
    assert not find_glass(
        Slide.open(samples / "slides/tiff/CropBreastSlide.tiff", 2), tmp_path
    ).bare.any()
