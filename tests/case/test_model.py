"""Nested graphs, functions, values that are no tensors, and earlier feeds."""

import numpy as np
import onnx
import pytest

from onnxfuzz.case import codec, containers
from onnxfuzz.case.folder import write_folder
from onnxfuzz.case.model import UNTYPED, Case, Graph, Node, Port, Reference, reads
from onnxfuzz.case.protos import to_graph
from onnxfuzz.case.reading import read_cases

NESTED = """
<ir_version: 10, opset_import: ["" : 18, "local" : 1, "ai.onnx.ml" : 1]>
g (float[N] x, bool c) => (float[N] y) {
    [first] t = local.Leaky <slope = 0.5> (x)
    y = If (c) <
        then_branch = a () => (p) <float k = {2}> {
            u = Mul(t, k)
            p = If (c) <
                then_branch = b () => (q) { q = Add(u, x) },
                else_branch = d () => (r) { r = Neg(u) }
            >
        },
        else_branch = e () => (float[N] s) { s = Identity(t) }
    >
}
<domain: "local", opset_import: ["" : 18]>
Leaky <slope, unused: int = 3> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }
"""
VALUES = {
    "seq(tensor(float))": [np.ones((2, 1), np.float32), np.zeros((0,), np.float32)],
    "seq(tensor(string))": [],
    "optional(tensor(int64))": None,
    "optional(seq(tensor(int8)))": [np.array(3, np.int8)],
    "map(string,tensor(float))": {"a": 2.0, "é": 0.5},
    "seq(map(int64,tensor(double)))": [{-1: 0.25, 7: 1.0}, {}],
    "tensor(string)": np.array(["", "ß"], object),
}


def rewritten(model):
    graph = to_graph(model, {value.name for value in model.graph.input})
    return graph, onnx.load_from_string(codec.model_bytes(graph))


def test_nested_graphs_and_functions_are_read_and_written_again():
    graph, written = rewritten(onnx.parser.parse_model(NESTED))
    onnx.checker.check_model(written, full_check=True)
    assert codec.model_bytes(rewritten(written)[0]) == codec.model_bytes(graph)
    call, choice = graph.nodes
    assert written.graph.node[0].name == call.name == "first"
    assert graph.function(call).attrs == {"slope": None, "unused": 3}
    assert graph.function(call).nodes[0].attrs == {"alpha": Reference("slope", "FLOAT")}
    assert graph.function(choice) is None
    assert choice.graphs["then_branch"].outputs[0].dtype == UNTYPED
    assert set(reads(choice)) == {"c", "t", "x"}
    assert " ".join(node.op for node in graph.all_nodes()) == "Leaky If Mul If Add Neg Identity LeakyRelu"
    assert graph.version("ai.onnx.ml") == 1


@pytest.mark.parametrize("opset", [9, 13, 17, 20, 21])
def test_a_generated_model_imports_the_ml_version_that_came_out_with_its_opset(opset):
    x, y = (Port(name, containers.STRING, (1,)) for name in "xy")
    node = Node("CategoryMapper", ("x",), ("y",), {"default_string": "größe"}, "ai.onnx.ml")
    model = onnx.load_from_string(codec.model_bytes(Graph((node,), (x,), {}, (y,), opset)))
    released = {row[2]: row[3] for row in onnx.helper.VERSION_TABLE}
    assert model.opset_import[1].version == released[opset]
    assert rewritten(model)[0].nodes == (node,)


def test_every_kind_of_value_and_earlier_feeds_survive_both_stored_forms(tmp_path):
    feeds = tuple(containers.from_python(value, containers.spelled(text)) for text, value in VALUES.items())
    ports = tuple(Port(f"v{i}", feed.dtype, None) for i, feed in enumerate(feeds))
    earlier = tuple((*feeds[:-1], np.array([word], object)) for word in ("first", "second"))
    case = Case(Graph((), ports, {}, ports, 18), feeds, earlier=earlier)
    write_folder(case, tmp_path, feeds)
    (loaded,) = read_cases(tmp_path)
    for again in (codec.decode(codec.encode(case)), loaded.case):
        assert [containers.spelling(port.dtype) for port in again.graph.inputs] == list(VALUES)
        np.testing.assert_equal(list(map(containers.to_python, again.feeds)), list(VALUES.values()))
        assert [run[-1].item() for run in again.earlier] == ["first", "second"]
    np.testing.assert_equal(list(map(containers.to_python, loaded.given)), list(VALUES.values()))
