"""Closing a round: training a model on the labels, and keeping it."""

import logging
from collections.abc import Mapping

from histoloop.errors import BatchError, HistoloopError, NoLabelsError, some
from histoloop.files import replacing
from histoloop.labels.shapes import area_of
from histoloop.methods import Example, Training, method_named
from histoloop.methods.card import Card
from histoloop.progress import progress
from histoloop.project.cohort import training_slides
from histoloop.project.database import insert
from histoloop.project.model import Model, model_id
from histoloop.project.workspace import Workspace
from histoloop.slides.tissue import TissueSlide

log = logging.getLogger(__name__)


def train(
    workspace: Workspace,
    method_name: str | None,
    seed: int,
    minutes: float | None = None,
    device: str | None = None,
) -> Model:
    from importlib.metadata import version

    if minutes is not None and not minutes > 0:
        raise HistoloopError(f"{minutes} minutes is no time to train in.\nGive more than 0.")
    settings, cohort = workspace.settings, workspace.cohort
    method_name = (method_name or settings.method).strip().lower()
    method = method_named(method_name)
    with workspace.lock("round", "training or suggesting"):
        labels, entries = workspace.log.snapshot(), training_slides(workspace.catalog)
        if rescanned := [entry.name for entry in entries if labels.held_out(entry)]:
            log.warning("Labels made on earlier scans of %s are held out.", some(rescanned))
        classes = labels.classes
        labelled = [e for e in entries if any(c.id in labels.on(e) for c in classes)]
        if not labelled:
            raise NoLabelsError(
                "There are no labels on the training slides yet.\n"
                "Label the regions that `histoloop suggest` gives, then `histoloop import` them."
            )
        fitted_on, space = {entry.id for entry in labelled}, None
        slides: Mapping[int, TissueSlide]
        if method.USES_FEATURES:
            space, sampled = cohort.space()
            fitted_on.update(sampled)
            slides, failures = cohort.embed(labelled, space, labels)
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
        fit = method.fit(
            Training(
                *(examples, [c.id for c in classes], glass_class, seed, own, settings.region_um),
                *(device or settings.device, minutes, cohort.cache, all_slides),
            )
        )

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
            validation_iou={
                c.name: fit.validation[c.id] for c in classes if c.id in fit.validation
            },
            stages=fit.stages,
        )
        model = Model(card, space, fit.predictor)
        # The file first: without its row it is merely written again by the next training.
        with replacing(workspace.model_file(card.round)) as partial:
            partial.write_bytes(model.to_bytes())
        with workspace.database.transaction() as connection:
            row = {"number": card.round, "model": card.id, "log_position": card.log_position}
            insert(connection, "rounds", row)
    return model


def saved_model(workspace: Workspace, round: int | None = None) -> Model:
    """The model of this round, or of the last."""
    done = workspace.rounds_done()
    if not done:
        raise HistoloopError("The project has no model yet.\nRun `histoloop train` first.")
    if round is not None and not 1 <= round <= done:
        raise HistoloopError(f"There is no round {round}.\nChoose one from 1 to {done}.")
    return Model.load(workspace.model_file(round or done))
