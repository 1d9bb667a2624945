"""What holds for every operator: its draws are legal, and its kernel survives anything."""

import random

import numpy as np
import onnx
import pytest

from drawn import NESTING, STANDARD, VENDOR, applied, drawn
from onnxfuzz.case.codec import model_bytes
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS, LIMITS
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands, Uncertain
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import NEWEST_OPSET, signature

NUMBERS = (0, 0, 1, 1, -1, -1, 2, -2, 3, 7, -9, 100, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63))
PLAIN = [op for op in STANDARD + VENDOR if op not in NESTING]
NEVER_DRAWN = {"Constant": {"sparse_value", "value_string", "value_strings"}}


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


def spoiled_tensor(rng, values):
    roll = rng.random()
    if values is None or roll < 0.1:
        return None
    if roll < 0.55:
        shape = list(values.shape)
        at = rng.randint(0, len(shape))
        shape[at : at + rng.choice((0, 1, 1, 9))] = rng.choice(([], [0], [1], [2], [3]))
        return np.resize(values, shape)
    choices = (np.nan, np.inf, -np.inf, 0, -1, 1e30, 1e-40) if values.dtype in FORMATS else NUMBERS
    with np.errstate(all="ignore"):
        wild = np.array(rng.choices(choices, k=values.size)).astype(values.dtype).reshape(values.shape)
    return np.where(np.reshape(rng.choices((True, False), k=values.size), values.shape), wild, values)


def spoiled_attribute(rng, value):
    if isinstance(value, tuple) and value:
        at = rng.randrange(len(value))
        changed = (*value[:at], spoiled_attribute(rng, value[at]), *value[at + 1 :])
        return rng.choice((changed, changed, changed, (), value[1:], value * 2))
    if isinstance(value, float):
        return rng.choice((np.nan, np.inf, -1.0, 0.0, 3e38))
    return (
        rng.choice(NUMBERS) if isinstance(value, int) else "unheard-of" if isinstance(value, str) else value
    )


def assert_well_formed(bounds):
    held = FORMATS[bounds.dtype].wide if bounds.is_float else bounds.dtype
    assert bounds.lo.dtype == bounds.hi.dtype == held
    assert bounds.lo.shape == bounds.hi.shape
    assert not (bounds.lo > bounds.hi).any()
    if bounds.is_float:
        assert (np.isnan(bounds.lo) == np.isnan(bounds.hi)).all()
        assert not bounds.finite or np.isfinite([bounds.lo, bounds.hi]).all()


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


def around(rng, values, others):
    """Bounds that hold `values`: exact, reaching to `others`, or undefined, element by element."""
    x, y = Bounds.exactly(values), Bounds.exactly(others)
    roll = rng.random(values.shape)
    reach = (roll < 0.5) & (x.lo == x.lo) & (y.lo == y.lo)
    lo, hi = (np.where(reach, pick(x.lo, y.lo), x.lo) for pick in (np.minimum, np.maximum))
    if x.is_float:
        lo, hi = np.where(reach & (lo == 0), -0.0, lo), np.where(reach & (hi == 0), 0.0, hi)
    return Bounds(lo, hi, x.dtype).undefined_where(roll > 0.97)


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
            judged = ~narrow.undefined & (
                (narrow.lo == narrow.hi) | np.isnan(narrow.lo) | np.isfinite(middle)
            )
            assert (bounds.contains(middle) | ~judged).all(), node


def nearby(rng, values):
    if values.dtype in LIMITS:
        return (values + rng.integers(-2, 3, values.shape).astype(values.dtype)).astype(values.dtype)
    return (values.astype(np.float64) + rng.normal(0, rng.choice((1e-3, 1)), values.shape)).astype(
        values.dtype
    )
