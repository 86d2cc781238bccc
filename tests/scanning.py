"""Generated files in scanners' formats, written as their specifications say."""

import os
import struct
from importlib import import_module
from itertools import product

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset


def gradient(height, width, blue=200):
    """Smooth, so that it survives JPEG. Red grows downwards and green to the right."""
    y, x = np.indices((height, width))
    planes = [120 + 120 * y // height, 120 + 120 * x // width, np.full_like(x, blue)]
    return np.dstack(planes).astype(np.uint8)


def ycbcr(rgb):
    return np.asarray(Image.fromarray(rgb).convert("YCbCr"))


def tiles_of(image, side):
    padded = np.pad(image, ((0, side), (0, side), (0, 0)), "edge")
    corners = product(range(0, image.shape[0], side), range(0, image.shape[1], side))
    return {(x, y): padded[y : y + side, x : x + side].copy() for y, x in corners}


def dataset(**tags):
    made = Dataset()
    for name, value in tags.items():
        setattr(made, name, value)
    return made


def write_dicom(path, image, kind="VOLUME", syntax=None, encode=None, keep=None, **tags):
    """Frames are 64 px wide, and pixels 0.5 µm. `keep` is a slice of the frames."""
    tiles = list(tiles_of(image, 64).items())[keep or slice(None)]
    spacing = dataset(PixelMeasuresSequence=[dataset(PixelSpacing=[0.0005, 0.0005])])
    usual = {
        "SOPClassUID": uid.VLWholeSlideMicroscopyImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": "1.2.3",
        "ImageType": ["ORIGINAL", "PRIMARY", kind, "NONE"],
        "DimensionOrganizationType": "TILED_FULL",
        "TotalPixelMatrixRows": image.shape[0],
        "TotalPixelMatrixColumns": image.shape[1],
        "NumberOfFrames": len(tiles),
        "PhotometricInterpretation": "RGB",
        "SharedFunctionalGroupsSequence": [spacing],
    }
    samples = {"SamplesPerPixel": image.shape[2], "PlanarConfiguration": 0, "Rows": 64}
    bits = {"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0}
    file = dataset(Columns=64, **usual | samples | bits | tags)
    if file.DimensionOrganizationType == "TILED_SPARSE":
        places = [
            dataset(
                ColumnPositionInTotalImagePixelMatrix=x + 1,
                RowPositionInTotalImagePixelMatrix=y + 1,
            )
            for (x, y), _ in tiles
        ]
        groups = [dataset(PlanePositionSlideSequence=[place]) for place in places]
        file.PerFrameFunctionalGroupsSequence = groups
    frames = [(encode or np.ndarray.tobytes)(tile) for _, tile in tiles]
    file.PixelData = (
        pydicom.encaps.encapsulate(frames, has_bot=False) if encode else b"".join(frames)
    )
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = syntax or uid.ExplicitVRLittleEndian
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)
    return path


def write_ets(path, tiles, side, codec=8):
    """`tiles` has the bytes of each (level, column, row). Codec 8 is PNG, and 2 is JPEG."""
    details = bytearray(228)
    struct.pack_into("<4s9I", details, 0, b"ETS", 0x30003, 2, 3, 4, codec, 90, side, side, 1)
    struct.pack_into("<3B37xII", details, 108, 255, 255, 255, 0, 1)
    body, index, starts = b"", b"", {}
    for (level, column, row), data in tiles.items():
        if data not in starts:
            starts[data], body = 292 + len(body), body + data
        index += struct.pack("<I4iQII", 4, column, row, 0, level, starts[data], len(data), 0)
    header = struct.pack(
        "<4sIIIQIIQII16x", b"SIS", 64, 2, 4, 64, 228, 0, 292 + len(body), len(tiles), 0
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + details + body + index)


def _group(*tags):
    """Each tag is (code, its number or None, bytes or a list of tags)."""
    body = b""
    for position, (code, number, value) in enumerate(tags, 1):
        nested = isinstance(value, list)
        data = _group(*value) if nested else value
        extra = b"" if number is None else struct.pack("<i", number)
        following = 24 + len(body) + 16 + len(extra) + len(data) if position < len(tags) else 0
        flags = nested << 28 | bool(extra) << 27
        body += struct.pack("<IiII", flags, code, following, len(data)) + extra + data
    return struct.pack("<hhIqI4x", 24, 21321, 1, 24, len(tags)) + body


def write_vsi(path, scenes, origin=(0, 0)):
    """An overview and these images, at 0.25 µm/px. The first tile starts at `origin`."""
    images = []
    stacks = {1: gradient(900, 900, 0)} | dict(enumerate(scenes, 10001))
    for number, image in stacks.items():
        bounds = struct.pack("<4i", 0, 0, image.shape[1], image.shape[0])
        external = [(2053, None, bounds), (2410, None, struct.pack("<3i", *origin, 0))]
        properties = [
            (2019, None, struct.pack("<2d", 0.25, 0.25)),
            (2030, None, "20x\0".encode("utf-16-le")),
            (2074, None, struct.pack("<i", number == 1)),
        ]
        images.append(
            (2001, number, [(2002, 0, [(2018, None, external)]), (2005, None, properties)])
        )
        stored = np.pad(image, ((-origin[1], 0), (-origin[0], 0), (0, 0)))
        tiles = {
            (level, x // 128, y // 128): imagecodecs.png_encode(tile, level=1)
            for level in (0, 1)
            for (x, y), tile in tiles_of(stored[:: 2**level, :: 2**level], 128).items()
        }
        write_ets(path.parent / f"_{path.stem}_/stack{number}/frame_t.ets", tiles, 128)
    tags = _group((2000, 0, images))
    fields = {256: 1, 257: 1, 258: 8, 262: 1, 273: 8, 278: 1, 279: 1}
    page = b"".join(struct.pack("<HHII", code, 4, 1, value) for code, value in fields.items())
    path.write_bytes(b"II*\0" + struct.pack("<I", 8 + len(tags)) + tags + b"\7\0" + page + bytes(4))
    return path


def czi_library():
    if not os.environ.get("CI"):
        pytest.importorskip("pylibCZIrw", reason="the czi extra is not installed")
    return import_module("pylibCZIrw.czi")


def write_czi(path, pieces, **options):
    """`pieces` are (scene, corner, RGB), at 0.5 µm/px."""
    with czi_library().create_czi(str(path), **options) as file:
        for scene, corner, image in pieces:
            file.write(image[..., ::-1].copy(), corner, scene=scene)
        file.write_metadata(scale_x=0.5e-6, scale_y=0.5e-6)
    return path
