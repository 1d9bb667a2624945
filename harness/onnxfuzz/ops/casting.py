"""Cast, CastLike and BitCast."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from onnxfuzz.case.model import Attrs, DType
from onnxfuzz.kernels import casting
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import (
    BOOL,
    E8M0,
    FLOAT8S,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FORMATS,
    INT32,
    INT64,
    NAMES,
    STRING,
)
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import maybe
from onnxfuzz.ops.schema import result_operand

_USUAL = (FLOAT32, FLOAT32, FLOAT32, FLOAT16, FLOAT64, INT32, INT64)
_RARE_SHARE = 0.15
_INTEGERS = ("0", "1", "-1", "+7", "007", "127", "128", "255", "-128", "65536", "2147483648", str(2**63 - 1))
_FLOATS = (
    "0.5",
    "-2.25",
    ".5",
    "3.",
    "1e-5",
    "1E8",
    "-0.0",
    "65520",
    "INF",
    "+inf",
    "-INF",
    "NaN",
    "nan",
    "0.1",
)


def _target(site: Site, op: str) -> tuple[DType, dict[str, Any]]:
    """Draw a dtype to cast to, and the attributes that go with it."""
    result = result_operand(op, site.opset)
    rare = result.rare and site.rng.random() < _RARE_SHARE
    dtype = site.rng.choice(result.rare if rare else result.dtypes + _USUAL)
    attrs = maybe(site, 0.6 if dtype in (*FLOAT8S, E8M0) else 0.05, saturate=(0, 1))
    return dtype, attrs | maybe(site, 0.8 if dtype == E8M0 else 0.05, round_mode=("up", "down", "nearest"))


def _source(site: Site, dtype: DType) -> Value:
    """Draw the operand of a cast to `dtype`. Strings are mostly numerals."""
    if site.dtype != STRING or site.upstream() or site.rng.random() < 0.1:
        return site.data()
    numerals = _INTEGERS + _FLOATS if dtype in FORMATS else _INTEGERS[: site.rng.choice((6, 12))]
    return site.literal(site.rng.choices(numerals, k=site.size(12)), STRING)


def _draw_cast(site: Site) -> Call:
    dtype, attrs = _target(site, "Cast")
    return Call([_source(site, dtype)], {"to": casting.CODES[dtype], **attrs})


def _draw_cast_like(site: Site) -> Call:
    dtype, attrs = _target(site, "CastLike")
    like = site.operand(site.rng.choice(((), (1,), (0,), (2, 3))), dtype)
    return Call([_source(site, dtype), like], attrs)


def _draw_bit_cast(site: Site) -> Call:
    result, width = result_operand("BitCast", site.opset), casting.bits(site.dtype)
    usual, rare = ([d for d in dtypes if casting.bits(d) == width] for dtypes in (result.dtypes, result.rare))
    dtype = site.rng.choice(rare if not usual or (rare and site.rng.random() < _RARE_SHARE) else usual)
    return Call([site.data()], {"to": casting.CODES[dtype]})


def cast_hazards(x: Bounds, dtype: DType) -> list[str]:
    if x.dtype == STRING != dtype:
        hazard = "string that is no number of the type"
    elif x.is_float and dtype not in FORMATS and dtype not in (BOOL, STRING):
        hazard = "cast out of range"
    else:
        return []
    return [hazard] if np.count_nonzero(casting.convert(x, dtype).undefined) else []


def _hazards(inputs: Sequence[Any], attrs: Attrs) -> list[str]:
    return cast_hazards(inputs[0], casting.dtype_of(attrs["to"]) if "to" in attrs else inputs[1].dtype)


def _traits(attrs: Attrs) -> Iterator[str]:
    dtype = casting.BY_CODE.get(attrs.get("to", 0))
    yield f"to={attrs.get('to') if dtype is None else NAMES[dtype]}"


def _simpler(attrs: Attrs) -> Iterator[Attrs]:
    for dtype in NAMES:
        if casting.CODES[dtype] == attrs.get("to"):
            return
        yield {**attrs, "to": casting.CODES[dtype]}


_RULE = (
    "Floats round, and become infinite out of range. Integers keep their low bits. A float becomes an "
    "integer by truncation, which is undefined out of range. Only zero becomes false. Floats of 8 bits "
    "round to the nearest even, and saturate unless told not to."
)

OPS = [
    Op(
        "Cast",
        casting.cast,
        _draw_cast,
        _RULE,
        hazards=_hazards,
        batch="elementwise",
        simpler=_simpler,
        traits=_traits,
        since=6,
    ),
    Op("CastLike", casting.cast_like, _draw_cast_like, _RULE, hazards=_hazards),
    Op(
        "BitCast",
        casting.bit_cast,
        _draw_bit_cast,
        "Each element keeps its bits, which are read as the other type.",
        simpler=_simpler,
        traits=_traits,
    ),
]
