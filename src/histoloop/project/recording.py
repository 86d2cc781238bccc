"""Recording a model's round for curves and reports: scores, ROC curves and small pictures."""

import base64
import io
from collections.abc import Sequence
from importlib.metadata import version
from platform import python_version
from typing import TYPE_CHECKING

import numpy as np

from histoloop.evaluation.metrics import labelled_strips
from histoloop.evaluation.roc import Roc, tally
from histoloop.evaluation.study import Arm, CurvePoint, Scene, Study
from histoloop.geometry import Box, Bytes, Grid
from histoloop.labels.classes import UNKNOWN
from histoloop.labels.raster import Raster
from histoloop.project.entry import Entry
from histoloop.project.model import Model
from histoloop.project.scoring import evaluate
from histoloop.project.splits import spread
from histoloop.project.truth import Truth
from histoloop.project.workspace import Workspace

if TYPE_CHECKING:
    from histoloop.maps.map import Map

_SCENE_SLIDES, _SCENE_PIXELS = 3, 480
_REGION_SHARE = 1 / 3  # Of its slide's shorter side.
_PACKAGES = ("histoloop", "torch", "timm", "onnxruntime", "numpy", "scipy")


class Recorder:
    """Its `study` grows by a point with each call of `record`."""

    def __init__(
        self, workspace: Workspace, truth: Truth, tests: list[Entry], title: str, protocol: str
    ) -> None:
        from histoloop.maps.overlay import palette_of, picture_grid

        self._truth, self._tests, self._labels = truth, tests, workspace.log.snapshot()
        self._palette = palette_of(self._labels.classes)

        # Shown in a fixed mix of sites and groups, and not by how well they were mapped.
        places = [(entry, entry.slide.box) for entry in spread(tests)[:_SCENE_SLIDES]]
        places += [(entry, _most_varied(truth.of(entry), box)) for entry, box in places[:1]]
        self._grids = [(entry, picture_grid(box, _SCENE_PIXELS)) for entry, box in places]
        scenes = [
            Scene(
                entry.name + f", x {box.x}, y {box.y}" * (box != entry.slide.box),
                box != entry.slide.box,
                data_url(entry.slide.read(grid).rgb, "jpeg"),
                self._picture(truth.of(entry), grid),
            )
            for (entry, box), (_, grid) in zip(places, self._grids, strict=True)
        ]
        self.study = Study(
            title,
            protocol,
            software={"Python": python_version()} | {name: version(name) for name in _PACKAGES},
            classes=self._labels.classes,
            training_slides=len(workspace.catalog.current("train")),
            groups={entry.name: entry.group for entry in tests},
            scenes=scenes,
            points=[],
        )

    def record(
        self,
        workspace: Workspace,
        model: Model,
        arm: Arm,
        place: tuple[int, int],
        regions: int,
        grades: int,
        scored: bool = True,
    ) -> None:
        """`place` is the run's seed and the round's number."""
        classes = self._labels.classes
        counts, maps = np.zeros((len(classes), 2, 256), np.int64), dict[int, str]()
        first_run = all(p.seed == place[0] for p in self.study.points if p.arm == arm)

        def visit(entry: Entry, truth: Raster, slide_map: Map) -> None:
            for grid, true_values in labelled_strips(truth):
                for index, wanted in enumerate(classes):
                    counts[index] += tally(
                        true_values, slide_map.likelihoods(index, grid), wanted.value
                    )
            for index, (shown, grid) in enumerate(self._grids):
                if first_run and shown.id == entry.id:
                    maps[index] = self._picture(slide_map, grid)

        scored = scored and bool(self._tests)
        scores = evaluate(workspace, model, self._truth, self._tests, visit) if scored else None
        curves = {
            c.name: roc for c, each in zip(classes, counts, strict=True) if (roc := Roc.of(each))
        }
        pictures = [maps[index] for index in sorted(maps)]
        point = CurvePoint(arm, *place, regions, grades, model.card, scores, curves, pictures)
        self.study.points.append(point)

    def _picture(self, raster: Raster, grid: Grid) -> str:
        return data_url(raster.values(grid), "png", self._palette.ravel().tolist())


def _most_varied(truth: Raster, whole: Box) -> Box:
    """The square in which the truth's classes are most evenly mixed."""
    side = max(1, round(min(whole.width, whole.height) * _REGION_SHARE))
    boxes = [
        Box(int(x), int(y), side, side)
        for y in np.linspace(0, whole.height - side, 5)
        for x in np.linspace(0, whole.width - side, 5)
    ]
    grid = Grid.about(whole, max(side / 32, max(whole.width, whole.height) / 1024))
    values = np.vstack([truth.values(grid[strip]) for strip in grid.blocks(4, grid.columns)])
    return max(
        boxes,
        key=lambda box: np.sqrt(np.bincount(values[grid.window(box)].ravel())[:UNKNOWN]).sum(),
    )


def data_url(pixels: Bytes, kind: str, palette: Sequence[int] = ()) -> str:
    from PIL import Image

    image, file = Image.fromarray(pixels), io.BytesIO()
    if palette:
        image.putpalette(palette)
    image.save(file, kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
