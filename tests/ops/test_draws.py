"""What holds for every operator: its draws are legal, and its kernel survives anything."""

import random

import numpy as np
import onnx
import pytest

from onnxfuzz.case.codec import model_bytes
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import BFLOAT16
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands, Uncertain
from onnxfuzz.ops import containers, image_decoding, strings, tokenizer
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import NEWEST_OPSET, signature
from support.drawn_nodes import NESTING, STANDARD, VENDOR, applied, drawn
from support.examples import example
from support.spoiled_operands import around, assert_well_formed, nearby, spoiled_attribute, spoiled_tensor

OF_VALUES = [op.key for family in (containers, image_decoding, strings, tokenizer) for op in family.OPS]
"""`test_value_draws.py` spoils the operands of the operators on strings and containers."""
PLAIN = [op for op in STANDARD + VENDOR if op not in NESTING + OF_VALUES]
NEVER_DRAWN = {
    "Constant": {"sparse_value", "value_string", "value_strings"},
    "TfIdfVectorizer": {"pool_strings"},
}
"""With numbers for data, which is all that `drawn` gives."""


@pytest.mark.parametrize("op", STANDARD)
def test_draws_pass_the_checker_and_cover_every_attribute(op):
    newest = next(filter(None, (signature(OPS[op], opset) for opset in range(NEWEST_OPSET, 0, -1))))
    missing, judged = set(newest.defaults) - NEVER_DRAWN.get(op, set()), []
    for number, (case, expected) in enumerate(drawn(op, 1500)):
        if number >= 40 and not missing:
            break
        assert expected.outputs is not None or expected.declined
        judged.append(expected.outputs is not None)
        if judged[-1]:
            # ONNX's own inference takes the axes of an old Squeeze to be sorted.
            inferable = not expected.hazards and (op != "Squeeze" or case.graph.opset >= 11)
            # And it expands MeanVarianceNormalization without the default of its axes.
            inferable &= op != "MeanVarianceNormalization" or "axes" in case.graph.nodes[-1].attrs
            onnx.checker.check_model(model_bytes(case.graph), full_check=inferable)
        missing -= case.graph.nodes[-1].attrs.keys()
    assert not missing
    assert np.mean(judged) >= 0.7


def lone_nodes(op, count, seed=0):
    """Judged draws, each with the values of its operands: some draws add nodes that compute those."""
    for case, expected in drawn(op, count, seed):
        if expected.outputs is not None:
            node, leaves = case.graph.nodes[-1], case.tensors()
            computed = {
                name: expected.values[name].pick() for name in node.inputs if name and name not in leaves
            }
            yield case, node, leaves | computed


def results(expected):
    return [bounds for name, bounds in expected.values.items() if name.startswith("y")]


@pytest.mark.parametrize("op", PLAIN)
def test_garbage_is_refused_or_judged(op):
    rng = random.Random(op)
    for case, node, tensors in lone_nodes(op, 15):
        for _ in range(6):
            operands = [tensors.get(name) for name in node.inputs]
            operands = [spoiled_tensor(rng, x) if rng.random() * len(operands) < 0.9 else x for x in operands]
            attrs = {
                name: spoiled_attribute(rng, value) if rng.random() * len(node.attrs) < 0.5 else value
                for name, value in node.attrs.items()
                if rng.random() < 0.9
            }
            outputs = len(node.outputs) + rng.choice((0,) * 18 + (-1, 1))
            try:
                expected = applied(op, *operands, opset=case.graph.opset, outputs=outputs, **attrs)
            except (InvalidOperands, CannotJudge):
                continue
            for bounds in results(expected):
                assert_well_formed(bounds)


@pytest.mark.parametrize("op", [op for op in PLAIN if op not in ("Constant", "Range")])
def test_wider_operands_give_bounds_that_hold_the_narrower_result(op):
    rng = np.random.default_rng(0)
    for case, node, tensors in lone_nodes(op, 25, seed=1):
        exact = [tensors.get(name) for name in node.inputs]
        with np.errstate(all="ignore"):
            wide = [
                x if x is None or at in OPS[op].structural else around(rng, x, nearby(rng, x))
                for at, x in enumerate(exact)
            ]
        settings = {"opset": case.graph.opset, "outputs": len(node.outputs), **node.attrs}
        try:
            outer = results(applied(op, *wide, **settings))
        except CannotJudge as error:
            assert isinstance(error, Uncertain) or op == "Multinomial"
            continue
        for narrow, bounds in zip(results(applied(op, *exact, **settings)), outer, strict=True):
            assert_well_formed(bounds)
            with np.errstate(all="ignore"):
                middle = (
                    np.where(narrow.lo == narrow.hi, narrow.lo, narrow.lo / 2 + narrow.hi / 2)
                    if narrow.is_float
                    else narrow.lo
                )
            judged = ~narrow.undefined
            if narrow.is_float:
                judged &= (narrow.lo == narrow.hi) | np.isnan(narrow.lo) | np.isfinite(middle)
            assert (bounds.contains(middle) | ~judged).all(), node


def test_a_result_of_a_type_that_the_opset_lacks_is_invalid():
    nodes = [("Constant", (), ("y",), {"value": np.ones(1, BFLOAT16)})]
    assert example(nodes, {}, opset=12).expected.invalid
    assert not example(nodes, {}, opset=13).expected.invalid


def test_hardmax_of_an_undefined_element_may_be_that_of_a_nan():
    (y,) = results(applied("Hardmax", Bounds.anything((1,), np.dtype(np.float32))))
    assert y.contains(np.float32([0])).all() and y.contains(np.float32([1])).all()
