"""Finding the separate labelled areas of a training set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from shapely import Polygon

from histoloop.geometry import Floats, Grid
from histoloop.labels.coverage import Outline
from histoloop.methods import Training
from histoloop.methods.validation import hold_back
from histoloop.slides.slide import Slide
from histoloop.slides.tissue import TissueSlide

NO_CLASS = 255  # In targets: the loss ignores it.


@dataclass(frozen=True, eq=False)
class LabelledRegion:
    slide: Slide
    corners: tuple[float, float, float, float]  # Left, top, right and bottom, in level-0 pixels.
    polygons: dict[int, list[Polygon]]  # By the model's output.

    def shares(self, grid: Grid, outputs: int) -> Floats:
        """(outputs, rows, columns): how much of each cell its own labels give each class."""
        shares = np.zeros((outputs, *grid.shape), np.float32)
        for output, outline in self._outlines.items():
            shares[output] = outline.shares(grid)
        return shares

    @cached_property
    def _outlines(self) -> dict[int, Outline]:
        return {output: Outline(polygons) for output, polygons in self.polygons.items()}


def labelled_regions(
    training: Training[TissueSlide], gap_um: float, validation_share: float
) -> tuple[list[LabelledRegion], list[LabelledRegion]]:
    """Those to train on, and those held back. Labels less than `gap_um` apart are one region."""
    regions = []
    for tissue, layer in training.examples:
        labels = [(o, p) for o, c in enumerate(training.class_ids) for p in layer.get(c, [])]
        bounds = shapely.bounds(np.array([polygon for _, polygon in labels], object))
        reach = max(gap_um / tissue.slide.um_per_px / 2, 0.01)
        frames = shapely.box(*(bounds + reach * np.array([-1, -1, 1, 1])).T)
        clusters = shapely.get_parts(shapely.union_all(frames))
        members, cluster_of = shapely.STRtree(clusters).query(
            shapely.centroid(frames), predicate="intersects"
        )
        for cluster in range(len(clusters)):
            own = members[cluster_of == cluster]
            polygons: dict[int, list[Polygon]] = {}
            for index in own:
                polygons.setdefault(labels[index][0], []).append(labels[index][1])
            (left, top), (right, bottom) = bounds[own, :2].min(0), bounds[own, 2:].max(0)
            regions.append(LabelledRegion(tissue.slide, (left, top, right, bottom), polygons))
    held = hold_back([set(r.polygons) for r in regions], validation_share, training.seed)
    return [r for i, r in enumerate(regions) if i not in held], [regions[i] for i in sorted(held)]
