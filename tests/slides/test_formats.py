"""Generated files of each format."""

import os
import shutil
import struct

import imagecodecs
import numpy as np
import psutil
import pytest
import tifffile
from making import noise_image, write_pyramid
from PIL import Image
from pydicom import uid
from scanning import gradient, write_czi, write_dicom, write_vsi, ycbcr

from histoloop import Grid, Slide, SlideError
from histoloop.slides import isolation
from histoloop.slides.slide import Scan, scenes_of

IMAGE = gradient(150, 203)


def pixels(path, scene=None):
    slide = Slide.open(path, 1, scene)
    rgb, unread = slide.read(slide.grid(0))
    assert not unread.any()
    return rgb.astype(int)


def write_ome(path, images, **options):
    """`images` are (name, µm/px, pixels)."""
    with tifffile.TiffWriter(path, ome=True) as file:
        for name, size, image in images:
            scale = {"PhysicalSizeX": size, "PhysicalSizeY": size} if size else {}
            file.write(image, metadata={"Name": name, **scale}, **options)
    return path


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (IMAGE, {"compression": "jpeg2000"}),
        (IMAGE, {"compression": 33005}),
        (IMAGE, {"compression": "webp"}),
        (IMAGE, {"compression": "jpegxl"}),
        (ycbcr(IMAGE), {"compression": 33003, "compressionargs": {"mct": False}}),
    ],
)
@pytest.mark.parametrize("name", ["s.tif", "s.ome.tif"])
def test_each_tiff_compression_gives_the_same_colours(tmp_path, name, stored, options):
    tifffile.imwrite(tmp_path / name, stored, tile=(64, 64), photometric="rgb", **options)
    assert np.abs(pixels(tmp_path / name) - IMAGE).mean() < 2


@pytest.mark.parametrize("name", ["s.tif", "s.ome.btf"])
@pytest.mark.parametrize("ome", [True, False])
def test_a_pyramid_below_the_first_image_is_used_under_any_ending(tmp_path, name, ome):
    with tifffile.TiffWriter(tmp_path / name, ome=ome) as file:
        file.write(np.full((512, 512, 3), 200, np.uint8), tile=(256, 256), subifds=1)
        file.write(np.full((128, 128, 3), 150, np.uint8), tile=(256, 256), subfiletype=1)
    assert (Slide.open(tmp_path / name, 1).read(Grid(8, 8, 4, 4)).rgb == 150).all()


def test_a_large_untiled_tiff_is_read_in_place(tmp_path):
    # One strip of 2.7 GB, which takes no room on disks that keep holes in files.
    image = tifffile.memmap(tmp_path / "s.tif", shape=(30_000, 30_000, 3), dtype=np.uint8)
    image[29_000:29_150, 20_000:20_203] = IMAGE
    image.flush()
    del image
    isolation.stop_decoders()
    slide = Slide.open(tmp_path / "s.tif", 0.5)
    assert (slide.read(Grid(150, 203, 1, 1, 20_000, 29_000)).rgb == IMAGE).all()
    decoders = [p for p in psutil.Process().children() if isolation.__name__ in p.cmdline()]
    assert max(decoder.memory_info().rss for decoder in decoders) < 400e6
    isolation.stop_decoders()
    slide.path.unlink()


@pytest.mark.parametrize("order", "<>")
def test_twelve_bit_colour_is_as_bright_as_eight(tmp_path, order):
    deep, described = IMAGE.astype(np.uint16) << 4, {"SignificantBits": 12}
    options = {"photometric": "rgb", "byteorder": order, "rowsperstrip": 7}
    tifffile.imwrite(tmp_path / "s.ome.tif", deep, metadata=described, **options)
    assert (pixels(tmp_path / "s.ome.tif") == IMAGE).all()


DEEP = {
    "tiled.tif": lambda p, deep: write_pyramid(p, [deep]),
    "strips.tif": lambda p, deep: tifffile.imwrite(p, deep),
    "s.ome.tif": lambda p, deep: tifffile.imwrite(p, deep, metadata={"SignificantBits": 16}),
    "s.czi": lambda p, deep: write_czi(p, [(0, (0, 0), deep)]),
}


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("name", DEEP)
def test_an_unstated_depth_is_found_once_for_the_whole_slide(tmp_path, name, bits):
    image = np.hstack([gradient(150, 300) // 8, IMAGE])
    DEEP[name](tmp_path / name, image.astype(np.uint16) << (bits - 8))
    dark_corner = Slide.open(tmp_path / name, 1).read(Grid(50, 50, 1, 1)).rgb
    assert (dark_corner == image[:50, :50]).all()
    assert (pixels(tmp_path / name) == image).all()


@pytest.mark.parametrize(
    "described",
    [
        {"Name": ["Green", "Blue", "Red"]},
        {"Name": ["BF_G", "BF_B", "BF_R"], "Color": [-16776961, 16711935, 65535]},
        {"Color": [16711935, 65535, -16776961]},
    ],
)
def test_ome_channels_are_put_in_order_by_name_or_else_by_colour(tmp_path, described):
    planes, metadata = IMAGE.transpose(2, 0, 1)[[1, 2, 0]], {"axes": "CYX", "Channel": described}
    tifffile.imwrite(tmp_path / "s.ome.tif", planes, photometric="minisblack", metadata=metadata)
    assert (pixels(tmp_path / "s.ome.tif") == IMAGE).all()


def test_a_section_beside_a_finer_detail_is_a_scene_and_moves_no_other(tmp_path):
    section, detail = noise_image(200, 300, 1), noise_image(100, 100, 2)
    path = write_ome(tmp_path / "s.ome.tif", [("10x", 1, section), ("60x", 0.17, detail)])
    assert (pixels(path, 1) == detail).all()
    assert (pixels(path, 2) == section).all()
    assert Scan.of(path).width == 100  # As in a project that has the file as one slide.


def test_the_scenes_of_an_ome_tiff_are_its_tissue_alone(tmp_path):
    first, second = noise_image(200, 200, 1), noise_image(100, 100, 2)
    images = [
        ("label", 0.5, noise_image(300, 300)),
        ("2x", 3.4, noise_image(400, 600)),
        ("20x_01", 0.5, first),
        ("20x_02", 0.5, second),
        ("macro image", None, noise_image(100, 300)),
    ]
    path = write_ome(tmp_path / "s.ome.tif", images)
    assert scenes_of(path) == [1, 2]
    assert (pixels(path, 1) == first).all()
    assert (pixels(path, 2) == second).all()
    with pytest.raises(SlideError, match="holds 2 scenes"):
        Slide.open(path)
    with pytest.raises(SlideError, match="no scene 3"):
        Slide.open(path, scene=3)


def test_levels_that_were_written_as_images_are_one_pyramid(tmp_path):
    full, quarter = (np.full((n, 2 * n, 3), n // 2, np.uint8) for n in (400, 100))
    slide = Slide.open(write_ome(tmp_path / "s.ome.tif", [("#1", 1, full), ("#2", None, quarter)]))
    assert (slide.box.width, slide.read(Grid(1, 1, 4, 4)).rgb.max()) == (800, 50)


def test_a_binary_only_file_takes_its_scale_from_its_companion(tmp_path):
    path = write_ome(tmp_path / "s.ome.tif", [("a", 0.3, IMAGE)])
    (tmp_path / "s.companion.ome").write_text(tifffile.tiffcomment(path))
    tifffile.tiffcomment(path, '<OME><BinaryOnly MetadataFile="s.companion.ome"/></OME>')
    assert Slide.open(path).um_per_px == pytest.approx(0.3)


def test_a_label_alone_is_not_a_slide(tmp_path):
    for path in (
        write_ome(tmp_path / "s.ome.tif", [("label", 1, IMAGE)]),
        write_dicom(tmp_path / "s.dcm", IMAGE, "LABEL"),
        write_vsi(tmp_path / "s.vsi", []),
    ):
        with pytest.raises(SlideError, match="only a label or an overview"):
            Slide.open(path, 1)


def jpeg(**options):
    return lambda tile: imagecodecs.jpeg8_encode(tile, 95, **options)


def unmarked_rgb_jpeg(tile):
    """As Aperio's tiles are: RGB, with neither Adobe's marker nor letters for its channels."""
    data = jpeg(colorspace="RGB", outcolorspace="RGB")(tile).replace(b"Adobe", b"Other")
    data = data.replace(b"R\x11\x00G\x11\x00B\x11", b"\x00\x11\x00\x01\x11\x00\x02\x11")
    return data.replace(b"\x03R\x00G\x00B\x00", b"\x03\x00\x00\x01\x00\x02\x00")


def jpeg2000(mct):
    return lambda tile: imagecodecs.jpeg2k_encode(tile, codecformat="j2k", mct=mct)


@pytest.mark.parametrize("layout", ["TILED_FULL", "TILED_SPARSE"])
@pytest.mark.parametrize(
    ("colours", "stored", "syntax", "encode"),
    [
        ("RGB", IMAGE, None, None),
        ("RGB", IMAGE, uid.ImplicitVRLittleEndian, None),
        ("YBR_FULL", ycbcr(IMAGE), None, None),
        ("YBR_FULL_422", IMAGE, uid.JPEGBaseline8Bit, jpeg(subsampling="422")),
        ("YBR_FULL", IMAGE, uid.JPEGBaseline8Bit, jpeg(subsampling="444")),
        ("RGB", IMAGE, uid.JPEGBaseline8Bit, unmarked_rgb_jpeg),
        ("YBR_RCT", IMAGE, uid.JPEG2000Lossless, jpeg2000(True)),
        ("YBR_FULL", ycbcr(IMAGE), uid.JPEG2000Lossless, jpeg2000(False)),
        ("RGB", IMAGE, uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    ],
)
def test_each_dicom_encoding_gives_the_same_picture(
    tmp_path, layout, colours, stored, syntax, encode
):
    tags = {"PhotometricInterpretation": colours, "DimensionOrganizationType": layout}
    path = write_dicom(tmp_path / "s.dcm", stored, syntax=syntax, encode=encode, **tags)
    assert Slide.open(path).um_per_px == pytest.approx(0.5)
    assert np.abs(pixels(path) - IMAGE).mean() < 2


@pytest.mark.parametrize("colours", ["RGB", "YBR_FULL"])
def test_what_a_sparse_dicom_slide_leaves_out_is_white(tmp_path, colours):
    tags = {"DimensionOrganizationType": "TILED_SPARSE", "PhotometricInterpretation": colours}
    stored = IMAGE if colours == "RGB" else ycbcr(IMAGE)
    rgb = pixels(write_dicom(tmp_path / "s.dcm", stored, keep=slice(None, 0, -1), **tags))
    assert (rgb[:64, :64] == 255).all()
    assert np.abs(rgb - IMAGE)[64:].max() < 4


def test_a_dicom_level_may_be_split_over_files_but_needs_them_all(tmp_path):
    for start, stop in ((0, 5), (5, 12)):
        tags = {"ConcatenationUID": "1.2.4", "ConcatenationFrameOffsetNumber": start}
        write_dicom(tmp_path / f"{start}.dcm", IMAGE, keep=slice(start, stop), **tags)
    write_dicom(tmp_path / "half.dcm", np.full((75, 102, 3), 130, np.uint8))
    assert (pixels(tmp_path) == IMAGE).all()
    assert (Slide.open(tmp_path).read(Grid(9, 9, 2, 2)).rgb == 130).all()
    (tmp_path / "5.dcm").unlink()
    with pytest.raises(SlideError, match="incomplete"):
        Slide.open(tmp_path)


@pytest.mark.parametrize("origin", [(0, 0), (-100, -30)])
def test_each_vsi_scene_has_its_own_pixels_in_their_place(tmp_path, origin):
    scenes = [noise_image(200, 300, seed) for seed in range(2)]
    path = write_vsi(tmp_path / "s.vsi", scenes, origin)
    assert scenes_of(path) == [1, 2]
    for number, image in enumerate(scenes, 1):
        slide = Slide.open(path, scene=number)
        assert (slide.name, slide.um_per_px) == (f"s-scene{number}", 0.25)
        assert (pixels(path, number) == image).all()
        assert (slide.read(Grid(100, 150, 2, 2)).rgb == image[::2, ::2]).all()


@pytest.mark.parametrize("side", [-5, 2**30])
def test_an_impossible_size_is_refused(tmp_path, side):
    path = write_vsi(tmp_path / "s.vsi", [IMAGE])
    old, new = struct.pack("<2i", 203, 150), struct.pack("<2i", side, side)
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(SlideError, match="which no slide is"):
        Slide.open(path)


def test_a_vsi_scene_needs_only_its_own_folder(tmp_path):
    path = write_vsi(tmp_path / "s.vsi", [IMAGE, IMAGE])
    for name in ("stack1", "stack10001"):
        shutil.rmtree(tmp_path / "_s_" / name)
    assert (pixels(path, 2) == IMAGE).all()
    with pytest.raises(SlideError, match=r"incomplete.*_s_/stack10001"):
        Slide.open(path, scene=1)


@pytest.mark.parametrize("compression", [None, "zstd1:ExplicitLevel=1"])
def test_czi_scenes_that_overlap_show_only_their_own_tiles(tmp_path, compression):
    other = noise_image(100, 100)
    pieces = [(0, (-900, 40), IMAGE), (0, (-600, 40), IMAGE), (1, (-697, 60), other[:, :90])]
    path = write_czi(tmp_path / "s.czi", pieces, compression_options=compression)
    assert Slide.open(path, scene=1).um_per_px == pytest.approx(0.5)
    gap = np.full((150, 97, 3), 255)
    assert (pixels(path, 1) == np.hstack([IMAGE, gap, IMAGE])).all()
    assert (pixels(path, 2) == other[:, :90]).all()


@pytest.mark.parametrize("step", [2, 3])
def test_a_czi_pyramid_is_read_from_its_levels(tmp_path, step):
    coarse = gradient(300, 290, blue=90)
    pieces = [(0, (-50, 7), gradient(300 * step, 290 * step)), (0, (-50, 7), coarse)]
    data = write_czi(tmp_path / "s.czi", pieces).read_bytes()
    # The writer makes no pyramids, so the small tile is told that it covers the large one.
    for axis, start, size in ((b"X", -50, 290), (b"Y", 7, 300)):
        old, new = (struct.pack("<4sii", axis, start, n) for n in (size, size * step))
        data = data.replace(old, new)
    (tmp_path / "s.czi").write_bytes(data)
    slide = Slide.open(tmp_path / "s.czi")
    assert (slide.read(Grid(50, 50, 1, 1)).rgb[..., 2] == 200).all()
    assert np.abs(slide.read(Grid(300, 290, step, step)).rgb - coarse.astype(int)).max() <= 1


def test_without_the_extra_czi_scenes_name_it(tmp_path, monkeypatch):
    two = write_czi(tmp_path / "two.czi", [(0, (0, 0), IMAGE), (1, (400, 0), IMAGE)])
    (tmp_path / "pylibCZIrw.py").write_text("raise ImportError('not installed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    isolation.stop_decoders()
    try:
        with pytest.raises(SlideError, match=r"histoloop\[czi\]"):
            Slide.open(two, scene=1)
    finally:
        isolation.stop_decoders()


def glowing_cells():
    y, x = np.indices((300, 300))
    glow = (255 * np.maximum(0, np.sin(x / 9) * np.sin(y / 9)) ** 3).astype(np.uint8)
    return np.dstack([glow // 9, glow[::-1], glow])


def channels(path, shape, dtype, *names):
    described = {"axes": "CYX"[-len(shape) :], "Channel": {"Name": list(names)}}
    tifffile.imwrite(path, np.full(shape, 200, dtype), photometric="minisblack", metadata=described)


FLUORESCENT = {
    "dyes.ome.tif": lambda p: channels(p, (3, 40, 40), np.uint8, "DAPI", "FITC", "Cy5"),
    "dapi.ome.tif": lambda p: channels(p, (40, 40), np.uint8, "DAPI"),
    "deep.ome.tif": lambda p: channels(p, (3, 40, 40), np.uint16, "CD3", "CD8", "PanCK"),
    "many.ome.tif": lambda p: channels(p, (5, 40, 40), np.uint8, *"vwxyz"),
    "grey.dcm": lambda p: write_dicom(p, IMAGE[..., :1], PhotometricInterpretation="MONOCHROME2"),
    "grey.czi": lambda p: write_czi(p, [(0, (0, 0), IMAGE[..., :1])]),
    "picture.png": lambda p: Image.fromarray(glowing_cells()).save(p),
    "picture.tif": lambda p: write_pyramid(p, [glowing_cells()]),
    "grey.tif": lambda p: tifffile.imwrite(p, glowing_cells()[..., 2].astype(np.uint16) * 12 + 500),
    "hazy.tif": lambda p: write_pyramid(p, [(glowing_cells() > 0) * np.uint8([0, 0, 150]) + 20]),
}


@pytest.mark.parametrize("name", FLUORESCENT)
def test_fluorescence_is_refused_by_name(tmp_path, name):
    FLUORESCENT[name](tmp_path / name)
    with pytest.raises(SlideError, match=f"{name} is a fluorescence image"):
        Slide.open(tmp_path / name, 1)


def test_brightfield_is_not_taken_for_fluorescence(tmp_path):
    channels(tmp_path / "s.ome.tif", (3, 40, 40), np.uint8, "Red", "Green", "Blue")
    assert (pixels(tmp_path / "s.ome.tif") == 200).all()
    on_black = np.pad(IMAGE, ((400, 400), (400, 400), (0, 0)))
    assert (pixels(write_pyramid(tmp_path / "s.tif", [on_black])) == on_black).all()


@pytest.mark.parametrize("padding", [0, 400])
def test_dark_grey_tissue_is_not_taken_for_fluorescence(tmp_path, padding):
    grey = np.random.default_rng(0).normal(60, 18, (200, 200)).clip(5).astype(np.uint8)
    grey[:, :10] = 235
    tifffile.imwrite(tmp_path / "s.tif", padded := np.pad(grey, padding))
    assert (pixels(tmp_path / "s.tif")[..., 0] == padded).all()


WRITERS = {
    "s.tif": lambda p: write_pyramid(p, [noise_image(300, 300), noise_image(75, 75)]),
    "s.ome.tif": lambda p: write_ome(p, [("a", 1, noise_image(99, 99))], compression="zlib"),
    "s.dcm": lambda p: write_dicom(p, IMAGE),
    "jpeg.dcm": lambda p: write_dicom(p, IMAGE, syntax=uid.JPEGBaseline8Bit, encode=jpeg()),
    "s.vsi": lambda p: write_vsi(p, [IMAGE]).parent / "_s_/stack10001/frame_t.ets",
    "s.czi": lambda p: write_czi(p, [(0, (0, 0), IMAGE)]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_copy_that_stopped_early_is_refused_as_incomplete(tmp_path, name):
    file = WRITERS[name](tmp_path / name)
    data = file.read_bytes()
    for share in (0.1, 0.5, 0.97):
        file.write_bytes(data[: int(share * len(data))])
        with pytest.raises(SlideError, match=f"{name} is incomplete"):
            Slide.open(tmp_path / name, 1)


@pytest.mark.parametrize("name", [*WRITERS, "tags.vsi"])
def test_a_mangled_file_opens_or_is_refused_by_name(tmp_path, name):
    file = WRITERS.get(name, lambda p: write_vsi(p, [IMAGE]))(tmp_path / name)
    data, rng = np.fromfile(file, np.uint8), np.random.default_rng(0)
    for _ in range(12):
        mangled = data.copy()
        mangled[rng.integers(0, min(700, len(data)), 6)] = rng.integers(0, 256, 6)
        mangled.tofile(file)
        try:
            outcome = Slide.open(tmp_path / name, 1).read(Grid(20, 20, 1, 1)).rgb.shape
        except SlideError as error:
            outcome = str(error)
        assert outcome == (20, 20, 3) or name in outcome
