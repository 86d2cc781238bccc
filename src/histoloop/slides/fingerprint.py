"""Telling whether a slide file is the same scan as before, without reading all of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from histoloop.errors import SlideError
from histoloop.files import key_of

# Labels are tied to fingerprints, so these numbers are part of the project format.
_SAMPLES = 32
_SAMPLE_BYTES = 32_768


def fingerprint(path: Path) -> str:
    """A digest of the file's size and of 1 MB spread from its first byte to its last."""
    with reachable(path), path.open("rb") as file:
        size = path.stat().st_size
        samples = []
        for index in range(_SAMPLES):
            file.seek(max(0, size - _SAMPLE_BYTES) * index // (_SAMPLES - 1))
            samples.append(file.read(_SAMPLE_BYTES))
    return key_of(size, *samples)


def of_scene(file_fingerprint: str, scene: int) -> str:
    """Each scene has features and labels of its own, and so a fingerprint."""
    return f"{file_fingerprint}-{scene}" if scene else file_fingerprint


def stamp(path: Path) -> str:
    """Changes whenever the file is written: a cheap hint to take the fingerprint again."""
    with reachable(path):
        status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


@contextmanager
def reachable(path: Path) -> Iterator[None]:
    """Report the system's I/O errors as such: unlike a damaged tile, they may pass."""
    try:
        yield
    except OSError as error:
        if error.errno is None:  # Some decoders raise OSError for bad data.
            raise
        raise SlideError(
            f"{path} cannot be read: {error.strerror}.\n"
            "Reconnect its drive and try again. If it has moved, add it again from its new place."
        ) from None
