"""The `embed` step: every slide's features, ready for the rounds to come."""

from contextlib import suppress

from histoloop.errors import OutputError, SlideError, finish_batch
from histoloop.maps.outputs import OutputFolder
from histoloop.project.pool import candidates
from histoloop.project.workspace import Workspace


def embed(
    workspace: Workspace, device: str | None, pictures: OutputFolder | None, anew: bool
) -> list[str]:
    entries, labels = workspace.catalog.current(), workspace.log.snapshot()
    space, _ = workspace.cohort.space(device, anew)
    slides, failures = workspace.cohort.embed(entries, space, labels, device, retry_unread=True)
    finished = [entry for entry in entries if entry.id in slides]
    for entry in finished:
        slide = slides[entry.id]
        if entry.split == "train":  # Summarised now, so that the first round is as quick as any.
            candidates(slide, workspace.settings.region_um)
        with suppress(SlideError):  # Its features are done, even if its drive is now away.
            slide.make_preview()
        if pictures:
            from histoloop.maps.overlay import GLASS_ENDING, write_glass_picture

            try:
                pictures.write(entry.name + GLASS_ENDING, write_glass_picture, slide)
            except (SlideError, OutputError) as error:
                failures.append(str(error))
    return finish_batch([entry.name for entry in finished], failures)
