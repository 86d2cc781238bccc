"""Finding and decoding the frames of one DICOM file, without reading the rest."""

import struct
from functools import cached_property

import imagecodecs
import numpy as np
import pydicom
from pydicom import encaps, uid

from histoloop.geometry import Bytes
from histoloop.slides.backends.dicom_headers import Header
from histoloop.slides.colors import eight_bit, jpeg2000_decoder_converts, rgb_of_ycbcr

_END_OF_FRAMES = b"\xfe\xff\xdd\xe0\0\0\0\0"
_START_OF_SCAN = b"\xff\xda"
_ITEM_HEADER_BYTES = 8
_JPEG_XL = "1.2.840.10008.1.2.4.11"


class Frames:
    def __init__(self, header: Header) -> None:
        self.header, self._tags = header, header.tags
        self._syntax = uid.UID(header.tags.file_meta.TransferSyntaxUID)
        self._shape = (int(self._tags.Rows), int(self._tags.Columns), 3)
        self._dtype = np.dtype(f"<u{self._tags.BitsAllocated // 8}")
        self._raw_bytes = int(np.prod(self._shape)) * self._dtype.itemsize
        self._raw = self._syntax in uid.UncompressedTransferSyntaxes

    def is_whole(self) -> bool:
        size = self.header.path.stat().st_size
        if self._raw:
            return self._contents[1] + self.header.frames * self._raw_bytes <= size
        with self.header.path.open("rb") as file:
            file.seek(max(0, size - 2**16))  # Padding may follow.
            return _END_OF_FRAMES in file.read()

    def corners(self) -> list[tuple[int, int]]:
        """The (x, y) of each frame in its level."""
        rows, columns, _ = self._shape
        header, tags = self.header, self._contents[0]
        if header.tiled_full or "PerFrameFunctionalGroupsSequence" not in tags:
            across = -(-header.width // columns)
            numbers = range(header.first_frame, header.first_frame + header.frames)
            return [(n % across * columns, n // across * rows) for n in numbers]
        places = (g.PlanePositionSlideSequence[0] for g in tags.PerFrameFunctionalGroupsSequence)
        return [
            (
                p.ColumnPositionInTotalImagePixelMatrix - 1,
                p.RowPositionInTotalImagePixelMatrix - 1,
            )
            for p in places
        ]

    def decode(self, index: int) -> Bytes:
        data, syntax = self._stored(index), self._syntax
        ycbcr = self._tags.PhotometricInterpretation.startswith("YBR_FULL")
        if syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit):
            # A frame's own marker outranks the header. With none, the decoder guesses YCbCr.
            markers = data[: data.find(_START_OF_SCAN)]
            guess = ycbcr or b"JFIF" in markers or b"Adobe" in markers
            space = None if guess else "RGB"
            samples = imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace="RGB")
            ycbcr = False
        elif syntax in uid.JPEG2000TransferSyntaxes:
            samples = imagecodecs.jpeg2k_decode(data)
            ycbcr = ycbcr and not jpeg2000_decoder_converts(data)
        elif syntax in uid.JPEGLSTransferSyntaxes:
            samples = imagecodecs.jpegls_decode(data)
        elif syntax.startswith(_JPEG_XL):
            samples, ycbcr = imagecodecs.jpegxl_decode(data), False
        else:
            samples = np.frombuffer(data, self._dtype).reshape(self._shape)
            if self._tags.get("PlanarConfiguration"):
                samples = samples.reshape(3, *self._shape[:2]).transpose(1, 2, 0)
        rgb = eight_bit(samples, self._tags.BitsStored)
        return rgb_of_ycbcr(rgb) if ycbcr else rgb

    def check_compression(self) -> None:
        known = (
            *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian),
            *(uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit),
            *(uid.JPEG2000TransferSyntaxes + uid.JPEGLSTransferSyntaxes),
        )
        if self._syntax not in known and not self._syntax.startswith(_JPEG_XL):
            raise ValueError(f"its pixels are stored as {self._syntax.name}")

    def _stored(self, index: int) -> bytes:
        with self.header.path.open("rb") as file:
            if self._raw:
                file.seek(self._contents[1] + index * self._raw_bytes)
                return file.read(self._raw_bytes)
            if len(self._fragments) != self.header.frames:  # Frames in several pieces are rare.
                file.seek(self._contents[1])
                return encaps.get_frame(file, index, number_of_frames=self.header.frames)
            file.seek(self._fragments[index])
            return file.read(struct.unpack("<4xI", file.read(_ITEM_HEADER_BYTES))[0])

    @cached_property
    def _contents(self) -> tuple[pydicom.Dataset, int]:
        """Every tag, and where in the file the pixels start."""
        with self.header.path.open("rb") as file:
            tags = pydicom.dcmread(file, stop_before_pixels=True)
            return tags, file.tell() + (8 if self._syntax == uid.ImplicitVRLittleEndian else 12)

    @cached_property
    def _fragments(self) -> list[int]:
        with self.header.path.open("rb") as file:
            file.seek(self._contents[1])
            encaps.parse_basic_offsets(file)
            return encaps.parse_fragments(file)[1]
