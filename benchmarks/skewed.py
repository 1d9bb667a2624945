"""An ONNX backend: onnxruntime, with the float results of the operator that SKEWED names too large.

Results in float32 gain 1%, and those in float16 gain 2%.
"""

import os
from collections.abc import Sequence
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

_FACTORS: dict[int, Any] = {
    onnx.TensorProto.FLOAT: np.float32(1.01),
    onnx.TensorProto.FLOAT16: np.float16(1.02),
}


def typed(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the model with its results' types declared.

    ONNX cannot infer past an operator that it does not know, so onnxruntime is asked for the types of the
    rest.
    """
    model = onnx.shape_inference.infer_shapes(model)
    graph, outputs = model.graph, len(model.graph.output)
    known = {v.name for v in (*graph.value_info, *graph.output) if v.type.WhichOneof("value")}
    unknown = [name for node in graph.node for name in node.output if name and name not in known]
    if unknown:
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in unknown)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        found = onnxruntime.InferenceSession(model.SerializeToString(), options).get_outputs()[outputs:]
        del graph.output[outputs:]
        codes = {f"tensor({onnx.TensorProto.DataType.Name(code).lower()})": code for code in _FACTORS}
        graph.value_info.extend(
            helper.make_tensor_value_info(v.name, codes[v.type], None) for v in found if v.type in codes
        )
    return model


def float_tensors(graph: onnx.GraphProto) -> dict[str, int]:
    """Return the types of one graph's float results, by name.

    Each branch is separate, as names may repeat.
    """
    declared = ((v.name, v.type.tensor_type.elem_type) for v in (*graph.value_info, *graph.output))
    return {name: code for name, code in declared if code in _FACTORS}


def _skew(graph: onnx.GraphProto, op: str) -> None:
    floats = float_tensors(graph)
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                _skew(attribute.g, op)
        nodes.append(node)
        for position, name in enumerate(node.output):
            if node.op_type == op and name in floats:
                node.output[position] = f"{name}/right"
                nodes.append(helper.make_node("Mul", [node.output[position], f"skew{floats[name]}"], [name]))
    graph.CopyFrom(helper.make_graph(nodes, "skewed", graph.input, graph.output, graph.initializer))


def with_error(model: onnx.ModelProto, op: str) -> onnx.ModelProto:
    """The graph that this backend runs in place of `model`."""
    model = typed(model)
    _skew(model.graph, op)
    for code, factor in _FACTORS.items():
        model.graph.initializer.append(numpy_helper.from_array(np.array(factor), f"skew{code}"))
    return model


class Prepared:
    def __init__(self, model: onnx.ModelProto) -> None:
        model = with_error(model, os.environ["SKEWED"])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(self, inputs: Sequence[Any]) -> Any:
        names = [value.name for value in self._session.get_inputs()]
        return self._session.run(None, dict(zip(names, inputs, strict=True)))


def prepare(model: onnx.ModelProto) -> Prepared:
    return Prepared(model)
