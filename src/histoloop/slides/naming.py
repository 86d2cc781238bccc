"""What a slide is called."""

import re
from pathlib import Path

# What people and QuPath put after a slide's name, on a file of its labels. A rescan or a further
# round of staining could end in one of the second kind too.
_MASK_WORDS = r"labels?|labell?ed|masks?|annotations?|truth"
_OTHER_WORDS = r"ome|accepted|regions|round[._ -]?\d+|qupath|asap|aperio|imagescope|halo|dsa"
MASK_SUFFIX = re.compile(rf"([._ -]+({_MASK_WORDS})){{1,4}}$")
LABELS_SUFFIX = re.compile(rf"[._ -]+({_MASK_WORDS}|{_OTHER_WORDS})$")


def slide_name(path: Path) -> str:
    """The file's stem, less `.ome`. A DICOM file may be named by a dotted id, with no ending."""
    stem = path.name if path.suffix[1:].isdecimal() else path.stem
    return stem[:-4] if stem.lower().endswith(".ome") else stem


def scene_name(name: str, scene: int | None) -> str:
    return f"{name}-scene{scene}" if scene else name
