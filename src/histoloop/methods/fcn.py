"""Lai et al.'s supervised baseline: a fully convolutional network."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from histoloop.methods import Fit, Training
from histoloop.methods.networks.architectures import Fcn
from histoloop.methods.networks.dense import DensePredictor, fit_dense
from histoloop.methods.settings import FcnSettings
from histoloop.slides.tissue import TissueSlide

USES_FEATURES = False


def fit(training: Training[TissueSlide]) -> Fit:
    own, classes = FcnSettings(**training.settings), len(training.class_ids)
    return fit_dense("fcn", training, own, lambda: Fcn(classes, own.imagenet))


def load(
    arrays: dict[str, NDArray[Any]], settings: Mapping[str, Any], region_um: float
) -> DensePredictor:
    own, classes = FcnSettings(**settings), len(arrays["known"])
    return DensePredictor(Fcn(classes, False), classes, own.um_per_px).restored(arrays)
