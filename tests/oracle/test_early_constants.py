"""Before opset 9, a Constant is of floats. A runtime may hold a function to that."""

from dataclasses import replace

import numpy as np
import pytest

from onnxfuzz.case.model import Case, Function, Node
from onnxfuzz.engines.outcome import Refused, Returned
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.outcomes import judge
from support.examples import example


def calling(dtype, opset):
    constant = Node("Constant", (), ("c",), {"value": np.array([7], dtype)})
    function = Function("F", "local", (), ("c",), (constant,), {}, opset)
    graph = example([constant], {}, opset=opset).case.graph
    call = Node("F", (), ("c",), {}, "local")
    return Case(replace(graph, nodes=(call,), functions=(function,), serialised=None), ())


@pytest.mark.parametrize(
    ("dtype", "opset", "verdict"), [("int16", 8, "rejected"), ("int16", 9, "error"), ("float32", 8, "error")]
)
def test_only_the_illegal_constant_may_be_refused(dtype, opset, verdict):
    case = calling(dtype, opset)
    assert judge(case, evaluate(case), Refused("load", "no", False)).kind == verdict


def test_its_value_is_still_judged():
    case = calling("int16", 8)
    assert judge(case, evaluate(case), Returned([np.int16([8])])).kind == "mismatch"
