"""Finding the slides in a folder, and saying why everything else was left out."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from histoloop.errors import SlideError, some
from histoloop.slides.backends import TIFF_ENDINGS, backends_for
from histoloop.slides.companions import is_dicom, mirax_keys, olympus_folder
from histoloop.slides.isolation import decode
from histoloop.slides.naming import MASK_SUFFIX, slide_name

log = logging.getLogger(__name__)

# A folder with one of these holds what histoloop wrote: maps and pictures, not slides.
OUTPUT_RECORD = ".histoloop-outputs"
_MOST_NAMES_A_REASON = 40
# What scanners and viewers put after a slide's name, on a picture that may show its label.
_SIDE_PICTURE = re.compile(
    r"[._ -]+(label|barcode|macro|overview|preview|thumb|thumbnail)([._ -]?(image|\d+))?$"
)
_NAMES_OTHERS = (".vms", ".vmu", ".czi", *TIFF_ENDINGS)


@dataclass(frozen=True)
class Found:
    slides: dict[Path, str] = field(default_factory=dict)  # The name of each.
    left_out: dict[Path, str] = field(default_factory=dict)  # The reason for each.


def scan_folder(folder: Path) -> Found:
    """The slides in a folder and those below it, sorted. A multi-file slide counts once."""
    found = Found()

    def unreadable(error: OSError) -> None:
        found.left_out[Path(error.filename)] = f"cannot be read: {error.strerror}"

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        files = [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
        own = {_own_folder(path) for path in files}
        below = [Path(parent, name) for name in sorted(folders) if not name.startswith(".")]
        reasons = {path: _why_not_entered(path) for path in below if path not in own}
        folders[:] = [path.name for path, reason in reasons.items() if not reason]
        found.left_out.update({path: reason for path, reason in reasons.items() if reason})
        _sort_files(Path(parent), files, found)
    for mask in _masks(list(found.slides)):
        del found.slides[mask]
        found.left_out[mask] = "named as a slide's mask, which `histoloop import` takes"
    # Archives may call every slide's folder the same.
    uses = Counter(name.casefold() for name in found.slides.values())
    found.slides.update(
        {p: slide_name(p) for p, n in found.slides.items() if uses[n.casefold()] > 1}
    )
    _report(folder, found.left_out)
    return found


def written_by_histoloop(folder: Path) -> dict[str, set[str]]:
    """The digests of what histoloop has written in a folder, by file name."""
    written: dict[str, set[str]] = {}
    if (record := folder / OUTPUT_RECORD).exists():
        for line in record.read_text("utf-8", "replace").splitlines():
            digest, _, name = line.partition("  ")
            written.setdefault(name, set()).add(digest)
    return written


def dicom_series(path: Path) -> tuple[str | None, int]:
    """The series of a DICOM file, or None if it is no slide's, and its width of tissue."""
    try:
        series: tuple[str | None, int] = decode("dicom_series", path, seconds=180)
    except SlideError:
        return str(path), 0  # Adding it reports why it does not open.
    return series


def report_passed_over(path: Path) -> None:
    """Name the images in a TIFF that were taken for labels or overviews by their looks alone."""
    if "tiff" in backends_for(path):
        with suppress(SlideError):  # Adding it reports why it does not open.
            if images := decode("passed_over", path, seconds=180):
                log.info(
                    "Left out of %s (may be a label or an overview; if it is tissue, export it as "
                    "a file of its own): %s.",
                    *(path.name, some(images, _MOST_NAMES_A_REASON)),
                )


def _own_folder(path: Path) -> Path | None:
    folders = {".mrxs": mirax_keys(path).parent, ".vsi": olympus_folder(path)}
    return folders.get(path.suffix.lower())


def _why_not_entered(folder: Path) -> str | None:
    if folder.is_symlink():
        return "a link to a folder, which is searched only if you name it"
    if os.path.lexists(folder / "Slidedat.ini"):
        return "part of a slide whose .mrxs file is missing or renamed"
    if re.fullmatch("_.+_", folder.name) and any(folder.glob("stack*/*.ets")):
        return "part of a slide whose .vsi file is missing or renamed"
    return None


def _sort_files(folder: Path, files: Sequence[Path], found: Found) -> None:
    """Put each of one folder's files among the slides or the left out, unless it is a part."""
    written = written_by_histoloop(folder) if files else {}
    candidates, parts = [], set[Path]()
    series: dict[str, dict[Path, int]] = defaultdict(dict)
    # Files that name others come first.
    for path in sorted(files, key=lambda path: path.suffix.lower() not in _NAMES_OTHERS):
        if path.name in written:
            found.left_out[path] = "written by histoloop"
        elif not backends_for(path):
            found.left_out[path] = "not a slide format"
        elif "dicom" in backends_for(path) and is_dicom(path):
            key, width = dicom_series(path)
            if key is None:
                found.left_out[path] = "DICOM, but not a microscope slide"
            else:
                series[key][path] = width
        elif path not in parts:
            candidates.append(path)
            parts.update(_parts_of(path))
    for part in parts:
        found.left_out.pop(part, None)
    candidates = [path for path in candidates if path not in parts]
    pictures = _side_pictures(candidates)
    found.left_out.update(dict.fromkeys(pictures, "a label, overview or thumbnail of a slide"))
    slides = {path: slide_name(path) for path in candidates if path not in pictures}
    alone = len(series) == 1 and all(backends_for(path) == ("image",) for path in slides)
    for widths in series.values():
        # Any file opens the whole series. The largest is the one that is never thrown away.
        path = max(widths, key=widths.__getitem__)
        nameless = len(widths) > 1 or re.fullmatch(r"[\d.]{16,}", slide_name(path))
        slides[path] = folder.name if nameless and alone else slide_name(path)
    found.slides.update(sorted(slides.items()))


def _parts_of(path: Path) -> list[Path]:
    if path.suffix.lower() in _NAMES_OTHERS:
        with suppress(SlideError):  # Adding it reports why it does not open.
            parts: list[Path] = decode("parts_of", path, seconds=180)
            return parts
    return []


def _is_plain(path: Path) -> bool:
    """Whether it is of a format that holds other things than slides too."""
    return backends_for(path)[-1] in ("image", "tiff")


def _side_pictures(files: Sequence[Path]) -> set[Path]:
    names = {path: slide_name(path).casefold() for path in files}
    scans = {names[path]: path for path in files if backends_for(path) != ("image",)}
    every = set(names.values())
    return {
        path
        for path in filter(_is_plain, files)
        if (names[path] in scans and _is_preview(path, scans[names[path]]))
        or ((stem := _SIDE_PICTURE.sub("", names[path])) != names[path] and stem in every)
    }


def _is_preview(path: Path, namesake: Path) -> bool:
    """A TIFF that is the smaller file may be the picture's mask, so then neither gives way."""
    if backends_for(path) != ("image",):
        return False
    with suppress(OSError):
        return not _is_plain(namesake) or path.stat().st_size < namesake.stat().st_size
    return False


def _masks(files: Sequence[Path]) -> list[Path]:
    names = {name.casefold() for path in files for name in (slide_name(path), path.stem, path.name)}
    return [
        path
        for path in filter(_is_plain, files)
        if (suffix := MASK_SUFFIX.search(name := slide_name(path).casefold()))
        and {stem := name[: suffix.start()], re.sub(r"-scene\d+$", "", stem)} & names
    ]


def _report(folder: Path, left_out: dict[Path, str]) -> None:
    by_reason = defaultdict(list)
    for path, reason in left_out.items():
        by_reason[reason].append(path.relative_to(folder).as_posix())
    for reason, names in by_reason.items():
        log.info("Left out (%s): %s.", reason, some(sorted(names), _MOST_NAMES_A_REASON))
