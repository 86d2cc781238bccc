"""Opening the slides of a list, going on past those that fail."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from histoloop.errors import SlideError
from histoloop.parallel import core_count, map_ahead
from histoloop.progress import progress
from histoloop.project.slide_list import Listing, distinct, same_name_key
from histoloop.slides.discovery import report_passed_over
from histoloop.slides.fingerprint import stamp
from histoloop.slides.slide import Scan, Slide, pixel_size, scenes_of

log = logging.getLogger(__name__)


class Opened(NamedTuple):
    listing: Listing
    slide: Slide
    stamp: str


def open_slides(
    listings: Sequence[Listing],
    slide_um_per_px: float | None,
    known_um_per_px: Mapping[str, float] | None = None,
) -> tuple[list[Opened], list[str]]:
    """The slides that open, a scene each, and a message for each that does not.

    `known_um_per_px` has the last resort: what the project has recorded, by `same_name_key`.
    """

    def attempt(listing: Listing) -> list[Opened | str]:
        if listing.line and not os.path.lexists(listing.path):
            return [
                f"{listing.line}: {listing.path} does not exist.\nCorrect the path, or reconnect "
                "its drive. If the line is no slide, such as a total, delete it."
            ]
        try:
            scenes = scenes_of(listing.path, listing.scene)
        except SlideError as error:
            return [str(error)]
        if not listing.scene:
            report_passed_over(listing.path)
        return [open_scene(replace(listing, scene=scene or None)) for scene in scenes]

    def open_scene(listing: Listing) -> Opened | str:
        try:
            when, scan = stamp(listing.path), Scan.of(listing.path, listing.scene or 0)
            known = (known_um_per_px or {}).get(same_name_key(listing.name))
            size = pixel_size(
                listing.path, listing.um_per_px, scan.um_per_px, slide_um_per_px, known
            )
        except SlideError as error:
            return f"{listing.name}: {error}" if listing.scene or listing.called else str(error)
        if scan.um_per_px and abs(size / scan.um_per_px - 1) > 0.005:
            log.warning(
                "%s records %.4g µm/px, but the list's %.4g is used.",
                *(listing.path.name, scan.um_per_px, size),
            )
        return Opened(listing, Slide(listing.name, listing.path, scan, size), when)

    results = []
    with progress("Opening slides", len(listings)) as advance:
        for scenes in map_ahead(attempt, listings, min(core_count(), 4)):
            results += scenes
            advance(1)
    opened = {result.listing: result for result in results if isinstance(result, Opened)}
    failures = [result for result in results if isinstance(result, str)]
    # Only now are the scenes' names known.
    return [opened[listing] for listing in distinct(opened)], failures
