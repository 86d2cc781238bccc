"""Exporting an encoder to int8 ONNX. It runs as a process, which gives PyTorch's memory back."""

import sys
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from histoloop.encoders.network import Network
from histoloop.errors import HistoloopError


def export(folder: Path, cells: int, target: Path) -> None:
    network = Network(folder, cells)
    example = torch.zeros(1, network.side, network.side, 3, dtype=torch.uint8)
    program = torch.onnx.export(network, (example,), input_names=["tiles"], dynamo=True)
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The quantiser infers shapes again, and rejects some that the exporter recorded.
    del model.graph.value_info[:]
    quantize_dynamic(
        model,
        target,
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        weight_type=QuantType.QInt8,
        # With all 8 bits of the weights, x86 processors without VNNI saturate their sums.
        reduce_range=True,
        extra_options={"MatMulConstBOnly": True},
    )


if __name__ == "__main__":
    try:
        export(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
    except Exception as error:
        cause = str(error) if isinstance(error, HistoloopError) else repr(error)[:300]
        sys.exit(" ".join(cause.split()))
