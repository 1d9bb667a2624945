"""Which keys a query sees: with equal scores, it gives the mean of the values 0, 1, 2, ... of those."""

import numpy as np
import pytest

from onnxfuzz.case.model import Node
from support.examples import example

f32, i32 = np.float32, np.int32


def means(op, attrs, operands, domain="com.microsoft"):
    names = tuple("" if x is None else f"x{at}" for at, x in enumerate(operands))
    tensors = {name: x for name, x in zip(names, operands, strict=True) if name}
    (y,) = example([Node(op, names, ("y",), attrs, domain)], tensors, opset=25).expected.outputs
    assert (y.hi - y.lo)[~y.undefined].max() < 1e-4
    return np.where(y.undefined, np.nan, y.pick()).ravel()


def steps(count, start=0):
    return np.arange(start, start + count, dtype=f32).reshape(1, count, 1)


@pytest.mark.parametrize(
    ("queries", "attrs", "lengths", "expected"),
    [
        (1, {"is_causal": 1}, None, [0]),
        (2, {"is_causal": 1}, [4], [1, 1.5]),
        (3, {"is_causal": 1}, [2], [0, 0, 0.5]),
        (3, {"left_window_size": 1, "right_window_size": 1}, None, [0.5, 1, 2]),
    ],
)
def test_the_standard_attention(queries, attrs, lengths, expected):
    operands = [0 * steps(queries), 0 * steps(4), steps(4), None, None, None, lengths and np.array(lengths)]
    found = means("Attention", {"q_num_heads": 1, "kv_num_heads": 1, **attrs}, operands, "")
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("before", "length", "attrs", "expected"),
    [
        (0, 3, {"local_window_size": 2}, [0, 0.5, 1.5]),
        (0, 2, {}, [0, 0.5, np.nan]),
        (2, 5, {"local_window_size": 3}, [1, 2, 3]),
        (0, 3, {"smooth_softmax": 1}, [0, 1 / 3, 3 / 4]),
    ],
)
def test_group_query_attention(before, length, attrs, expected):
    past = [0 * steps(before)[None], steps(before)[None]]
    operands = [0 * steps(3), 0 * steps(3), steps(3, before), *past, i32([length - 1]), i32(before + 3)]
    found = means("GroupQueryAttention", {"num_heads": 1, "kv_num_heads": 1, **attrs}, operands)
    assert found == pytest.approx(expected, abs=1e-4, nan_ok=True)
