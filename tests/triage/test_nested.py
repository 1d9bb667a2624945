"""Reducing a nested graph."""

import numpy as np
import onnx.parser

from onnxfuzz.case.model import Case
from onnxfuzz.case.protos import to_graph
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.triage.reduce import Minimiser, admitted
from onnxfuzz.triage.reducers.nested import less_nesting
from support.examples import example


def looped(body):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        g () => (float[1] y) <int64 n = {{3}}, float[1] x = {{2}}> {{
            y = Loop(n, "", x) <body = b (int64 i, bool c, float[1] s) => (bool d, float[1] t) {{
                d = Identity(c) {body}
            }}>
        }}""")
    case = Case(to_graph(model, set()), ())
    return Example(case, evaluate(case))


def test_a_loop_is_reduced_to_any_of_its_passes():
    steps = less_nesting(looped("t = Mul(s, s)"))
    assert [editor.tensors["s"].item() for _, editor in steps] == [2, 4, 16]


def test_an_edit_may_not_make_a_loop_endless_even_if_the_case_cannot_be_judged():
    before = looped("t = Identity(s)")
    before.expected.unknown = "another node is beyond our kernels"
    editor = Editor.of(before.case)
    assert admitted(editor, before, None)
    editor.nodes[0] = editor.nodes[0]._replace(inputs=("", "", "x"))
    assert admitted(editor, before, None) is None


def test_a_function_keeps_only_the_nodes_that_the_failure_needs():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g () => (float[1] y) <float[1] x = {3.25}> { y = local.f(x) }
        <domain: "local", opset_import: ["" : 17]>
        f (a) => (e) { b = Mul(a, a) c = Add(b, a) d = Floor(c) e = Exp(d) }""")
    case = Case(to_graph(model, set()), ())

    def floors_to_13_in_a_function(candidate):
        inner = [node.op for function in candidate.case.graph.functions for node in function.nodes]
        return "Floor" in inner and np.isin(candidate.expected.outputs[0].lo, 13).all()

    minimiser = Minimiser(Example(case, evaluate(case)), floors_to_13_in_a_function)
    assert minimiser.run()
    (function,) = minimiser.best.case.graph.functions
    assert [node.op for node in function.nodes] == ["Floor"]
    assert [int(x.item()) for x in minimiser.best.case.feeds] == [13]


def test_a_node_that_becomes_needless_late_is_still_removed():
    """The failure needs the first node only while it runs on several threads."""
    start = example([("Exp", ("x",), ("a",)), ("Floor", ("a",), ("y",))], {"x": np.float32([2.5])}, threads=4)

    def fails(candidate):
        ops, threads = candidate.case.graph.ops, candidate.case.options.threads
        return "Floor" in ops and ("Exp" in ops or threads == 1)

    minimiser = Minimiser(start, fails)
    assert minimiser.run() and minimiser.best.case.graph.ops == ["Floor"]
