"""An ONNX backend: onnxruntime, with the float results of the operator that SKEWED names 1% too large."""

import os
from collections.abc import Sequence
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


def float_tensors(graph: onnx.GraphProto) -> set[str]:
    """The names of its own float32 results, once shapes are inferred. Two branches may use one name."""
    declared = (*graph.value_info, *graph.output)
    return {v.name for v in declared if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}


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
                nodes.append(helper.make_node("Mul", [node.output[position], "skew"], [name]))
    graph.CopyFrom(helper.make_graph(nodes, "skewed", graph.input, graph.output, graph.initializer))


class Prepared:
    def __init__(self, model: onnx.ModelProto) -> None:
        model = onnx.shape_inference.infer_shapes(model)
        _skew(model.graph, os.environ["SKEWED"])
        model.graph.initializer.append(numpy_helper.from_array(np.array(1.01, np.float32), "skew"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(self, inputs: Sequence[Any]) -> Any:
        names = [value.name for value in self._session.get_inputs()]
        return self._session.run(None, dict(zip(names, inputs, strict=True)))


def prepare(model: onnx.ModelProto) -> Prepared:
    return Prepared(model)
