"""Training a model on the project's labels."""

import logging
from collections.abc import Mapping, Sequence

from histoloop.errors import BatchError, HistoloopError, NoLabelsError, some
from histoloop.labels.shapes import area_of
from histoloop.methods import Example, Training, method_named
from histoloop.methods.card import Card
from histoloop.progress import progress
from histoloop.project.cohort import training_slides
from histoloop.project.entry import Entry
from histoloop.project.label_log import Labels
from histoloop.project.model import Model, model_id
from histoloop.project.rounds import close_round
from histoloop.project.workspace import Workspace
from histoloop.slides.tissue import TissueSlide

log = logging.getLogger(__name__)


def train(
    workspace: Workspace,
    method: str | None,
    seed: int,
    minutes: float | None = None,
    device: str | None = None,
    live: bool = False,
) -> Model:
    """Learn from every label on the training slides, and close the round."""
    if minutes is not None and not minutes > 0:
        raise HistoloopError(f"{minutes} minutes is no time to train in.\nGive more than 0.")
    method = (method or workspace.settings.method).strip().lower()
    with workspace.lock("round", "training or suggesting"):
        labels, entries = workspace.log.snapshot(), training_slides(workspace.catalog)
        if rescanned := [entry.name for entry in entries if labels.held_out(entry)]:
            log.warning("Labels made on earlier scans of %s are held out.", some(rescanned))
        model = fit_model(workspace, method, labels, entries, seed, minutes, device)
        return close_round(workspace, model, live)


def with_labels(entries: Sequence[Entry], labels: Labels) -> list[Entry]:
    edited = filter(labels.edits_on, entries)
    return [entry for entry in edited if any(meaning > 0 for meaning in labels.on(entry))]


def fit_model(
    workspace: Workspace,
    method_name: str,
    labels: Labels,
    entries: Sequence[Entry],
    seed: int = 0,
    minutes: float | None = None,
    device: str | None = None,
    validate: bool = True,
) -> Model:
    from importlib.metadata import version

    from threadpoolctl import threadpool_limits

    settings, cohort, method = workspace.settings, workspace.cohort, method_named(method_name)
    classes, labelled = labels.classes, with_labels(entries, labels)
    if not labelled:
        raise NoLabelsError(
            "There are no labels on the training slides yet.\n"
            "Label the regions that `histoloop suggest` gives, then `histoloop import` them."
        )
    fitted_on, space = {entry.id for entry in labelled}, None
    slides: Mapping[int, TissueSlide]
    if method.USES_FEATURES:
        space, sampled = cohort.space(device)
        fitted_on.update(sampled)
        slides, failures = cohort.embed(labelled, space, labels, device)
        if failures:  # A model that quietly lacks some of its labels would be a wrong result.
            raise BatchError(failures)
    else:
        slides = {entry.id: cohort.tissue(entry, labels) for entry in labelled}

    def all_slides() -> list[TissueSlide]:
        fitted_on.update(entry.id for entry in entries)
        with progress("Finding the tissue", len(entries)) as advance:
            found = []
            for entry in entries:
                found.append(cohort.tissue(entry, labels))
                advance(1)
        return found

    examples = [Example(slides[entry.id], labels.on(entry)) for entry in labelled]
    glass_class, own = cohort.glass_class(labels), settings.of_method(method_name)
    training = Training(
        *(examples, [c.id for c in classes], glass_class, seed, own, settings.region_um),
        *(device or settings.device, minutes, validate, cohort.cache, all_slides),
    )
    # Products of features are small. Threads gain nothing, and wait long for a core that is busy.
    with threadpool_limits(1 if method.USES_FEATURES else None, "blas"):
        fit = method.fit(training)
    card = Card(
        id=model_id(space, own, fit.predictor.arrays()),
        histoloop=version("histoloop"),
        method=method_name,
        classes=classes,
        glass_class=glass_class,
        skip_glass=settings.skip_glass,
        um_per_px=settings.scale_of(method_name),
        features=space.to_saved()[0] if space else None,
        settings=own,
        region_um=settings.region_um,
        seed=seed,
        round=workspace.rounds_done() + 1,
        log_position=labels.position,
        fitted_on=sorted(fitted_on),
        labelled_mm2={
            c.name: sum(e.slide.slide.mm2(area_of(e.labels.get(c.id, []))) for e in examples)
            for c in classes
        },
        validation_iou={c.name: fit.validation[c.id] for c in classes if c.id in fit.validation},
        stages=fit.stages,
    )
    return Model(card, space, fit.predictor)
