"""Garbage and uncertain operands for kernels, and what their results must be like all the same."""

import numpy as np

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS, LIMITS

NUMBERS = (0, 0, 1, 1, -1, -1, 2, -2, 3, 7, -9, 100, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63))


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


def around(rng, values, others):
    """Bounds that hold `values`: exact, reaching to `others`, or undefined, element by element."""
    x, y = Bounds.exactly(values), Bounds.exactly(others)
    roll = rng.random(values.shape)
    reach = (roll < 0.5) & (x.lo == x.lo) & (y.lo == y.lo)
    lo, hi = (np.where(reach, pick(x.lo, y.lo), x.lo) for pick in (np.minimum, np.maximum))
    if x.is_float:
        lo, hi = np.where(reach & (lo == 0), -0.0, lo), np.where(reach & (hi == 0), 0.0, hi)
    return Bounds(lo, hi, x.dtype).undefined_where(roll > 0.97)


def nearby(rng, values):
    if values.dtype in LIMITS:
        return (values + rng.integers(-2, 3, values.shape).astype(values.dtype)).astype(values.dtype)
    return (values.astype(np.float64) + rng.normal(0, rng.choice((1e-3, 1)), values.shape)).astype(
        values.dtype
    )
