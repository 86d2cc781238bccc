"""Exporting an encoder to int8 ONNX. It runs as a process, which gives PyTorch's memory back."""

import sys
from pathlib import Path

import onnx
import torch

from histoloop.encoders.network import Network
from histoloop.encoders.quantising import quantise_convolutions, quantise_products
from histoloop.errors import HistoloopError

# Convolutions in int8 ruin some networks. What they cost these has been measured.
_TOLERATE_INT8_CONVOLUTIONS = ("resnet18",)


def traced(network: Network) -> onnx.ModelProto:
    example = torch.zeros(1, network.side, network.side, 3, dtype=torch.uint8)
    program = torch.onnx.export(network, (example,), input_names=["tiles"], dynamo=True)
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The quantiser infers shapes again, and rejects some that the exporter recorded.
    del model.graph.value_info[:]
    model.graph.name = "transformer" if network.is_transformer else "convolutions"
    return model


def export(folder: Path, cells: int, shallow: bool, target: Path) -> None:
    network = Network(folder, cells, shallow)
    model = traced(network)
    if network.architecture in _TOLERATE_INT8_CONVOLUTIONS:
        quantise_convolutions(model, network.side, target)
    else:
        quantise_products(model, target)


if __name__ == "__main__":
    try:
        export(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "True", Path(sys.argv[4]))
    except Exception as error:
        cause = str(error) if isinstance(error, HistoloopError) else repr(error)[:300]
        sys.exit(" ".join(cause.split()))
