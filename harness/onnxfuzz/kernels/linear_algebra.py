"""Einsum, GroupedMatMul and Det."""

import re
from collections.abc import Sequence
from math import prod

import numpy as np

from onnxfuzz.kernels import integers
from onnxfuzz.kernels.allowances import ERRORS
from onnxfuzz.kernels.arithmetic import Terms, accumulator, narrowed, repeats, widened
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT64, FORMATS, LIMITS, Array
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.operands import broadcast, holdable, present, tractable
from onnxfuzz.kernels.reductions import terms_of

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_WORTH_PLANNING = 1 << 16
"""From this many multiplications on, NumPy is asked to find matrix products in an equation."""


def einsum(*given: Bounds | None, equation: str) -> Bounds:
    operands = present(given)
    equation, shape, count = _parse(equation, [x.shape for x in operands])
    holdable(shape)
    tractable(*shape, count)
    first = operands[0]
    if len(operands) == 1 and count == 1:
        return first.moved(lambda values: np.asarray(np.einsum(equation, values)))

    def contract(arrays: Sequence[Array]) -> Array:
        return np.asarray(np.einsum(equation, *arrays, optimize=prod(shape) * count > _WORTH_PLANNING))

    each = [terms_of(x) for x in operands]
    middle, size = contract([t.middle for t in each]), contract([t.size for t in each])
    exact = all(t.radius is None for t in each)
    # Any operands may be multiplied or summed first, so an overflow there may reach any element.
    large = np.prod([np.maximum(t.size.max(initial=0), 1) for t in each]) * count
    if not first.is_float:
        result = integers.total(Terms(middle, None, size, count, first.dtype))
        unsure = any(np.count_nonzero(x.lo != x.hi) for x in operands)
        return result.undefined_where(np.asarray(unsure or large > float(LIMITS[first.dtype][1])))
    # Between two contractions, a result may be stored in the tensor's dtype.
    staged = len(operands) > 2
    fmt = FORMATS[first.dtype if staged else accumulator(first.dtype)]
    radius = None if exact else np.abs(size - contract([np.abs(t.middle) for t in each]))
    if staged:
        stored = len(operands) * (size * fmt.unit + large * fmt.smallest)
        radius = stored if radius is None else radius + stored
    repetitive = all(repeats(t.size, tuple(range(t.size.ndim))) for t in each)
    terms = Terms(middle, radius, size, count + len(operands), first.dtype, repetitive)
    return terms.total_of(*operands).undefined_where(np.asarray(not large < fmt.largest / 2))


def _parse(equation: str, shapes: Sequence[tuple[int, ...]]) -> tuple[str, tuple[int, ...], int]:
    """The equation in its explicit form, the shape of the result, and the number of terms to an element."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    require(all(map(_TERM.fullmatch, [*terms, output])), "the equation is malformed")
    require(len(terms) == len(shapes), "the equation must have a term for each input")
    sizes: dict[str, int] = {}
    batches = []
    for term, shape in zip(terms, shapes, strict=True):
        head, dots, tail = term.partition("...")
        spare = len(shape) - len(head + tail)
        require(spare >= 0 if dots else spare == 0, f"the term {term!r} does not fit its input's rank")
        if dots:
            batches.append(shape[len(head) : len(head) + spare])
        for label, size in zip(head + tail, shape[: len(head)] + shape[len(head) + spare :], strict=True):
            if sizes.setdefault(label, size) != size:
                require(1 in (size, sizes[label]), f"the label {label} has two sizes")
                raise CannotJudge("the text lets only an ellipsis broadcast, and NumPy a label too")
    require(len(set(map(len, batches))) < 2, "every ellipsis must stand for as many axes")
    batch = broadcast(*batches)
    if not arrow:
        output = "..." + "".join(sorted(label for label in sizes if left.count(label) == 1))
    head, dots, tail = output.partition("...")
    kept = set(head + tail)
    require(len(kept) == len(head + tail) and kept <= sizes.keys(), "an output label is repeated or unknown")
    if batch and not dots:
        raise CannotJudge("it is open whether the axes of an ellipsis are summed")
    shape = (*(sizes[label] for label in head), *batch, *(sizes[label] for label in tail))
    return f"{left}->{output}", shape, prod([size for label, size in sizes.items() if label not in kept])


def grouped_matmul(
    x: Bounds, weights: Bounds, group_indices: Bounds, bias: Bounds | None = None, *, transB: int = 0
) -> Bounds:
    """output[m, i] = x[m] @ weights[group_indices[m, i]] + bias[group_indices[m, i]]."""
    require((x.ndim, weights.ndim, group_indices.ndim) == (2, 3, 2), "an operand has the wrong rank")
    weights = weights.moved(np.matrix_transpose) if transB else weights
    (groups, inner, columns), selected = weights.shape, group_indices.known()
    require(x.shape == (len(selected), inner), "the input does not fit the weights and the indices")
    require(bias is None or bias.shape == (groups, columns), "bias must have a row for each group")
    require(((selected >= 0) & (selected < groups)).all(), "a group index is out of range")
    affordable((*selected.shape, columns))
    tractable(*selected.shape, inner, columns)
    y = Bounds.anything((*selected.shape, columns), x.dtype)
    for group in np.unique(selected):
        at = np.nonzero(selected == group)
        terms = Terms.of(x[at[0]]).times(Terms.of(weights[group]))
        part = (terms if bias is None else terms.plus(Terms.of(bias[group]))).total()
        y.lo[at], y.hi[at] = part.lo, part.hi
    return y


def det(x: Bounds) -> Bounds:
    """Bound a determinant. Elimination with pivoting, or cofactors, give the exact one of a nearby matrix.

    A change of norm e moves each singular value by at most e, and the determinant is their product.
    """
    require(x.ndim >= 2 and x.shape[-1] == x.shape[-2], "X must hold square matrices")
    return narrowed(_determinant(widened(x)), x.dtype)


def _determinant(x: Bounds) -> Bounds:
    order, each, fmt = x.shape[-1], Terms.of(x), FORMATS[x.dtype]
    tractable(*x.shape, order, 16)
    largest = each.size.max((-2, -1), initial=0)
    # The pivots may be multiplied in any order.
    large = np.maximum(largest * order, 1) ** order
    unclear = ~(large < fmt.largest / 2)
    middle = np.where(unclear[..., None, None], 0, each.middle).astype(FLOAT64)
    singular = np.linalg.svd(middle, compute_uv=False).astype(fmt.wide)
    # Allow twice the usual (order + 2) roundings of each entry, as NumPy's own float64 result is no better.
    change = 4 * (order + 2) * ERRORS["sum", x.dtype].relative * np.linalg.norm(each.size, axis=(-2, -1))
    if each.radius is not None:
        change = change + np.linalg.norm(each.radius, axis=(-2, -1))
    value = np.linalg.det(middle).astype(fmt.wide)
    error = (singular + change[..., None]).prod(-1) - singular.prod(-1) + large * fmt.smallest_normal
    # A product of the pivots may be taken through their logarithms.
    error = error + np.abs(value * np.log(np.abs(value) + (value == 0))) * ERRORS["log", x.dtype].relative
    return Bounds(value - error, value + error, x.dtype).undefined_where(unclear | ~np.isfinite(error))
