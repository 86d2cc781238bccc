import numpy as np
import pytest

from histoloop import Slide, SlideError
from histoloop.slides.discovery import find_slides
from histoloop.slides.glass_finder import find_glass

GIVEN = 7.0


@pytest.mark.parametrize(
    ("name", "size", "um_per_px"),
    [
        ("svs/CMU-1-Small-Region.svs", (2220, 2967), 0.499),
        ("svs/TCGA-CR-7395-01A-01-TS1.svs", (4443, 3567), GIVEN),
        ("svs/openslide-small.svs", (16, 16), 0.499),
        ("ndpi/test3-TRITC 2 (560).ndpi", (3968, 4864), 0.2282),
        ("tiff/CropBreastSlide.tiff", (2033, 1525), GIVEN),
        ("tiff/kidney-48-5-IHC.tif", (1493, 901), GIVEN),
        ("tiff/boxes.tiff", (300, 250), GIVEN),
        ("dicom/highdicom/sm_image.dcm", (50, 50), 0.499),
        ("ome-tiff/XYC-JPEG.ome.tiff", (512, 512), GIVEN),
    ],
)
def test_real_slides_open_and_read(samples, name, size, um_per_px):
    slide = Slide.open(samples / "slides" / name, GIVEN)
    assert (slide.box.width, slide.box.height) == size
    assert slide.um_per_px == pytest.approx(um_per_px, rel=0.005)
    assert not slide.read(slide.grid(4 * um_per_px)).unread.any()


@pytest.mark.parametrize("copy", ["CMU-1-Small-Region.jpeg.tiff", "CMU-1-Small-Region.jp2.tiff"])
def test_every_copy_of_one_scan_has_the_same_colours(samples, copy):
    paths = samples / "slides/svs/CMU-1-Small-Region.svs", samples / "slides/tiff" / copy
    one, other = (s.read(s.grid(4)).rgb for s in (Slide.open(path, 0.499) for path in paths))
    assert np.abs(one.astype(int) - other).mean() < 2


@pytest.mark.parametrize(
    "name",
    [
        "vsi/Image_Mouse13_PB_H7.vsi",  # A TIFF library would return the photograph of its label.
        "czi/S3_1Pos_2Mosaic_T1_Z1_CH1.czi",
        "mrxs-stub/Mirax2-Fluorescence-1.mrxs",
    ],
)
def test_files_that_cannot_be_read_are_refused_by_name(samples, name):
    with pytest.raises(SlideError, match=name.split("/")[1]):
        Slide.open(samples / "slides" / name, 1)


def test_a_slide_in_many_files_is_found_once(samples):
    assert [p.suffix for p in find_slides(samples / "slides/mrxs-stub")] == [".mrxs"]


def test_glass_of_two_tones_is_skipped_and_no_stain_is(samples):
    slide = Slide.open(samples / "slides/svs/TCGA-CR-7395-01A-01-TS1.svs", 2)
    grid = slide.grid(8)
    bare = find_glass(slide).on(grid)
    assert bare.mean() > 0.25
    assert (slide.read(grid).rgb[bare].min(axis=1) < 200).mean() < 0.001


def test_a_slide_with_no_glass_loses_nothing(samples):
    assert not find_glass(Slide.open(samples / "slides/tiff/CropBreastSlide.tiff", 2)).bare.any()
