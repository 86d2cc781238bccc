"""The truth for a slide, from a file or from the project's own labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from histoloop.errors import HistoloopError, LabelFileError
from histoloop.files import PathLike
from histoloop.geometry import Bytes, Grid
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.formats import read_labels
from histoloop.labels.formats.contents import Drawing
from histoloop.labels.formats.mask import Mask
from histoloop.labels.history import BY_HAND, Purpose
from histoloop.labels.matching import Matcher
from histoloop.labels.raster import Painting, Raster
from histoloop.labels.reading import shapes_of_drawing
from histoloop.labels.shapes import Layer, flatten
from histoloop.project.entry import Entry
from histoloop.project.pairing import Pairing, label_files
from histoloop.project.workspace import Workspace


class Truth:
    """Rasters of the project's class values. Without a folder, readers' labels are the truth."""

    def __init__(
        self, workspace: Workspace, folder: PathLike | None, mapping: Mapping[str, str]
    ) -> None:
        self._labels = workspace.log.snapshot()
        self._matcher = workspace.matcher(self._labels, mapping)
        self._value_of = {c.id: c.value for c in self._labels.classes}
        self._um_per_px = workspace.settings.scale_of(workspace.settings.method)
        self._files = None if folder is None else _pair(Path(folder), workspace.catalog.all())

    @property
    def is_audit(self) -> bool:
        """True if it is the readers' labels, in a project that has an audit."""
        return self._files is None and self._labels.has_audit

    def covers(self, entry: Entry) -> bool:
        return bool(self._readers_labels(entry)) if self._files is None else entry.id in self._files

    def of(self, entry: Entry) -> Raster:
        if self._files is None:
            layer = self._readers_labels(entry)
        else:
            file = self._files[entry.id]
            content = read_labels(file, entry.slide)
            if content.model:
                raise LabelFileError(
                    f"{file.name} is a map that the model {content.model} made, and no truth.\n"
                    "Give --truth a folder of labels that people made."
                )
            if not isinstance(content, Drawing):
                return _MatchedMask(content, self._matcher, self._value_of)
            layer = flatten(shapes_of_drawing(content, file, entry.slide, self._matcher))
        return Painting(layer, self._value_of, entry.slide.grid(self._um_per_px))

    def _readers_labels(self, entry: Entry) -> Layer:
        # A map that was accepted is the model's own word, and no truth.
        return self._labels.on(entry, tuple(Purpose), BY_HAND)


class _MatchedMask:
    """A mask whose values are checked against the classes as they are read."""

    def __init__(self, mask: Mask, matcher: Matcher, value_of: Mapping[int, int]) -> None:
        self._mask, self._matcher, self._value_of, self.grid = mask, matcher, value_of, mask.grid
        self._read_values = UNKNOWN + mask.reads_255(matcher)

    def values(self, grid: Grid) -> Bytes:
        values, table = self._mask.values(grid), np.full(256, UNKNOWN, np.uint8)
        found = np.flatnonzero(np.bincount(values.ravel())[: self._read_values]).tolist()
        for value, meaning in self._mask.meanings(found, self._matcher).items():
            table[value] = self._value_of.get(meaning or 0, UNKNOWN)
        return table[values]


def _pair(folder: Path, entries: Sequence[Entry]) -> dict[int, Path]:
    if not folder.is_dir():
        raise HistoloopError(f"{folder} is not a folder.\nGive the folder of truth files.")
    pairing, files = Pairing(entries), dict[int, Path]()
    for file in label_files(folder, entries):
        if (entry := pairing.find(file)) and files.setdefault(entry.id, file) != file:
            raise HistoloopError(
                f"{files[entry.id].name} and {file.name} are both the truth for {entry.name}.\n"
                "Keep one of them in the folder."
            )
    return files
