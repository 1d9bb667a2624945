"""Sources of graphs, and checks on them, for the tests of the generator."""

from contextlib import suppress

import numpy as np
import onnx

from onnxfuzz.case.codec import model_bytes
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.graph_builder import data_position
from onnxfuzz.generate.graphs import fresh_graph
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.kernels.errors import CannotJudge
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.compare import identical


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
        # ONNX expands the first without the default of its axes. The second is a vendor's, in ONNX's domain.
        excused = ("MeanVarianceNormalization", "No Op registered for SimplifiedLayerNormalization")
        return "" if any(words in str(error) for words in excused) else str(error)
    return ""


def same_expectation(example):
    """Whether the example's bounds and hazards are those that evaluating its case anew gives."""
    kept, anew = example.expected, evaluate(example.case)
    hazards = [[(node.outputs, name) for node, name in each.hazards] for each in (kept, anew)]
    ends = [[end for x in each.outputs or () for end in (x.lo, x.hi)] for each in (kept, anew)]
    return hazards[0] == hazards[1] and kept.unknown == anew.unknown and identical(*ends)


def data_dtypes(example):
    """Each node's operator, with the name of the dtype of its data. Nested graphs and calls have none."""
    graph = example.case.graph
    for node in graph.nodes:
        position = data_position(node.key, graph.opset) if node.key in OPS and not node.graphs else -1
        names = node.outputs if position is None else node.inputs[position : position + 1]
        if (value := example.expected.values.get(next(filter(None, names), ""))) is not None:
            yield node.op, NAMES[value.dtype]
