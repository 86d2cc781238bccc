"""Large embedded cohorts from copies of a few slides, with no time in the encoder and little disk.

Each copy has a file, a fingerprint, a row in the project and paths in the cache of its own. The
files at those paths (features, glass, preview and candidate regions) are hard links to the
original's, so they share its blocks on disk and its pages in the system's file cache. So timings
on copies leave out the wait for a disk that a cohort larger than memory would add. They are for
timing alone: a tile that is embedded later, under a label on glass, may overwrite another copy's.
"""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from histoloop import Project
from histoloop.encoders.onnx_runner import OnnxRunner
from histoloop.encoders.store import FeatureStore
from histoloop.project.opening import Opened
from histoloop.project.slide_list import Listing
from histoloop.project.workspace import Workspace
from histoloop.slides.fingerprint import fingerprint, stamp
from histoloop.slides.glass import glass_file
from histoloop.slides.preview import preview_folder


def with_copies(source: Project, folder: Path, files: Mapping[Path, str]) -> Project:
    """A new project: the source, and each file as a copy of the slide that it is mapped to."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source.folder, folder, ignore=shutil.ignore_patterns("cache"))
    shutil.copytree(source.folder / "cache", folder / "cache", copy_function=os.link)
    workspace = Workspace(folder)
    cohort, labels, cache = workspace.cohort, workspace.log.snapshot(), workspace.cohort.cache
    space, opened = cohort.space()[0], []
    entries = {entry.name: entry for entry in workspace.catalog.current()}
    originals = {name: cohort.open(entry, space, labels) for name, entry in entries.items()}
    for path, name in files.items():
        original, grid = entries[name].slide, originals[name].make_preview().grid
        scan = replace(original.scan, fingerprint=fingerprint(path))
        copy = replace(original, name=path.stem, path=path, scan=scan)
        store = FeatureStore(cache, copy, space, OnnxRunner.precision)
        previews = (preview_folder(slide, grid, cache) for slide in (original, copy))
        shutil.copytree(originals[name].store.folder, store.folder, copy_function=os.link)
        shutil.copytree(*previews, copy_function=os.link)
        os.link(glass_file(original, cache), glass_file(copy, cache))
        opened.append(Opened(Listing(path, split=entries[name].split), copy, stamp(path)))
    workspace.catalog.add(opened)
    return Project(folder)
