"""The other files that a slide is made of, or that opening it could make a library read."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from histoloop.slides.fingerprint import reachable
from histoloop.slides.isolation import decode

if TYPE_CHECKING:
    from tifffile import TiffFile

# OpenSlide reads no longer list of keys than 1 MB.
MOST_KEY_BYTES = 2**22
_MOST_XML_BYTES = 2**26
_MIRAX_KEYS = rb"INDEXFILE|FILE_\d+"
_HAMAMATSU_KEYS = rb"ImageFile|MapFile|OptimisationFile|MacroImage"
_ESCAPES = {b"s": b" ", b"n": b"\n", b"t": b"\t", b"r": b"\r", b"\\": b"\\"}


def files_of(path: Path) -> list[Path]:
    """Every other file that opening `path` could read, going by its contents as libraries do.

    No pixel is decoded. Files that it names are listed whether or not they exist, and as named:
    resolve one before asking whether it lies inside a folder. A DICOM file lists every DICOM file
    beside it, since only their headers tell which belong to it.
    """
    files: list[Path] = decode("named_files", path, seconds=180)
    return files


def named_files(path: Path) -> list[Path]:
    """`files_of`, for code that is already in a decoder process."""
    finders = (_mirax, _hamamatsu, _olympus, _tiff, _dicom, _zeiss, _sakura)
    with reachable(path):
        return sorted({file for finder in finders for file in finder(path)} - {path})


def head(path: Path, size: int) -> bytes:
    """A file's first bytes. A folder or a pipe has none."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(size)


def is_dicom(path: Path) -> bool:
    """Archives often leave the ending off."""
    try:
        return head(path, 132)[128:] == b"DICM"
    except OSError:
        return False


def mirax_keys(path: Path) -> Path:
    return path.with_suffix("") / "Slidedat.ini"


def needed_by_keys(path: Path) -> list[Path]:
    """The files that hold an MRXS, VMS or VMU slide's pixels."""
    return [*_mirax(path), *_hamamatsu(path, rb"ImageFile|MapFile")]


def olympus_folder(path: Path) -> Path:
    return path.with_name(f"_{path.stem}_")


def open_tiff(path: Path, ome_xml: str | None = None) -> TiffFile:
    from tifffile import TiffFile

    # As Micro-Manager's, it would draw in still other files.
    return TiffFile(path, omexml=ome_xml, is_mmstack=False, is_ndtiff=False)


def own_ome_xml(path: Path) -> str:
    """The OME-XML in a TIFF or in a file of its own; empty where there is none."""
    start = head(path, 64)
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
        return head(path, _MOST_XML_BYTES).decode("utf-8-sig", "replace")
    if not start.startswith((b"II", b"MM", b"EP")):
        return ""
    try:
        with open_tiff(path) as file:
            return file.ome_metadata or ""
    except Exception:  # The library raises anything at all for a damaged file, and reads no other.
        return ""


def ome_xml(path: Path) -> str:
    """Like `own_ome_xml`, but from the file beside it that a "binary only" OME-TIFF points to."""
    own = own_ome_xml(path)
    beside = [name for name in _attributes(own, "MetadataFile") if Path(name).name == name]
    return (own_ome_xml(path.parent / beside[0]) if beside else "") or own


def _mirax(path: Path) -> Iterator[Path]:
    if path.suffix.lower() == ".mrxs":
        yield (keys := mirax_keys(path))
        yield from _key_values(keys, _MIRAX_KEYS)


def _hamamatsu(path: Path, keys: bytes = _HAMAMATSU_KEYS) -> Iterator[Path]:
    if b"Virtual Microscope Specimen]" in head(path, 2**17):  # Longer ones are not opened.
        yield from _key_values(path, keys)


def _olympus(path: Path) -> Iterator[Path]:
    if path.suffix.lower() == ".vsi":
        yield from (file for file in olympus_folder(path).rglob("*") if not file.is_dir())


def _tiff(path: Path) -> Iterator[Path]:
    trestle_macro = Path(str(path).rpartition(".")[0] + ".Full")
    if head(path, 2) in (b"II", b"MM") and os.path.lexists(trestle_macro):
        yield trestle_macro
    for xml in {own_ome_xml(path), ome_xml(path)}:
        yield from (path.parent / name for name in _attributes(xml, "MetadataFile"))
        yield from (path.parent / name for name in _other_ome_files(xml))


def _dicom(path: Path) -> Iterator[Path]:
    if is_dicom(path):
        yield from filter(is_dicom, path.parent.iterdir())


def _zeiss(path: Path) -> Iterator[Path]:
    """The parts of one scan share the id of its first file."""
    start = head(path, 64)
    if start.startswith(b"ZISRAWFILE"):
        parts = (file for file in path.parent.iterdir() if file.name.startswith(path.stem))
        for part in parts:
            header = head(part, 84)
            if header[48:64] == start[48:64] and any(header[80:84]):
                yield part


def _sakura(path: Path) -> Iterator[Path]:
    if head(path, 15) == b"SQLite format 3":
        logs = (Path(f"{path}-{ending}") for ending in ("journal", "wal", "shm"))
        yield from filter(os.path.lexists, logs)


def _key_values(file: Path, keys: bytes) -> Iterator[Path]:
    """The files that these keys name, in any section, spelt as GLib's key files are read."""
    lines = rb"(?m)^(?:%b)[^=\n]*=[ \t\f\r]*([^\n\0]*)" % keys
    text = b"\n".join(line.lstrip() for line in head(file, MOST_KEY_BYTES).split(b"\n"))
    for value in re.findall(lines, text):
        plain = re.sub(rb"\\(.)", lambda m: _ESCAPES.get(m[1], m[0]), value.removesuffix(b"\r"))
        if name := os.fsdecode(plain):
            # OpenSlide takes even an absolute path to start at the key file's folder.
            yield from (file.parent / name, file.parent / name.lstrip("/"))


def _other_ome_files(xml: str) -> Iterator[str]:
    """A renamed file still names itself by its old name, but under its own id."""
    elements = _elements(xml)
    own_id = elements[0].get("UUID") if elements else None
    for element in elements:
        if element.tag.endswith("UUID") and (own_id is None or element.text != own_id):
            yield from filter(None, [element.get("FileName")])


def _attributes(xml: str, name: str) -> list[str]:
    return [value for element in _elements(xml) if (value := element.get(name))]


def _elements(xml: str) -> list[ElementTree.Element]:
    try:
        return list(ElementTree.fromstring(xml).iter())
    except ElementTree.ParseError:  # The TIFF library then ignores it too.
        return []
