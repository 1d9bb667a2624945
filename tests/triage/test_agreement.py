"""When the cause of a minimal case is one that is known already."""

from dataclasses import replace
from types import SimpleNamespace

import onnx.parser
import pytest

from onnxfuzz.case import codec
from onnxfuzz.case.model import Case
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.triage.cause import Cause, Condition, Kind, Site
from onnxfuzz.triage.reducers.nested import less_nesting
from onnxfuzz.triage.sameness import agree, encloses
from onnxfuzz.triage.wording import names

INTEGERS = Condition(Kind.DTYPE, "ReduceSum", values=("int32", "int64"))
ROUNDING = Cause(Site(ops=("ReduceSum",)), "wrong value", (INTEGERS,), INTEGERS)
EMPTY = Condition(Kind.EMPTY, "ReduceSum")


def looped(body):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        g () => (float[1] y) <int64 n = {{3}}, float[1] x = {{2}}> {{
            y = Loop(n, "", x) <body = b (int64 i, bool c, float[1] s) => (bool d, float[1] t) {{
                d = Identity(c) {body}
            }}>
        }}""")
    case = Case(codec.to_graph(model, set()), ())
    return Example(case, evaluate(case))


def test_one_cure_at_one_site_is_one_cause_whatever_else_each_case_needs():
    assert agree(ROUNDING, replace(ROUNDING, circumstances=(Condition(Kind.SIZE, "ReduceSum", "", ("9",)),)))


@pytest.mark.parametrize(
    "other",
    [
        {"symptom": "SIGSEGV"},
        {"site": Site(ops=("ReduceMean",))},
        {"site": Site(("SumFusion",), ("ReduceSum",))},
        {"trigger": (EMPTY,), "cure": EMPTY},
        {"trigger": (INTEGERS, EMPTY)},
    ],
)
def test_another_symptom_site_cure_or_rare_trigger_is_another_cause(other):
    assert not agree(ROUNDING, replace(ROUNDING, **other))


@pytest.mark.parametrize(
    ("body", "passes", "same"),
    [
        ("r = Relu(s) t = Clip(r)", ("FuseReluClip",), True),
        ("r = Relu(s) t = Clip(r)", ("ConstantFolding",), False),
        ("t = Clip(s)", ("FuseReluClip",), False),
    ],
)
def test_a_nested_graph_encloses_a_flaw_if_it_has_its_operators_and_optimiser(body, passes, same):
    known = Cause(Site(("FuseReluClip",), ("Relu", "Clip")), "wrong value", (), None)
    own = Cause(Site(passes, ("Loop",)), "wrong value", (), None)
    assert encloses(SimpleNamespace(example=looped(body)), own, known) == same


def test_a_loop_is_reduced_to_any_of_its_passes():
    steps = less_nesting(looped("t = Mul(s, s)"))
    assert [editor.tensors["s"].item() for _, editor in steps] == [2, 4, 16]


def test_a_message_names_an_optimiser_by_its_file():
    assert names("core optimizer relu_clip_fusion cc", "FuseReluClip")
    assert not names("core providers clip cc", "FuseReluClip")
