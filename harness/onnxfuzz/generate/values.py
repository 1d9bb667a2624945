"""Tensor contents, by general rules: each dtype's boundary values, and ordinary ones for tight bounds."""

from functools import cache
from math import prod
from random import Random

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.model import Array, DType, Shape
from onnxfuzz.kernels.dtypes import BOOL, FLOAT64, FORMATS, INT8, INTEGERS, LIMITS, SMALL_INTEGERS, STRING
from onnxfuzz.ops.strings import ODD_WORDS, WORDS

_POOL = 1 << 14
_MOST_PARTS = 8
_POOL_LIFE = 2000
_LONGEST_SUM = 4097
_POWERS = (7, 8, 11, 15, 16, 24, 31, 32, 53, 63)
"""The powers of two at which some integer or float type stops being exact."""

ORDINARY = ("unit", "unit", "unit", "small", "whole")
"""Styles that keep a long computation well scaled. Integer tensors of these styles hold no zero."""
HARSH = (
    *("large", "huge", "wide", "wide", "edges", "edges", "specials", "sprinkled", "zeros", "same"),
    *("offset", "offset", "masked", "ties"),
)


@cache
def boundaries(dtype: DType, special: bool = True) -> Array:
    """Return the dtype's boundary values, with the outermost ones repeated so that they are drawn most.

    `special` includes the values that often leave a result undefined or unjudged: zero for integers, and NaN,
    infinities and subnormals for floats.
    """
    if dtype == BOOL:
        return np.array([False, True])
    near = [sign * (2**power + step) for power in _POWERS for step in (-1, 0, 1) for sign in (1, -1)]
    if dtype in LIMITS:
        low, high = LIMITS[dtype]
        rest = [v for v in (2, -2, 3, -3, 7, 10, low + 1, high - 1, high // 2, *near) if low <= v <= high]
        core = [v for v in (0, 1, -1, low, high) if v >= low]
        return np.array([v for v in core * (len(rest) // 3) + rest if v or special], dtype)
    fmt = FORMATS[dtype]
    largest, normal, unit = float(fmt.largest), float(fmt.smallest_normal), float(fmt.unit)
    outer = [0.0, 1.0, largest, normal]
    if special:
        outer += [np.inf, np.nan, float(fmt.smallest), normal / 2]
    inner = [0.5, 2.0, 3.0, 0.1, 1 - unit, 1 + 2 * unit, unit, largest / 2, largest**0.5, normal**0.5]
    signed = [sign * v for v in outer * 5 + inner * 2 for sign in (1, -1)]
    return np.array(signed + [float(v) for v in near if abs(v) <= largest]).astype(dtype)


class Values:
    """Draws tensors as slices of pools that are renewed now and then, as NumPy's generators are
    slow to call.
    """

    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._numpy = np.random.default_rng(rng.getrandbits(64))
        self._pools: dict[tuple[DType, str], Array] = {}
        self._draws = 0

    def draw(self, shape: Shape, dtype: DType, style: str) -> Array:
        """A tensor that may share memory with others, and must not be written to.

        For a container, the first size is its length, and the others are the shape of each tensor in it.
        """
        if dtype.names:
            return self._container(shape or (1,), dtype, style)
        size = prod(shape)
        if style == "same":
            return np.full(shape, self.draw((), dtype, "specials"), dtype)
        if style == "offset" and (dtype in FORMATS or dtype in INTEGERS):
            return self._around_offset(shape, dtype)
        self._draws += 1
        if self._draws % _POOL_LIFE == 0 and self._pools:
            del self._pools[next(iter(self._pools))]
        pool = self._pools.get((dtype, style))
        if pool is None:
            pool = self._pools[dtype, style] = self._fill(dtype, style)
        start = int(self._rng.random() * max(_POOL - size, _POOL // 8))
        if start + size > _POOL:
            # An odd period, so that rows of a power of two do not repeat.
            return np.resize(pool[start | 1 :], shape)
        return pool[start : start + size].reshape(shape)

    def _around_offset(self, shape: Shape, dtype: DType) -> Array:
        """Values of one sign that lie far closer to each other than to zero; at times they are all equal."""
        rng = self._rng
        sign = rng.choice((1, 1 if dtype.kind == "u" else -1))
        if dtype in LIMITS:
            offset = sign * (LIMITS[dtype][1] >> rng.randrange(1, 4 * dtype.itemsize))
            return np.asarray(self.draw(shape, dtype, "small") + dtype.type(offset))
        fmt = FORMATS[dtype]
        offset_float = sign * min(10 ** rng.uniform(1, 6), float(fmt.largest) / 4)
        spread = rng.choice((0, 0.01, 1, 1, 4 * float(fmt.unit) * offset_float))
        noise = self.draw(shape, FLOAT64, "unit")
        return np.asarray(offset_float + min(spread, abs(offset_float) / 8) * noise).astype(dtype)

    def _container(self, shape: Shape, dtype: DType, style: str) -> Array:
        kind, held = containers.kind_of(dtype), containers.held_by(dtype)
        count = min(shape[0], 1 if kind == "optional" else _MOST_PARTS)
        if kind == "map":
            keys, values = (self.draw((count,), each, style).tolist() for each in held)
            return containers.from_python(dict(zip(keys, values, strict=True)), dtype)
        return containers.container(dtype, [self.draw(shape[1:], held[0], style) for _ in range(count)])

    def _fill(self, dtype: DType, style: str) -> Array:
        rng = self._numpy
        if dtype == BOOL:
            return rng.random(_POOL) < 0.5
        if dtype == STRING:
            return rng.choice(np.array(WORDS + ODD_WORDS if style in HARSH else WORDS, STRING), _POOL)
        if dtype in SMALL_INTEGERS:
            return rng.integers(*LIMITS[dtype], _POOL, INT8, True).astype(dtype)
        if style == "exact":
            return self._exact(dtype)
        if style in ("edges", "specials"):
            return rng.choice(boundaries(dtype, style == "specials"), _POOL)
        if style in ("sprinkled", "zeros"):
            rare = self._fill(dtype, "specials") if style == "sprinkled" else np.zeros(_POOL, dtype)
            return np.where(
                rng.random(_POOL) < (0.1 if style == "sprinkled" else 0.5), rare, self._fill(dtype, "unit")
            )
        if style == "masked":
            return self._masked(dtype)
        with np.errstate(all="ignore"):
            return (
                self._floats(dtype, style).astype(dtype) if dtype in FORMATS else self._integers(dtype, style)
            )

    def _masked(self, dtype: DType) -> Array:
        """Ordinary values with runs of one filler, as masks and padding leave. A run may fill whole rows."""
        rng, values = self._numpy, self._fill(dtype, "unit")
        if dtype in FORMATS:
            largest = float(FORMATS[dtype].largest)
            with np.errstate(all="ignore"):
                fillers = np.array([-np.inf, -np.inf, -largest, -min(1e4, largest), 0, np.inf]).astype(dtype)
        else:
            fillers = np.array([*LIMITS[dtype], 0], dtype)
        lengths = 2 ** rng.integers(0, 7, _POOL // 8)
        runs = np.resize(np.repeat(np.arange(len(lengths)), lengths), _POOL)
        return np.where(runs % 2, rng.choice(fillers, len(lengths))[runs], values)

    def _ties(self, dtype: DType) -> Array:
        """Values at and next to the points where rounding to an integer or a narrower float changes."""
        rng = self._numpy
        halves = rng.integers(-600, 601, _POOL) // rng.choice((1, 60), _POOL) / 2
        # Half a step above a number of 3, 4, 8, 11 or 24 binary digits, which the float types have.
        steps = 2.0 ** -rng.choice((3, 4, 8, 11, 11, 24), _POOL)
        midpoints = (1 + steps * rng.choice((1, 3), _POOL)) * rng.choice((1, -1, 0.25, 8, -8), _POOL)
        nudges = 1 + 2 * float(FORMATS[dtype].unit) * rng.choice((-0.6, 0, 0.6), _POOL)
        return np.asarray(np.where(rng.random(_POOL) < 0.7, halves, midpoints) * nudges)

    def _exact(self, dtype: DType) -> Array:
        """Draw whole numbers so small and sparse that the dtype holds every partial sum of a long row
        exactly.
        """
        rng = self._numpy
        if dtype in FORMATS and dtype.itemsize == 1:
            # These types are only for storage, and one of them has no sign.
            return rng.choice((1, 2), _POOL).astype(dtype)
        signs = rng.choice((1, 1 if dtype.kind == "u" else -1), _POOL)
        if dtype in FORMATS and dtype.itemsize == 2:
            share = 0.75 / float(FORMATS[dtype].unit) / _LONGEST_SUM
            return np.asarray(signs * (rng.random(_POOL) < share)).astype(dtype)
        return np.asarray(signs * rng.integers(1, 4, _POOL)).astype(dtype)

    def _floats(self, dtype: DType, style: str) -> Array:
        rng, fmt = self._numpy, FORMATS[dtype]
        if style == "whole":
            return rng.integers(-8, 9, _POOL) / 2
        if style == "ties":
            return self._ties(dtype)
        if style == "positive":
            return 2.0 ** rng.uniform(-4, 2, _POOL)
        if style == "wide":
            exponents = rng.uniform(
                float(np.log2(fmt.smallest_normal)), float(np.log2(fmt.largest)) - 1, _POOL
            )
            return np.asarray(2.0**exponents * rng.choice((-1, 1), _POOL))
        scale = {"unit": 1, "small": 0.25, "tiny": 0.04, "large": 8, "huge": 200}[style]
        return rng.standard_normal(_POOL) * scale

    def _integers(self, dtype: DType, style: str) -> Array:
        rng = self._numpy
        low, high = LIMITS[dtype]
        most = {"small": 4, "tiny": 2, "whole": 9, "positive": 9, "unit": 50, "large": 30_000}.get(
            style, high
        )
        values: Array = rng.integers(
            1 if style == "positive" else max(low, -most), min(most, high), _POOL, dtype, True
        )
        if style == "wide":
            values >>= rng.integers(0, dtype.itemsize * 8 - 1, _POOL).astype(dtype)
        values[values == 0] = 1
        return values
