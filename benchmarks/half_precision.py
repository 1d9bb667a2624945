"""The float16 model that a naive converter gives: every float32 is rounded, and nothing is clipped."""

from pathlib import Path

import numpy as np
import onnx
from measuring import onnxfuzz
from onnx import TensorProto, numpy_helper
from public_models import MODELS, Feeds


def naive_float16(model: onnx.ModelProto) -> None:
    """Convert a model that has no nested graphs, in place."""
    graph = model.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_type == TensorProto.FLOAT:
            with np.errstate(over="ignore"):
                halved = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(halved, tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.FLOAT16
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = TensorProto.FLOAT16


def overflowing_minilm(folder: Path) -> tuple[Path, Feeds]:
    """MiniLM, whose attention mask's -3.4e38 overflows to -inf and is then multiplied by zero."""
    original, feeds = MODELS["minilm"](folder)
    naive_float16(model := onnx.load(original))
    onnx.save(model, path := folder / "minilm-float16.onnx")
    return path, feeds


def check_overflow(folder: Path) -> None:
    """`check` must not pass that model, and must name the Mul that scales the attention mask."""
    path, feeds = overflowing_minilm(folder)
    np.savez(inputs := folder / "overflow-inputs.npz", allow_pickle=False, **feeds)
    (row,), seconds, cpu_seconds, mebibytes, status = onnxfuzz("check", path, inputs)
    cost = f"{seconds:.0f} s ({cpu_seconds:.0f} of CPU), {mebibytes} MiB"
    print(f"minilm-overflow: {row['verdict']}, exit code {status}, judged {row['judged']:.3f}, {cost}")
    print(f"  {row['detail']}")
    if status == 0 or (row["not_finite"] or {}).get("name") != "/Mul":
        raise SystemExit("check passed the overflowing model, or did not name its first bad node")
