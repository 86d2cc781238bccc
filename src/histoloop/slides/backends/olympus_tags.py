"""The list of images in an Olympus VSI file: a tree of numbered tags after its TIFF header."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_ROOT_OFFSET = 8
_GROUP, _GROUP_MARK = struct.Struct("<IIqI"), 0x5349_0018
_TAG = struct.Struct("<IiII")
_NUMBERED, _NESTED, _INLINE = 1 << 27, 1 << 28, 1 << 30
_MOST_TAGS, _MOST_VALUE_BYTES = 100_000, 4096

_COLLECTION, _IMAGE, _FRAME, _PROPERTIES, _PAGE, _EXTERNAL = 2000, 2001, 2002, 2005, 2016, 2018
_SCALE, _NAME, _BOUNDS, _KIND, _TILE_ORIGIN = 2019, 2030, 2053, 2074, 2410


@dataclass(frozen=True)
class VsiImage:
    number: int  # Its pixels are in the folder `stack<number>`, unless `pages` has them.
    name: str
    is_scan: bool  # The other kinds are overviews, masks and focus maps.
    um_per_px: tuple[float, ...]
    size: tuple[int, ...]
    tile_origin: tuple[int, ...]  # Where the first tile starts: at or before (0, 0).
    pages: list[int]  # Of the VSI file itself, which is also a TIFF.


@dataclass(frozen=True)
class _Tag:
    file: BinaryIO
    code: int
    number: int  # Among tags of the same code.
    flags: int
    start: int
    size: int

    def all(self, code: int) -> list[_Tag]:
        nested = _tags_at(self.file, self.start) if self.flags & _NESTED else ()
        return [tag for tag in nested if tag.code == code]

    def value(self, *codes: int) -> bytes:
        """The bytes of the first tag down this path; none if there is no such tag."""
        if codes:
            values = (tag.value(*codes[1:]) for tag in self.all(codes[0]))
            return next(filter(None, values), b"")
        if self.flags & _INLINE:
            return self.size.to_bytes(4, "little")
        self.file.seek(self.start)
        return self.file.read(min(self.size, _MOST_VALUE_BYTES))


def vsi_images(path: Path) -> list[VsiImage]:
    with path.open("rb") as file:
        collections = [tag for tag in _tags_at(file, _ROOT_OFFSET) if tag.code == _COLLECTION]
        if not collections:
            raise ValueError("it has no list of images")
        return [_image(tag) for tag in collections[0].all(_IMAGE)]


def _image(tag: _Tag) -> VsiImage:
    return VsiImage(
        tag.number,
        tag.value(_PROPERTIES, _NAME).decode("utf-16-le", "replace").partition("\0")[0],
        not any(tag.value(_PROPERTIES, _KIND)),
        _numbers("d", tag.value(_PROPERTIES, _SCALE))[:2],
        _numbers("i", tag.value(_FRAME, _EXTERNAL, _BOUNDS))[2:4],
        _numbers("i", tag.value(_FRAME, _EXTERNAL, _TILE_ORIGIN))[:2] or (0, 0),
        [page.number for frame in tag.all(_FRAME) for page in frame.all(_PAGE)],
    )


def _numbers(kind: str, data: bytes) -> tuple:  # type: ignore[type-arg]
    return struct.unpack_from(f"<{len(data) // struct.calcsize(kind)}{kind}", data)


def _tags_at(file: BinaryIO, group: int) -> Iterator[_Tag]:
    """Each tag says where the next one is, counting from the start of their group."""
    file.seek(group)
    mark, _, offset, count = _GROUP.unpack(file.read(_GROUP.size))
    seen = {0}
    for _ in range(min(count & 0xFFFFFFF, _MOST_TAGS) if mark == _GROUP_MARK else 0):
        if offset in seen:
            return
        seen.add(offset)
        file.seek(group + offset)
        flags, code, offset, size = _TAG.unpack(file.read(_TAG.size))
        number = struct.unpack("<i", file.read(4))[0] if flags & _NUMBERED else -1
        yield _Tag(file, code, number, flags, file.tell(), size)
