"""The general rules for values, attributes and structure: the generator reaches each of them."""

from collections import Counter
from contextlib import suppress
from random import Random

import numpy as np
import pytest

from onnxfuzz.campaign.targets import source_for
from onnxfuzz.case.model import reads
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.attributes import HARSH_FLOATS
from onnxfuzz.generate.builder import Builder
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.graphs import GrowingBuilder
from onnxfuzz.generate.long_axes import long_axis
from onnxfuzz.generate.mutate import LARGEST_RESULT, fresh
from onnxfuzz.generate.patterns.catalogue import PATTERNS
from onnxfuzz.generate.tied import tie_weights
from onnxfuzz.generate.values import HARSH, Values
from onnxfuzz.kernels.dtypes import FLOAT16, FLOAT32, INT64, NAMES
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands, results_within
from onnxfuzz.ops.evaluate import NEVER_RUN
from support.graph_sources import checker_error, graph_source, graphs

pytestmark = pytest.mark.usefixtures("quiet_numpy")
SUPPORT = Support(threads=True, optimiser=True, opsets=range(18, 22))


def harsh_tensors(dtype, shape, count=300):
    rng = Random(0)
    values = Values(rng)
    return [values.draw(shape, dtype, rng.choice(HARSH)) for _ in range(count)]


def built(name, count, near_miss=0.0):
    source = graph_source(1, support=SUPPORT)
    for _ in range(count):
        with suppress(InvalidOperands, CannotJudge):
            builder = GrowingBuilder(source)
            builder.near_miss, builder.empty = near_miss, 0
            PATTERNS[name].build(builder)
            yield builder.seal()


@pytest.mark.parametrize("dtype", list(NAMES), ids=str)
def test_every_harsh_style_gives_the_dtype_and_shape(dtype):
    values = Values(Random(0))
    for style in HARSH:
        for shape in ((), (0, 2), (3, 5)):
            drawn = values.draw(shape, dtype, style)
            assert (type(drawn), drawn.dtype, drawn.shape) == (np.ndarray, dtype, shape)


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT16, INT64], ids=str)
def test_values_have_a_large_offset_of_either_sign_and_a_small_spread(dtype):
    rows = [x.tolist() for x in harsh_tensors(dtype, (16,))]
    signs = {row[0] > 0 for row in rows if 0 < max(row) - min(row) < abs(row[0]) / 100 and abs(row[0]) > 100}
    assert signs == {False, True}


def test_a_mask_fills_one_row_and_leaves_another_ordinary():
    tensors = harsh_tensors(FLOAT32, (6, 4), 2000)
    assert any(np.isneginf(x).all(1).any() and (abs(x) < 5).all(1).any() for x in tensors)


def test_values_lie_on_both_sides_of_a_tie():
    values = set(np.concatenate(harsh_tensors(FLOAT32, (500,))).tolist())
    for tie in np.array([0.5, 2.5, 1 + 2**-11], FLOAT32):
        assert {float(np.nextafter(tie, end)) for end in np.array([0, tie, 9], FLOAT32)} <= values


@pytest.mark.parametrize(("op", "name"), [("Celu", "alpha"), ("Gemm", "beta"), ("RNN", "activation_alpha")])
def test_a_float_attribute_gets_harsh_values(op, name):
    source = source_for("graph", SUPPORT, 1, ops=[op])
    source.max_nodes = 1
    nodes = (fresh(source).case.graph.nodes[0] for _ in range(3000))
    extreme = {value for value in HARSH_FLOATS if abs(value) >= 1e5}
    assert any(extreme.intersection(np.ravel(node.attrs.get(name, ())).tolist()) for node in nodes)


def test_an_if_is_guarded_by_a_shape_in_each_way():
    seen = Counter()
    for case, expected in built("guarded_by_shape", 200):
        graph = case.graph
        seen[next(node.op for node in graph.nodes if node.op in ("Gather", "Size"))] += 1
        seen["a branch that does not fit"] += any(hazard == NEVER_RUN for _, hazard in expected.hazards)
        seen["an undeclared size"] += any(isinstance(n, str) for port in graph.inputs for n in port.shape)
        seen["an earlier run"] += bool(case.earlier)
    assert len(seen) == 5
    assert min(seen.values()) >= 5, seen


def test_an_inner_result_of_a_template_is_also_read_in_a_nested_graph():
    def is_read_twice(graph):
        made = {name for node in graph.nodes for name in node.outputs}
        inside = {name for node in graph.nodes if node.graphs for name in reads(node)}
        return any(made & inside & set(node.inputs) for node in graph.nodes if not node.graphs)

    assert any(is_read_twice(case.graph) for case, _ in built("between_transposes", 100, near_miss=0.15))


def test_tied_weights_serve_two_inputs():
    builder = Builder(source := graph_source(1, support=SUPPORT))
    x, w = (builder.leaf(np.eye(2, dtype=FLOAT32), fed) for fed in (True, False))
    builder.helper("Relu", builder.helper("MatMul", x, w))
    editor = Editor.of(builder.seal().case)
    assert tie_weights(source, editor)
    case, _ = editor.seal()
    first, second = (node.inputs for node in case.graph.nodes if node.op == "MatMul")
    assert first[0] != second[0] and first[1] == second[1] == w.name
    assert len(case.graph.outputs) == 2 and not checker_error(case)


def test_fresh_graphs_have_tied_weights():
    def is_tied(graph):
        calls = {node.inputs[:2] for node in graph.nodes if node.inputs[1] in graph.constants}
        return len(calls) > len({weight for _, weight in calls})

    assert any(is_tied(case.graph) for case, _ in graphs(graph_source(1, ops=["Conv"]), 150))


def operands_with_a_long_axis(op):
    source = source_for("graph", SUPPORT, 1, ops=[op])
    for _ in range(400):
        with results_within(LARGEST_RESULT):
            example = long_axis(source)
        if example:
            tensors = example.case.tensors()
            yield [tensors.get(name) for name in example.case.graph.nodes[-1].inputs]


@pytest.mark.parametrize("op", ["Gather", "TopK", "Slice"])
def test_an_index_or_count_grows_with_a_long_axis_past_16_bits(op):
    assert any(((x[1] > 2**15) & (x[1] < 2**17)).any() for x in operands_with_a_long_axis(op))


def test_a_window_grows_with_a_long_axis():
    assert any(len(x) > 2 and x[2] is not None and x[2].size > 200 for x in operands_with_a_long_axis("STFT"))


def test_a_campaign_draws_long_axes():
    source = source_for("graph", Support(), 1, ops=["Neg"])
    assert any(max(x.shape, default=0) > 2**15 for _ in range(2000) for x in fresh(source).case.feeds)
