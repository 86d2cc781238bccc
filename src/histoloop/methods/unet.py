"""Folmsbee et al.'s method: a small U-Net, trained on labelled regions."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from histoloop.methods import Fit, Training
from histoloop.methods.networks.architectures import UNet
from histoloop.methods.networks.dense import DensePredictor, fit_dense
from histoloop.methods.settings import UNetSettings
from histoloop.slides.tissue import TissueSlide

USES_FEATURES = False


def fit(training: Training[TissueSlide]) -> Fit:
    own, classes = UNetSettings(**training.settings), len(training.class_ids)
    return fit_dense("unet", training, own, lambda: UNet(classes, own.width, own.dropout))


def load(
    arrays: dict[str, NDArray[Any]], settings: Mapping[str, Any], region_um: float
) -> DensePredictor:
    own, classes = UNetSettings(**settings), len(arrays["known"])
    return DensePredictor(UNet(classes, own.width, 0), classes, own.um_per_px).restored(arrays)
