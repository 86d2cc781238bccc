"""A slide's measurements as rows of the tables. None is a blank: nothing was there to measure."""

from collections.abc import Callable, Sequence

import numpy as np

from histoloop.geometry import Doubles
from histoloop.labels.classes import UNKNOWN, TissueClass
from histoloop.measurements.dab import Dab
from histoloop.measurements.slide import SlideMeasures
from histoloop.measurements.subject import Subject

type Cells = dict[str, str | int | float | None]

_SUMMARIES: dict[str, Callable[[Doubles], np.floating]] = {
    "mean": np.mean,
    "median": np.median,
    "largest": np.max,
}


def class_rows(
    subject: Subject, found: SlideMeasures, dab: Dab | None, kinds: Sequence[str] | None
) -> list[Cells]:
    """`kinds` are those of the whole cohort's points, so that every slide has the same columns."""
    slide, census, load = subject.slide, found.census, found.load
    areas, excluded = census.areas * slide.mm2(1), census.excluded * slide.mm2(1)
    tissue = sum(areas[c.value] for c in subject.tissue_classes)
    # Pixels give each class's fractions, and its area turns them into mm², so the columns add up.
    unread = areas * load.unread / load.pixels.clip(1) if load else np.zeros(256)
    whole: Cells = {
        "slide_tissue_mm2": tissue,
        "slide_excluded_mm2": excluded.sum(),
        "slide_unread_mm2": slide.mm2(census.unread) + unread.sum(),
    }
    if kinds is not None:
        given = found.points
        whole["slide_points"] = None if given is None else sum(int(n.sum()) for n in given.values())
    whole["speck_um2"] = subject.speck * slide.um_per_px**2
    if dab and load:
        whole |= _rule(dab, load.grid.step_x * slide.um_per_px)
    rows = []
    for c in subject.classes:
        area, is_tissue = areas[c.value], c.id != subject.glass
        sizes = census.island_areas.get(c.value, np.zeros(0)) * slide.mm2(1)
        own: Cells = {
            "area_mm2": area,
            "tissue_share": _ratio(area, tissue * is_tissue),
            "slide_share": _ratio(area, areas[:UNKNOWN].sum()),
        }
        own["islands"] = len(sizes) if is_tissue else None
        for name, summary in _SUMMARIES.items():
            own[f"island_{name}_mm2"] = float(summary(sizes)) if own["islands"] else None
        if load:
            read = load.pixels[c.value] - load.unread[c.value]
            measured = (area - unread[c.value]) * bool(read)
            fraction = _ratio(load.positive[c.value], read)
            own |= _only_if(
                is_tissue and not load.is_grey,
                dab_positive_fraction=fraction,
                dab_positive_mm2=None if fraction is None else fraction * measured,
                measured_mm2=measured,
                unread_mm2=unread[c.value],
            )
        # With labels alone, nothing says which class an exclusion was taken from.
        is_told = excluded[:UNKNOWN].any() or not excluded.any()
        own["excluded_mm2"] = excluded[c.value] if is_told else None
        if kinds is not None:
            own |= _points(found, kinds, c, area)
        own = _only_if(bool(area), **own)
        if excluded[c.value]:
            own["excluded_mm2"] = excluded[c.value]
        rows.append(_rounded({"class": c.name} | own | whole))
    return rows


def island_rows(subject: Subject, found: SlideMeasures) -> list[Cells]:
    slide, names = subject.slide, {c.value: c.name for c in subject.classes}
    rows = []
    for value, islands in sorted(found.census.islands.items()):
        for number, island in enumerate(islands, 1):
            met = sorted(island.borders, key=lambda other: -island.borders[other])
            cells = (
                *(names[value], number, slide.mm2(island.area), round(island.x), round(island.y)),
                island.distance * slide.um_per_px,
                "; ".join(names[other] for other in met if other != UNKNOWN) or None,
                *(island.borders.get(other, 0.0) for other in (*names, UNKNOWN)),
            )
            rows.append(_rounded(dict(zip(island_columns(subject.classes), cells, strict=True))))
    return rows


def island_columns(classes: Sequence[TissueClass]) -> list[str]:
    return [
        *("class", "island", "area_mm2", "x", "y", "distance_to_main_um", "borders"),
        *(f"border_{c.name}" for c in classes),
        "open_border",
    ]


def _points(found: SlideMeasures, kinds: Sequence[str], c: TissueClass, area: float) -> Cells:
    by_kind = {kind: int(counts[c.value]) for kind, counts in (found.points or {}).items()}
    # With a space, no kind's count can have the name of a density's column.
    counts = {f"_{k}".replace("per_mm2", "per mm2"): by_kind.get(k) for k in kinds if k}
    cells: Cells = {}
    for kind, count in ({"": sum(by_kind.values())} | counts).items():
        density = None if count is None else _ratio(count, area)
        cells |= {f"points{kind}": count, f"points{kind}_per_mm2": density}
    return _only_if(found.points is not None, **cells)


def _rule(dab: Dab, um_per_px: float) -> Cells:
    hematoxylin, brown = (" ".join(f"{v:.5f}" for v in vector) for vector in dab.vectors)
    return {
        "dab_threshold": dab.threshold,
        "dab_um_per_px": um_per_px,
        "hematoxylin_vector": hematoxylin,
        "dab_vector": brown,
        "white": " ".join(f"{level:g}" for level in dab.white),
    }


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _only_if(applies: bool, /, **cells: str | float | None) -> Cells:
    return cells if applies else dict.fromkeys(cells)


def _rounded(cells: Cells) -> Cells:
    return {k: float(f"{v:.7g}") if isinstance(v, float) else v for k, v in cells.items()}
