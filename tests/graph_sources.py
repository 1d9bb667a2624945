"""Sources of graphs, and checks on them, for the tests of the generator."""

from contextlib import suppress

import numpy as np
import onnx

from onnxfuzz.case.codec import model_bytes
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.graph_builder import data_position
from onnxfuzz.generate.graphs import fresh_graph
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.errors import CannotJudge
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.ops.registry import OPS


def graph_source(seed, *, ops=None, support=None, max_nodes=12, **wanted):
    ops = ops or [name for name, op in OPS.items() if op.standard]
    return Source(seed, ops, support or Support(optimiser=True), max_nodes=max_nodes, **wanted)


def graphs(source, count):
    made = []
    for _ in range(count):
        with suppress(CannotJudge), np.errstate(all="ignore"):
            made.append(fresh_graph(source))
    return made


def checker_error(case):
    try:
        onnx.checker.check_model(model_bytes(case.graph), full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    return ""


def same_expectation(example):
    """Whether the example's bounds and hazards are those that evaluating its case anew gives."""
    kept, anew = example.expected, evaluate(example.case)
    hazards = [[(node.outputs, name) for node, name in each.hazards] for each in (kept, anew)]
    return hazards[0] == hazards[1] and all(
        np.array_equal(a.lo, b.lo, a.is_float) and np.array_equal(a.hi, b.hi, a.is_float)
        for a, b in zip(kept.outputs, anew.outputs, strict=True)
    )


def data_dtypes(example):
    """Each node's operator, with the name of the dtype of its data."""
    graph = example.case.graph
    for node in graph.nodes:
        position = data_position(node.op, graph.opset)
        name = next(filter(None, node.outputs)) if position is None else node.inputs[position]
        yield node.op, example.expected.values[name].dtype.name
