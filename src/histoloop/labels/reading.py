"""From a label file to the shapes that the log keeps."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import shapely

from histoloop.errors import LabelFileError, OutputError, count
from histoloop.labels.classes import ERASED, EXCLUDED
from histoloop.labels.formats.contents import Drawing
from histoloop.labels.formats.mask import Mask
from histoloop.labels.holes import less_holes
from histoloop.labels.matching import FRAME, Matcher
from histoloop.labels.patches import array_of
from histoloop.labels.shapes import Shape, area_of, covering, rectangle, replaced, unpacked
from histoloop.labels.tracing import trace
from histoloop.slides.slide import Slide

log = logging.getLogger(__name__)

# Less of a shape than this over an excluded one is only a hand that strayed.
_STRAY_SHARE = 0.05


def shapes_in(content: Drawing | Mask, file: Path, slide: Slide, matcher: Matcher) -> list[Shape]:
    """Valid polygons on the slide, in the order in which to paint them."""
    if isinstance(content, Drawing):
        return shapes_of_drawing(content, file, slide, matcher)
    try:
        traced = trace(content, content.grid, with_unknown=content.reads_255(matcher))
    except OutputError as error:
        raise LabelFileError(f"{file.name} cannot be imported. {error}") from None
    meanings = content.meanings(sorted(traced), matcher)
    partly = area_of(traced.get(0, [])) < 0.999 * shapely.box(*content.grid.corners).area
    if list(traced) == [0] and partly and not (content.is_painted or content.legend):
        log.warning(
            '%s holds only 0 and 255, and 255 means "not labelled". If it is a class here, import '
            'the file again with --map "255=CLASS".',
            file.name,
        )
    shapes = [
        Shape(meaning, polygon)
        for value, polygons in traced.items()
        if (meaning := meanings[value]) is not None
        for polygon in polygons
    ]
    # A crop may reach past the slide. Half a pixel more is rounding.
    inside = rectangle(slide.box).buffer(0.5).covers(shapely.box(*content.grid.corners))
    return shapes if inside else _checked_on_slide(shapes, file, slide)


def shapes_of_drawing(drawing: Drawing, file: Path, slide: Slide, matcher: Matcher) -> list[Shape]:
    """Largest first, so that a small shape wins wherever it was in the file."""
    meanings = matcher.match_names((names for names, _ in drawing.areas), file)
    kept, holes, skipped = [], [], Counter(drawing.skipped)
    for names, area in drawing.areas:
        if (meaning := meanings[names]) is None:
            skipped["region frames" if FRAME in names else "classes mapped to skip"] += 1
        elif meaning == ERASED:
            holes.append(area)
        else:
            kept.append(Shape(meaning, area))
    if holes:
        cut = less_holes([shape.geometry for shape in kept], holes)
        kept = [Shape(shape.meaning, rest) for shape, rest in zip(kept, cut, strict=True)]
        log.info("%s: cut %s out of its shapes.", file.name, count(len(holes), "hole"))
    shapes = _checked_on_slide(kept, file, slide)
    if skipped:
        log.info("%s: left out %s.", file.name, "; ".join(f"{k} ({n})" for k, n in skipped.items()))
    polygons = array_of(shape.geometry for shape in shapes)
    order = np.argsort(-shapely.area(polygons), kind="stable")
    shapes, covers = [shapes[index] for index in order.tolist()], covering(polygons[order])
    rivals = {
        j for i, over in covers.items() for j in over if shapes[i].meaning != shapes[j].meaning
    }
    if rivals:
        log.info(
            "%s: %s over a larger one of another class. The smaller wins.",
            *(file.name, count(len(rivals), "shape")),
        )
    _warn_if_not_excluded(shapes, covers, file, slide)
    return shapes


def _warn_if_not_excluded(
    shapes: Sequence[Shape], covers: Mapping[int, Sequence[int]], file: Path, slide: Slide
) -> None:
    """An excluded outline may be round a fold and all in it, or round all but some tissue."""
    spared = {}
    for below, over in covers.items():
        if shapes[below].meaning == EXCLUDED:
            outline = shapes[below].geometry
            shapely.prepare(outline)
            for above in (index for index in over if shapes[index].meaning > 0):
                own = shapes[above].geometry
                part = own if outline.covers(own) else own.intersection(outline)
                if part.area > _STRAY_SHARE * own.area:
                    spared[above, below] = part
    if spared:
        area = shapely.disjoint_subset_union_all(list(spared.values())).area
        x, y, *_ = max(spared.values(), key=lambda part: part.area).bounds
        log.warning(
            "%s: %.3g mm² in %s is inside a larger excluded shape, but is NOT excluded, since the "
            "smaller wins (the largest near x %.0f, y %.0f). To exclude it, import the excluded "
            "shapes afterwards from a file of their own, such as %s.round2.geojson.",
            *(file.name, slide.mm2(area), count(len({above for above, _ in spared}), "shape")),
            *(x, y, slide.name),
        )


def _checked_on_slide(shapes: Sequence[Shape], file: Path, slide: Slide) -> list[Shape]:
    inside, outside = on_slide(shapes, slide)
    if outside and not inside:
        raise LabelFileError(
            f"Every shape in {file.name} lies outside {slide.name} "
            f"({slide.box.width} × {slide.box.height} px).\n"
            "Check that it was drawn on this slide, in full-resolution pixels."
        )
    if outside:
        log.warning(
            "%s: %s wholly or mostly outside %s. Check that it was drawn on this slide.",
            *(file.name, count(outside, "shape"), slide.name),
        )
    return inside


def on_slide(shapes: Sequence[Shape], slide: Slide) -> tuple[list[Shape], int]:
    """The shapes repaired and cut to the slide, and how many lay mostly outside it."""
    (whole, meanings), frame = unpacked(shapes), rectangle(slide.box)
    crossing = np.flatnonzero(~shapely.covers(frame, whole))
    cut = shapely.intersection(whole[crossing], frame)
    pieces, sources = replaced(whole, crossing, cut)
    outside = int((shapely.area(cut) < shapely.area(whole[crossing]) / 2).sum())
    return list(map(Shape, meanings[sources].tolist(), pieces, strict=True)), outside
