"""Pictures of the largest disagreements: each reader's labels, their fusion and differences."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from histoloop.errors import SlideError
from histoloop.evaluation.agreement import Dispute
from histoloop.evaluation.report.agreement_tables import Illustrations
from histoloop.labels.classes import TissueClass
from histoloop.labels.history import Purpose
from histoloop.labels.shapes import Layer
from histoloop.maps.layers import LabelPicture
from histoloop.maps.overlay import picture_grid
from histoloop.project.agreeing import KINDS, differences
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels
from histoloop.project.recording import data_url

_MOST_PLACES, _SIDE_PIXELS, _OPACITY = 6, 400, 0.7


def illustrate(
    disputes: Sequence[Dispute], labels: Labels, entries: Sequence[Entry]
) -> Illustrations:
    by_name, rows = {entry.name: entry for entry in entries}, []
    for dispute in disputes[:_MOST_PLACES]:
        heading = f"{dispute.slide}, at {dispute.box.x:,}, {dispute.box.y:,}"
        with suppress(SlideError):  # Its figures are in the tables all the same.
            rows.append((heading, _pictures(dispute, labels, by_name[dispute.slide])))
    return Illustrations([*labels.classes, *KINDS], rows)


def _pictures(dispute: Dispute, labels: Labels, entry: Entry) -> list[tuple[str, str]]:
    grid = picture_grid(dispute.box, _SIDE_PIXELS)
    rgb = entry.slide.read(grid).rgb
    grey = rgb.mean(axis=2, keepdims=True)

    def over(layer: Layer, classes: Sequence[TissueClass] = labels.classes) -> str:
        rgba = LabelPicture(layer, {}, classes, grid).on(grid)
        opacity = _OPACITY * rgba[..., 3:] / 255
        return data_url(
            np.asarray(grey * (1 - opacity) + rgba[..., :3] * opacity, np.uint8), "jpeg"
        )

    return [
        ("image", data_url(rgb, "jpeg")),
        *((name, over(labels.of(name).on(entry, tuple(Purpose)))) for name in dispute.readers),
        ("fused", over(labels.on(entry, tuple(Purpose)))),
        ("differences", over(differences(labels, entry), KINDS)),
    ]
