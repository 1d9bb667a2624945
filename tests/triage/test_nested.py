"""Reducing a nested graph."""

import onnx.parser

from onnxfuzz.case.model import Case
from onnxfuzz.case.protos import to_graph
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.triage.reduce import admitted
from onnxfuzz.triage.reducers.nested import less_nesting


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
