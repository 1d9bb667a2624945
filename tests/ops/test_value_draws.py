"""Draws of strings, small types, containers and ai.onnx.ml: they are legal, and kernels survive anything."""

import random

import numpy as np
import onnx
import pytest

from onnxfuzz.case.codec import decode, encode, model_bytes
from onnxfuzz.case.model import ML
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.builder import Builder
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.bounds import Bounds, tensor_pairs, tensors_in
from onnxfuzz.kernels.dtypes import BY_NAME, NAMES
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands
from onnxfuzz.ops import casting, containers, image_decoding, packing, quantisation, strings, tokenizer
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import NEWEST_OPSET, signature
from support.spoiled_operands import around, assert_well_formed, nearby, spoiled_attribute, spoiled_tensor

FAMILIES = (casting, containers, image_decoding, packing, quantisation, strings, tokenizer)
OWN = [op.key for family in FAMILIES for op in family.OPS] + [
    key for key, op in OPS.items() if op.domain == ML
]
MOVING = [
    key
    for key, op in OPS.items()
    if key not in OWN and not op.domain and (sig := signature(op, NEWEST_OPSET)) and sig.main.rare
]
"""Other operators that take such values."""
SUPPORT = Support(opsets=range(7, NEWEST_OPSET + 1), dtypes=frozenset(BY_NAME))


def drawn(op, count):
    source = Source(0, [op], SUPPORT)
    for _ in range(count * 50):
        builder = Builder(source)
        dtypes = [dtype for dtype in source.dtypes(op, builder.opset) if op in OWN or dtype not in NAMES]
        if count and dtypes:
            builder.dtype, builder.elements = source.rng.choice(dtypes), 64
            count -= 1
            with np.errstate(all="ignore"):
                try:
                    builder.last_node(op)
                except CannotJudge:
                    continue
                example = builder.seal()
            yield example


def results(node, opset, operands):
    expected = Expected(opset)
    with np.errstate(all="ignore"):
        expected.values.update(
            {n: x if isinstance(x, Bounds) else Bounds.exactly(x) for n, x in operands.items()}
        )
        expected.apply(node)
    return [expected.values[name] for name in node.outputs if name]


@pytest.mark.parametrize("op", OWN + MOVING)
def test_draws_are_legal_mostly_judged_and_can_be_stored(op):
    examples = list(drawn(op, 50 if op in OWN else 20))
    for case, expected in examples:
        assert not expected.invalid
        assert [feed.dtype for feed in decode(encode(case)).feeds] == [feed.dtype for feed in case.feeds]
        if expected.outputs is not None:
            onnx.checker.check_model(model_bytes(case.graph), full_check=True)
            with np.errstate(all="ignore"):
                assert all(x.contains(x.pick()).all() for x in expected.outputs if not x.is_float)
    # Some operators take strings, and say nothing of what they do with them.
    assert op in MOVING or 2 * sum(expected.outputs is not None for _, expected in examples) > len(examples)


@pytest.mark.parametrize("op", OWN)
def test_garbage_is_refused_or_judged(op):
    rng = random.Random(op)
    for case, _ in drawn(op, 20):
        (node,) = case.graph.nodes
        for _ in range(6):
            operands = case.tensors()
            for name, x in operands.items():
                spoiled = spoiled_tensor(rng, x) if x.dtype in NAMES and rng.random() < 0.4 else None
                operands[name] = x if spoiled is None else spoiled
            attrs = {
                name: spoiled_attribute(rng, value) if rng.random() * len(node.attrs) < 0.7 else value
                for name, value in node.attrs.items()
                if rng.random() < 0.93
            }
            try:
                outputs = results(node._replace(attrs=attrs), case.graph.opset, operands)
            except (InvalidOperands, CannotJudge):
                continue
            for tensor in (tensor for output in outputs for tensor in tensors_in(output)):
                assert_well_formed(tensor)


@pytest.mark.parametrize("op", OWN)
def test_wider_operands_give_bounds_that_hold_the_narrower_result(op):
    rng = np.random.default_rng(0)
    for case, expected in drawn(op, 25):
        (node,) = case.graph.nodes
        steering = {node.inputs[at] for at in OPS[op].structural if at < len(node.inputs)}
        with np.errstate(all="ignore"):
            wide = {
                name: around(rng, x, nearby(rng, x)) if x.dtype in NAMES and name not in steering else x
                for name, x in case.tensors().items()
            }
            try:
                outer = results(node, case.graph.opset, wide)
            except CannotJudge:
                continue
            for narrow, bounds in zip(expected.outputs or (), outer, strict=False):
                for inner, (_, held, picked) in zip(
                    tensors_in(narrow), tensor_pairs(bounds, narrow.pick()), strict=True
                ):
                    middle = inner.lo / 2 + inner.hi / 2 if inner.is_float else picked
                    unsure = inner.undefined | (inner.is_float and ~np.isfinite(inner.hi - inner.lo))
                    assert (held.contains(np.asarray(middle)) | unsure).all(), node
