"""Closing a round: training a model on the labels, and keeping it."""

import logging

from histoloop.errors import BatchError, HistoloopError, NoLabelsError, some
from histoloop.files import replacing
from histoloop.labels.shapes import area_of
from histoloop.methods import Example, Training, method_named
from histoloop.project.cohort import training_slides
from histoloop.project.database import insert
from histoloop.project.model import Model, model_id
from histoloop.project.model_card import Card
from histoloop.project.workspace import Workspace

log = logging.getLogger(__name__)


def train(workspace: Workspace, method_name: str | None, seed: int) -> Model:
    from importlib.metadata import version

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
        space, sampled = cohort.space()
        slides, failures = cohort.embed(labelled, space, labels)
        if failures:  # A model that quietly lacks some of its labels would be a wrong result.
            raise BatchError(failures)
        examples = [Example(slides[entry.id], labels.on(entry)) for entry in labelled]
        glass_class = cohort.glass_class(labels)
        fit = method.fit(Training(examples, [c.id for c in classes], glass_class, seed))

        card = Card(
            id=model_id(space, fit.predictor.arrays()),
            histoloop=version("histoloop"),
            method=method_name,
            classes=classes,
            glass_class=glass_class,
            skip_glass=settings.skip_glass,
            features=space.to_saved()[0],
            region_um=settings.region_um,
            seed=seed,
            round=workspace.rounds_done() + 1,
            log_position=labels.position,
            fitted_on=sorted({*sampled, *slides}),
            labelled_mm2={
                c.name: sum(e.slide.slide.mm2(area_of(e.labels.get(c.id, []))) for e in examples)
                for c in classes
            },
            validation_iou={
                c.name: fit.validation[c.id] for c in classes if c.id in fit.validation
            },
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
