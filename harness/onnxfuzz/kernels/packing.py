"""Pack, Unpack and DequantizePacked: codes of a few bits, stored in whole words."""

import math
import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import onnx

from onnxfuzz.kernels.arithmetic import rounded
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.casting import convert, dtype_of
from onnxfuzz.kernels.dtypes import NAMES, UINT8, UINT32, UINT64, Array, DType
from onnxfuzz.kernels.errors import affordable, require
from onnxfuzz.kernels.operands import axis_of, holdable, scalar, uncertain


def pack(
    X: Bounds,
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
    output_type: int = 2,
) -> Bounds:
    """Pack. A row that holds a code of `radix` or more is undefined."""
    radix, group, width = grouping(bits, radix, group_size)
    word, axis = dtype_of(output_type), axis_of(axis, X.ndim)
    require(word in (UINT8, UINT32), "output_type must be uint8 or uint32")
    affordable((X.size, 64))
    rows = X.moved(lambda values: np.moveaxis(values, axis, -1))
    indices = _number(_grouped(rows.lo, group), radix)
    words = _number(_grouped(_digits(indices, 2, width), 8 * word.itemsize), 2)
    return _along(axis, words, word, uncertain(rows) | (rows.hi.astype(int) >= radix))


def unpack(
    X: Bounds,
    count: Bounds,
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
) -> Bounds:
    """Unpack. A row is undefined if any group in it holds radix ** group_size or more."""
    radix, group, width = grouping(bits, radix, group_size)
    axis, codes = axis_of(axis, X.ndim), int(scalar(count, "count").known())
    word_bits, groups = 8 * X.dtype.itemsize, -(-codes // group)
    require(codes >= 0, "count must not be negative")
    require(X.shape[axis] == -(-groups * width // word_bits), "the axis must hold just the words for count")
    affordable((X.size, word_bits))
    rows = X.moved(lambda values: np.moveaxis(values, axis, -1))
    indices = _number(_grouped(_digits(rows.lo, 2, word_bits)[..., : groups * width], width), 2)
    unclear = np.concatenate([rows.lo < rows.hi, indices >= radix**group], -1)
    return _along(axis, _digits(indices, radix, group)[..., :codes], UINT8, unclear)


def grouping(bits: int | None, radix: int | None, group_size: int | None) -> tuple[int, int, int]:
    """The radix, the codes in a group, and the bits that a group takes."""
    if bits is not None:
        require(radix is None and group_size is None, "bits excludes radix and group_size")
        require(1 <= bits <= 8, "bits must be from 1 to 8")
        return 2**bits, 1, bits
    radix, group = radix or 0, group_size or 0
    require(2 <= radix <= 256 and 0 < group < 63, "bits, or a radix from 2 to 256 and a group_size, are due")
    require(radix**group < 2**63, "radix ** group_size must fit in int64")
    return radix, group, (radix**group - 1).bit_length()


def _grouped(digits: Array, size: int) -> Array:
    """The last axis, filled up with zeros and cut into groups."""
    groups = -(-digits.shape[-1] // size)
    padded = np.zeros((*digits.shape[:-1], groups * size), UINT64)
    padded[..., : digits.shape[-1]] = digits
    return padded.reshape(*digits.shape[:-1], groups, size)


def _number(digits: Array, base: int) -> Array:
    """Return the number that the digits along the last axis spell, the least significant first."""
    return np.asarray(digits @ base ** np.arange(digits.shape[-1], dtype=UINT64))


def _digits(numbers: Array, base: int, count: int) -> Array:
    """Return `count` digits of each number along the last axis, the least significant first."""
    digits = numbers.astype(UINT64)[..., None] // base ** np.arange(count, dtype=UINT64) % base
    return np.asarray(digits).reshape(*numbers.shape[:-1], numbers.shape[-1] * count)


def _along(axis: int, rows: Array, dtype: DType, unclear: Array) -> Bounds:
    result = Bounds.exactly(rows.astype(dtype)).undefined_where(unclear.any(-1, keepdims=True))
    return result.moved(lambda values: np.moveaxis(values, -1, axis))


@cache
def block_sizes() -> dict[str, tuple[int, int]]:
    """The elements and the bytes of a block of each format, from the table in the specification."""
    table = re.findall(
        r"\| (gguf:\w+) \| \w+ \| (\d+) \| (\d+) \|", onnx.defs.get_schema("DequantizePacked").doc or ""
    )
    return {name: (int(elements), int(size)) for name, elements, size in table}


def dequantize_packed(x: Bounds, *, format: str, shape: Sequence[int], output_dtype: int = 1) -> Bounds:
    """Decode the blocks with ONNX's reference evaluator, since the formats' codebooks ship only inside it."""
    from onnx.reference import ReferenceEvaluator

    dtype = dtype_of(output_dtype)
    require(dtype in NAMES and "float" in NAMES[dtype], "output_dtype must be a float of 16 bits or more")
    require(format in block_sizes(), f"there is no format {format!r}")
    elements, size = block_sizes()[format]
    require(shape and min(shape) >= 0 and not shape[-1] % elements, "each row must hold whole blocks")
    require(x.shape == (math.prod(shape) // elements * size,), "x must hold just the bytes of the blocks")
    holdable(shape)
    node = onnx.helper.make_node("DequantizePacked", ["x"], ["y"], format=format, shape=list(shape))
    (values,) = ReferenceEvaluator(node).run(None, {"x": x.lo})
    decoded = Bounds.exactly(np.asarray(values))
    unclear = np.repeat((x.lo < x.hi).reshape(-1, size).any(1), elements).reshape(shape)
    return convert(rounded(decoded.lo, decoded.hi, "mul", decoded), dtype).undefined_where(unclear)
