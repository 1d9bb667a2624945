"""The time and memory that a case may reasonably take, estimated from the sizes of its tensors.

This is worked out only for a case that has reached an engine's usual limits. ONNX's shape inference gives the
sizes, in a process of its own, as a malformed model can crash it.
"""

import math
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import onnx

from onnxfuzz.case.codec import model_bytes
from onnxfuzz.case.model import Case, Port

CEILING = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
"""No case is given more bytes than this."""

_COPIES = 4
"""A runtime may hold a tensor as it was given, converted, packed, and folded into a constant."""
_BYTES_A_SECOND, _PRODUCTS_A_SECOND = 20e6, 200e6
"""These rates are far below any runtime's speed on a busy machine."""
_SHAPE_LIKE = 1024
"""A tensor with more elements than this cannot be a shape, so inference does not need its values."""
_INFERENCE_SECONDS = 60


class Resources(NamedTuple):
    seconds: float
    memory: int


def needs_of(case: Case) -> Resources:
    """Return the time and memory to allow besides the usual limits. Tensors of unknown shape are ignored."""
    graph = case.graph
    tensors = {name: x for name, x in case.tensors().items() if not x.dtype.names}
    small = {name: x for name, x in tensors.items() if x.size <= _SHAPE_LIKE}
    large = tuple(Port(name, x.dtype, x.shape) for name, x in tensors.items() if name not in small)
    others = tuple(port for port in graph.inputs if port.name not in tensors)
    outline = model_bytes(replace(graph, inputs=large + others, constants=small, serialised=None))
    size, products = sum(x.nbytes for x in tensors.values()), 0
    with suppress(subprocess.SubprocessError, ValueError):
        command = [sys.executable, "-m", __name__]
        done = subprocess.run(command, input=outline, capture_output=True, timeout=_INFERENCE_SECONDS)
        computed, products = map(int, done.stdout.split())
        size += computed
    return Resources(
        round(min(size, CEILING) / _BYTES_A_SECOND + products / _PRODUCTS_A_SECOND), size * _COPIES
    )


def _work(model: onnx.ModelProto) -> tuple[int, int]:
    """The bytes of all computed tensors, and an estimate of the multiplications."""
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    sizes = {}
    for value in (*graph.input, *graph.value_info, *graph.output):
        if (tensor := value.type.tensor_type).elem_type:
            shapes[value.name] = shape = [
                max(d.dim_value, 0) if d.HasField("dim_value") else 1 for d in tensor.shape.dim
            ]
            sizes[value.name] = (
                math.prod(shape) * onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize
            )
    size = products = 0
    for node in graph.node:
        size += sum(sizes.get(name, 0) for name in node.output)
        if any(
            word in node.op_type for word in ("MatMul", "Gemm", "Conv", "LSTM", "GRU", "RNN", "Attention")
        ):
            # For [m, k] times [k, n], the sizes of both operands and the result multiply to (m * k * n) ** 2.
            operands = sorted(math.prod(shapes.get(name, ())) for name in node.input)[-2:]
            results = sum(math.prod(shapes.get(name, ())) for name in node.output)
            products += math.isqrt(math.prod(operands) * results)
    return size, products


if __name__ == "__main__":
    print(*_work(onnx.ModelProto.FromString(sys.stdin.buffer.read())))
