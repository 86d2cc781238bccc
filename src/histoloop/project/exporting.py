"""Writing a project's labels."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from histoloop.errors import HistoloopError, OutputError, finish_batch, some
from histoloop.labels.formats import WRITERS, writers_for
from histoloop.labels.history import Purpose
from histoloop.labels.raster import Painting
from histoloop.labels.shapes import Layer
from histoloop.maps.outputs import OutputFolder
from histoloop.project.label_log import Labels
from histoloop.project.workspace import Workspace
from histoloop.slides.slide import Slide


class _LabelledSlide(Painting):
    def __init__(self, slide: Slide, layer: Layer, labels: Labels, um_per_px: float) -> None:
        super().__init__(layer, {c.id: c.value for c in labels.classes}, slide.grid(um_per_px))
        self.slide, self.classes, self._layer = slide, labels.classes, layer
        self.provenance = {"labels": f"edit {labels.position}", "histoloop": version("histoloop")}

    def polygons(self) -> Layer:
        return self._layer


def export_labels(
    workspace: Workspace,
    folder: OutputFolder,
    formats: Sequence[str],
    position: int | None,
    reader: str | None,
) -> list[Path]:
    writers, labels = writers_for("labels", formats, WRITERS), workspace.log.snapshot(position)
    if reader:
        known = sorted({edit.reader for edit in labels.edits if edit.slide})
        if labels.reader(reader) not in known:
            raise HistoloopError(f"{reader!r} has no labels.\nThose who have: {some(known)}.")
        labels = labels.of(reader)
    files, failures = [], []
    um_per_px = workspace.settings.scale_of(workspace.settings.method)
    for entry in workspace.catalog.current():
        drawn, accepted = labels.apart(entry, [Purpose.TRAINING])
        contents = {}
        if drawn:
            contents[entry.name] = _LabelledSlide(entry.slide, drawn, labels, um_per_px)
        apart = f"{entry.name}.accepted"
        if accepted:
            contents[apart] = _LabelledSlide(entry.slide, accepted, labels, um_per_px)
            # So that an import knows it for a model's work.
            models = [edit.model for edit in labels.edits_on(entry) if edit.model]
            contents[apart].provenance["model"] = models[-1]
        else:
            for ending, _ in writers:
                if folder.is_ours(apart + ending):  # Withdrawn since the last export.
                    (folder.path / (apart + ending)).unlink()
        for name, content in contents.items():
            for ending, write in writers:
                try:
                    files.append(folder.write(name + ending, write, content))
                except OutputError as error:
                    failures.append(str(error))
    if not files and not failures:
        raise HistoloopError("There are no labels to export.\nAdd some with `histoloop import`.")
    return finish_batch(files, failures)
