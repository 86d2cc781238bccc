"""The `embed` step: every slide's features, ready for the rounds to come."""

from contextlib import suppress
from functools import partial

from histoloop.encoders.space import FeatureSpace
from histoloop.errors import BatchError, OutputError, SlideError, count, finish_batch
from histoloop.maps.outputs import OutputFolder
from histoloop.progress import Advance
from histoloop.project.batches import run_batch, workers_at
from histoloop.project.cohort import embedding_order, embedding_weight
from histoloop.project.pool import candidates
from histoloop.project.sight import Sight
from histoloop.project.tasks import Needs, Task
from histoloop.project.workspace import Workspace


def embed(
    workspace: Workspace,
    device: str | None,
    pictures: OutputFolder | None,
    anew: bool,
    cluster: str | None = None,
) -> list[str]:
    cohort, settings = workspace.cohort, workspace.settings
    device = device or settings.device
    with workers_at(cluster) as workers:
        entries, labels = workspace.catalog.current(), workspace.log.snapshot()
        # The features are chosen on this computer, which may lack the workers' GPU.
        space, _ = cohort.space("auto" if cluster and device != "cpu" else device, anew)
        tasks = []
        for entry in embedding_order(entries):
            region_um = settings.region_um if entry.split == "train" else None
            work = partial(_embed_slide, cohort.sight(entry, labels), space, device, region_um)
            is_done = cohort.is_finished(entry, space, labels, retry_unread=True)
            tasks.append(Task(entry.slide, work, 0 if is_done else embedding_weight(entry, space)))
        description = f"Embedding {count(sum(task.weight > 0 for task in tasks), 'slide')}"
        names, failures = run_batch(
            workers, description, tasks, Needs(pictures, cohort.cache, space)
        )
    finished = set(names)
    return finish_batch([entry.name for entry in entries if entry.name in finished], failures)


def _embed_slide(
    sight: Sight,
    space: FeatureSpace,
    device: str,
    region_um: float | None,
    pictures: OutputFolder | None,
    advance: Advance,
) -> str:
    slide, name = sight.with_features(space), sight.slide.name
    slide.embed(device, True, advance)
    if region_um:  # Summarised now, so that the first round is as quick as any.
        candidates(slide, region_um)
    with suppress(SlideError):  # Its features are done, even if its drive is now away.
        slide.make_preview()
    if pictures:
        from histoloop.maps.overlay import GLASS_ENDING, write_glass_picture

        try:
            pictures.write(name + GLASS_ENDING, write_glass_picture, slide)
        except (SlideError, OutputError) as error:
            raise BatchError([str(error)], name) from None
    return name
