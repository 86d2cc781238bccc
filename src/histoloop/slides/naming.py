"""What a slide is called."""

from pathlib import Path


def slide_name(path: Path) -> str:
    """The file's stem, less `.ome`. A DICOM file may be named by a dotted id, with no ending."""
    stem = path.name if path.suffix[1:].isdecimal() else path.stem
    return stem[:-4] if stem.lower().endswith(".ome") else stem


def scene_name(name: str, scene: int | None) -> str:
    return f"{name}-scene{scene}" if scene else name
