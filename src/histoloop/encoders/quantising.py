"""Turning an exported encoder's weights into int8."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnxruntime import quantization

from histoloop.geometry import Bytes, Floats

# With all 8 bits of the weights, x86 processors without VNNI saturate their sums.
_SEVEN_BITS = {
    "per_channel": True,
    "weight_type": quantization.QuantType.QInt8,
    "reduce_range": True,
}
_LARGEST_STEP = 64
_PICTURES, _GRAINS = 12, (1, 2, 4, 8, 24)
_STAINS = np.array([[0.65, 0.8, 0.28], [0.1, 0.85, 0.35], [0.27, 0.57, 0.78]])  # H, E and DAB.


def quantise_products(model: onnx.ModelProto, target: Path) -> None:
    """Matrix products, whose inputs are scaled anew for each tile."""
    quantization.quantize_dynamic(
        model,
        target,
        op_types_to_quantize=["MatMul"],
        extra_options={"MatMulConstBOnly": True},
        **_SEVEN_BITS,
    )


def quantise_convolutions(model: onnx.ModelProto, side: int, target: Path) -> None:
    """These are fast only with fixed scales, which generated pictures set as well as real ones."""
    kernels = {node.input[1] for node in model.graph.node if node.op_type == "Conv"}
    for tensor in model.graph.initializer:
        if tensor.name in kernels:
            rounded = rounded_keeping_sums(onnx.numpy_helper.to_array(tensor))
            tensor.CopyFrom(onnx.numpy_helper.from_array(rounded, tensor.name))
    quantization.quantize_static(
        model,
        target,
        _Pictures(side),
        quant_format=quantization.QuantFormat.QOperator,
        op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
        activation_type=quantization.QuantType.QUInt8,
        **_SEVEN_BITS,
    )


def rounded_keeping_sums(weights: Floats) -> Floats:
    """Weights (out, in, rows, columns) in whole steps, each kernel's sum within half a step.

    Neighbouring pixels are alike, so errors that cancel within a kernel do far less harm.
    """
    step = np.abs(weights).max(axis=(1, 2, 3), keepdims=True).clip(1e-12) / _LARGEST_STEP
    steps = (weights / step).reshape(*weights.shape[:2], -1)
    floors = np.floor(steps)
    raised = np.rint((steps - floors).sum(axis=2, keepdims=True))
    whole = floors + ((floors - steps).argsort(axis=2).argsort(axis=2) < raised)
    rounded: Floats = (whole.reshape(weights.shape) * step).astype(np.float32)
    return rounded


class _Pictures(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, side: int) -> None:
        self._pictures = _stained_noise(side)

    def get_next(self) -> dict[str, Bytes] | None:
        return next(({"tiles": picture[None]} for picture in self._pictures), None)


def _stained_noise(side: int) -> Iterator[Bytes]:
    rng = np.random.default_rng(0)

    def noise() -> Floats:
        white = rng.standard_normal((side, side), np.float32)
        smooth = np.asarray(cv2.GaussianBlur(white, (0, 0), float(rng.choice(_GRAINS))), np.float32)
        smooth /= smooth.std()
        return smooth

    for _ in range(_PICTURES):
        amounts = [np.clip(noise() + noise() + rng.normal(), 0, 2) * rng.random() for _ in _STAINS]
        yield (245 * np.exp(-np.dstack(amounts) @ _STAINS)).astype(np.uint8)
