"""Operators on sequences and optionals."""

import numpy as np

from onnxfuzz.case.containers import kind_of, optional_of, sequence_of
from onnxfuzz.kernels.bounds import Bounds, Parts
from onnxfuzz.kernels.casting import dtype_of
from onnxfuzz.kernels.dtypes import INT64, DType
from onnxfuzz.kernels.errors import InvalidOperands, affordable, require
from onnxfuzz.kernels.operands import axis_of, flags, present
from onnxfuzz.kernels.shapes import concat, reshaped

_PART_COST = 64
"""A tensor in a sequence costs about as much as this many elements."""


def sequence_empty(*, dtype: int = 1) -> Bounds:
    return Parts(sequence_of(dtype_of(dtype)), [])


def sequence_construct(*inputs: Bounds | None) -> Bounds:
    tensors = present(inputs)
    return Parts(sequence_of(tensors[0].dtype), tensors)


def sequence_length(sequence: Parts) -> Bounds:
    return Bounds.exactly(np.array(sequence.size, INT64))


def sequence_at(sequence: Parts, position: Bounds) -> Bounds:
    return sequence.parts[_place(position, sequence.size, sequence.size - 1)]


def sequence_insert(sequence: Parts, tensor: Bounds, position: Bounds | None = None) -> Bounds:
    require(sequence_of(tensor.dtype) == sequence.dtype, "the tensor must have the dtype of the sequence")
    at = sequence.size if position is None else _place(position, sequence.size, sequence.size)
    return Parts(sequence.dtype, [*sequence.parts[:at], tensor, *sequence.parts[at:]])


def sequence_erase(sequence: Parts, position: Bounds | None = None) -> Bounds:
    require(sequence.size, "the sequence is empty")
    at = sequence.size - 1 if position is None else _place(position, sequence.size, sequence.size - 1)
    return Parts(sequence.dtype, [*sequence.parts[:at], *sequence.parts[at + 1 :]])


def _place(position: Bounds, length: int, last: int) -> int:
    """Return a position in a sequence. Rank 1 is accepted, because ONNX's own test case has it."""
    require(position.size == 1, "position must be a scalar")
    at: int = position.known().item()
    require(-length <= at <= last, f"position {at} is out of range for {length} tensors")
    return at + length if at < 0 else at


def concat_from_sequence(sequence: Parts, *, axis: int, new_axis: int = 0) -> Bounds:
    flags(new_axis=new_axis)
    require(sequence.size, "the sequence is empty")
    if not new_axis:
        return concat(*sequence.parts, axis=axis)
    require(len({part.shape for part in sequence.parts}) == 1, "the tensors must have one shape")
    shape = sequence.parts[0].shape
    axis = axis_of(axis, len(shape) + 1)
    return concat(*(reshaped(part, (*shape[:axis], 1, *shape[axis:])) for part in sequence.parts), axis=axis)


def split_to_sequence(x: Bounds, split: Bounds | None = None, *, axis: int = 0, keepdims: int = 1) -> Bounds:
    flags(keepdims=keepdims)
    axis = axis_of(axis, x.ndim)
    size, lengths = x.shape[axis], 1 if split is None else split.known().tolist()
    require(split is None or split.ndim <= 1, "split must be a scalar or have rank 1")
    if isinstance(lengths, int):
        require(lengths > 0, "a scalar split must be positive")
        affordable((size // lengths, _PART_COST))
        lengths = [min(lengths, size - start) for start in range(0, size, lengths)]
    require(min(lengths, default=0) >= 0 and sum(lengths) == size, "the lengths must add up to the axis")
    ends = np.cumsum(lengths).tolist()
    squeezed = split is None and not keepdims
    pieces = [end - 1 if squeezed else slice(end - n, end) for n, end in zip(lengths, ends, strict=True)]
    return Parts(sequence_of(x.dtype), [x[(*(slice(None),) * axis, piece, ...)] for piece in pieces])


def optional(element: Bounds | None = None, *, type: DType | None = None) -> Bounds:
    if element is not None:
        require(type is None or type == element.dtype, "type must be that of the input")
        return Parts(optional_of(element.dtype), [element])
    if type is None:
        raise InvalidOperands("an input or a type is due")
    return Parts(optional_of(type), [])


def optional_has_element(x: Bounds | None = None) -> Bounds:
    return Bounds.exactly(np.array(x is not None and (kind_of(x.dtype) != "optional" or x.size > 0)))


def optional_get_element(x: Bounds) -> Bounds:
    if not (isinstance(x, Parts) and kind_of(x.dtype) == "optional"):
        return x
    require(x.size, "the optional is empty")
    return x.parts[0]
