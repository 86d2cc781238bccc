"""One slide's part of the `measure` step."""

from typing import NamedTuple

from histoloop.errors import BatchError, OutputError, SlideError
from histoloop.maps.outputs import OutputFolder
from histoloop.measurements.dab import SCALE_TOLERANCE, Dab
from histoloop.measurements.points import Points
from histoloop.measurements.rows import Cells, class_rows, island_rows
from histoloop.measurements.slide import measure_slide
from histoloop.progress import Advance, part_of
from histoloop.project.subjects import SubjectPlan

_MAPPING_SHARE = 0.3


class Request(NamedTuple):
    dab: Dab | None
    preview: bool
    island_values: list[int]
    point_kinds: list[str] | None


class SlideRows(NamedTuple):
    slide: str
    rows: list[Cells]
    islands: list[Cells]
    doubts: list[str]
    pictures: list[str]  # Their names.


def slide_rows(
    plan: SubjectPlan,
    request: Request,
    points: Points | None,
    pictures: OutputFolder | None,
    advance: Advance,
) -> SlideRows:
    subject, unfamiliar = plan.make(part_of(advance, _MAPPING_SHARE))
    dab, load, signs = request.dab, None, {"unfamiliar": unfamiliar}
    result = SlideRows(plan.slide.name, [], [], [], [])
    if not request.preview:
        rest = part_of(advance, 1 - _MAPPING_SHARE)
        found = measure_slide(subject, dab, points, request.island_values, rest)
        result.rows.extend(class_rows(subject, found, dab, request.point_kinds))
        result.islands.extend(island_rows(subject, found))
        load, signs["unread"] = found.load, bool(result.rows[0]["slide_unread_mm2"])
    if dab:
        signs["eosin"] = bool(load and load.is_eosin)
        signs["grey"] = bool(load and load.is_grey)
        signs["coarse"] = plan.slide.um_per_px * (1 - SCALE_TOLERANCE) > dab.um_per_px
    result.doubts.extend(filter(signs.get, signs))
    if dab and pictures:
        from histoloop.measurements.dab_picture import DAB_ENDING, write_dab_picture

        result.pictures.append(name := plan.slide.name + DAB_ENDING)
        try:
            pictures.write(name, write_dab_picture, subject, dab, load)
        except (SlideError, OutputError) as error:
            raise BatchError([str(error)], result) from None
    return result
