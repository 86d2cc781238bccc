import os
import struct
import threading

import numpy as np
import psutil
import pytest
import tifffile
from making import damage_tile, noise_image, write_pyramid
from PIL import Image, ImageCms

from histoloop import Grid, Slide, SlideError
from histoloop.slides import isolation
from histoloop.slides import slide as slide_module
from histoloop.slides.fingerprint import fingerprint


def whole(slide):
    return slide.read(slide.grid(0)).rgb


def flat_levels(width, height, downsamples):
    """Each level has a grey of its own, so a read shows which one it came from."""
    return [np.full((height // d, width // d, 3), 10 * d, np.uint8) for d in downsamples]


@pytest.mark.parametrize(
    ("step", "level"), [(1, 1), (3.5, 1), (3.98, 4), (4, 4), (15, 4), (40, 16)]
)
def test_the_level_is_chosen_with_a_tolerance(tmp_path, step, level):
    slide = Slide.open(write_pyramid(tmp_path / "s.tiff", flat_levels(2003, 1503, (1, 4, 16))))
    assert (slide.read(Grid(8, 8, step, step, 400, 400)).rgb == 10 * level).all()


def test_an_ome_pyramid_is_read_from_its_levels(tmp_path):
    full, quarter = flat_levels(2048, 1024, (1, 4))
    size = {
        f"PhysicalSize{axis}{key}": value
        for axis in "XY"
        for key, value in (("", 250), ("Unit", "nm"))
    }
    with tifffile.TiffWriter(tmp_path / "s.ome.tiff") as file:
        file.write(full, tile=(256, 256), subifds=1, metadata=size)
        file.write(quarter, tile=(256, 256), subfiletype=1)
        file.write(noise_image(300, 300), metadata={"Name": "label"})
    slide = Slide.open(tmp_path / "s.ome.tiff")
    assert (slide.name, slide.um_per_px, slide.box.width) == ("s", 0.25, 2048)
    assert (slide.read(Grid(8, 8, 4, 4)).rgb == 40).all()


@pytest.mark.parametrize("step", [0.6, 1, 2.7, 4, 4.37])
def test_tiled_reads_equal_one_large_read(tmp_path, step):
    levels = [noise_image(1503, 2003), noise_image(375, 500)]
    slide = Slide.open(write_pyramid(tmp_path / "s.tiff", levels))
    grid = Grid(300, 400, step, step, -9, 333)
    large = slide.read(grid).rgb.astype(int)
    for window in grid.blocks(110, 170):
        assert np.abs(slide.read(grid[window]).rgb - large[window]).max() <= 1


def test_a_mark_stays_in_place_at_every_level(tmp_path):
    image = np.full((1503, 4003, 3), 255, np.uint8)
    image[1200:1264, 3840:3904] = 0
    quarter = np.asarray(Image.fromarray(image[:1500, :4000]).reduce(4))
    slide = Slide.open(write_pyramid(tmp_path / "s.tiff", [image, quarter]))
    for step in (1, 4, 8):
        ink = 255 - slide.read(Grid(160 // step, 160 // step, step, step, 3800, 1160)).rgb[..., 0]
        centre = np.average(np.arange(len(ink)) + 0.5, weights=ink.sum(axis=0)) * step + 3800
        assert centre == pytest.approx(3872, abs=0.6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "lzw", "rowsperstrip": 7},
        {"tile": (64, 128), "compression": "zlib"},
        {"tile": (64, 64), "compression": "webp", "compressionargs": {"lossless": True}},
    ],
)
def test_plain_tiffs_are_read_exactly(tmp_path, options):
    image = noise_image(301, 533)
    tifffile.imwrite(tmp_path / "s.tif", image, **options)
    assert (whole(Slide.open(tmp_path / "s.tif", 1)) == image).all()


def test_planar_and_sixteen_bit_tiffs(tmp_path):
    image = noise_image(90, 70)
    planes = image.transpose(2, 0, 1).astype(np.uint16) * 257
    tifffile.imwrite(tmp_path / "s.tif", planes, photometric="rgb", planarconfig="separate")
    assert (whole(Slide.open(tmp_path / "s.tif", 1)) == image).all()


def test_a_stack_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "s.tif", np.zeros((5, 40, 40), np.uint8))
    with pytest.raises(SlideError, match=r"s\.tif.*stack"):
        Slide.open(tmp_path / "s.tif", 1)


@pytest.mark.parametrize("name", ["s.png", "s.tif"])
def test_transparent_pixels_are_white(tmp_path, name):
    Image.new("RGBA", (30, 20), (0, 0, 0, 0)).save(tmp_path / name)
    assert (whole(Slide.open(tmp_path / name, 1)) == 255).all()


def test_unscanned_tiles_are_white_not_black(tmp_path):
    tiles = iter([np.full((256, 256, 3), 90, np.uint8), None])
    options = {"shape": (256, 512, 3), "dtype": np.uint8, "tile": (256, 256)}
    tifffile.imwrite(tmp_path / "s.tiff", tiles, compression="zlib", **options)
    rgb = whole(Slide.open(tmp_path / "s.tiff", 1))
    assert (rgb[:, :256] == 90).all()
    assert (rgb[:, 256:] == 255).all()


@pytest.mark.parametrize("name", ["s.png", "s.tiff"])
def test_an_icc_profile_is_converted_to_srgb(tmp_path, name):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # With its red and blue primaries exchanged, what is stored as red is blue.
    profile = profile.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")
    profile = profile.replace("sRGB".encode("utf-16-be"), "scan".encode("utf-16-be"))
    red = np.full((256, 256, 3), (200, 0, 0), np.uint8)
    Image.fromarray(red).save(tmp_path / "s.png", icc_profile=profile)
    write_pyramid(tmp_path / "s.tiff", [red], iccprofile=profile)
    assert whole(Slide.open(tmp_path / name, 1))[9, 9] == pytest.approx((0, 0, 200), abs=3)


@pytest.mark.parametrize("um_per_px", [25400 / 72, 25400 / 300, 0.005])
def test_an_implausible_pixel_size_counts_as_missing(tmp_path, um_per_px):
    path = write_pyramid(tmp_path / "s.tiff", [noise_image(256, 256)], um_per_px)
    with pytest.raises(SlideError, match=r"(?s)s\.tiff.*pixel size.*--slide-um-per-px"):
        Slide.open(path)
    assert Slide.open(path, 40).um_per_px == 40


def test_a_plausible_pixel_size_is_kept(tmp_path):
    path = write_pyramid(tmp_path / "s.tiff", [noise_image(256, 256)], 0.25)
    assert Slide.open(path, 40).um_per_px == pytest.approx(0.25)


def test_a_bad_tile_is_unread_and_the_rest_is_not(tmp_path):
    image = noise_image(768, 768)
    damage_tile(write_pyramid(tmp_path / "s.tiff", [image]), 4)
    slide = Slide.open(tmp_path / "s.tiff")
    rgb, unread = slide.read(slide.grid(0))
    assert unread[256:512, 256:512].all()
    assert unread.sum() == 256 * 256
    assert (rgb[~unread] == image[~unread]).all()


def test_a_file_that_is_gone_is_an_error_not_an_unread_area(tmp_path):
    slide = Slide.open(write_pyramid(tmp_path / "s.tiff", [noise_image(256, 256)]))
    isolation.stop_decoders()
    slide.path.unlink()
    with pytest.raises(SlideError, match="Reconnect"):
        whole(slide)


def test_a_huge_plain_image_is_refused_before_it_is_decoded(tmp_path):
    import zlib

    Image.new("RGB", (1, 1)).save(tmp_path / "s.png")
    data = bytearray((tmp_path / "s.png").read_bytes())
    data[16:24] = struct.pack(">II", 90_000, 90_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "s.png").write_bytes(data)
    with pytest.raises(SlideError, match="megapixels"):
        Slide.open(tmp_path / "s.png", 1)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
@pytest.mark.parametrize("fault", ["hang", "crash"])
def test_a_decoder_that_hangs_or_crashes_harms_nothing_else(tmp_path, monkeypatch, fault):
    def kill_decoders():
        for child in psutil.Process().children():
            if isolation.__name__ in child.cmdline():
                child.kill()

    os.mkfifo(tmp_path / "never.svs")
    with monkeypatch.context() as patch:
        if fault == "hang":
            patch.setattr(slide_module, "_PATIENCE_SECONDS", 1)
        else:
            isolation.stop_decoders()
            threading.Timer(1, kill_decoders).start()
        with pytest.raises(SlideError, match=r"never\.svs crashed its decoder"):
            Slide.open(tmp_path / "never.svs")
    assert Slide.open(write_pyramid(tmp_path / "s.tiff", [noise_image(256, 256)])).box.width == 256


def test_fingerprints_never_change(tmp_path):
    """Saved projects tie their labels to them."""
    (tmp_path / "s").write_bytes(bytes(range(251)) * 9000)
    assert fingerprint(tmp_path / "s") == "b199283e4c62ed27"
