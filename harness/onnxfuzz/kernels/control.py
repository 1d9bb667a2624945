"""Operators that run graphs: If, Loop, Scan and SequenceMap."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np

from onnxfuzz.case.containers import kind_of, optional_of, sequence_of
from onnxfuzz.case.model import Graph, Port
from onnxfuzz.kernels.bounds import Bounds, Parts, either, joined
from onnxfuzz.kernels.dtypes import BOOL, INT64
from onnxfuzz.kernels.errors import CannotJudge, TooLarge, Uncertain, affordable, require
from onnxfuzz.kernels.operands import axis_of, listed, present

_PASS = 1 << 11
"""What one pass through a body costs at least, in elements."""
_FOREVER = 2**63 - 1


class Body(Protocol):
    """A graph, with the values of the scopes around it."""

    graph: Graph

    def __call__(self, *inputs: Bounds) -> list[Bounds]: ...

    def skip(self, *inputs: Bounds) -> list[Bounds] | None:
        """Return what the graph would give, if known, when it is not run.

        A runtime may still check or fold it.
        """


def _single(x: Bounds, name: str) -> Bounds:
    require(x.size == 1, f"{name} must have one element")
    return x


def branch(cond: Bounds, *, then_branch: Body, else_branch: Body, opset: int, outputs: int) -> list[Bounds]:
    _single(cond, "cond")
    for body in (then_branch, else_branch):
        require(len(body.graph.outputs) == outputs, "each branch must have as many outputs as the node")
    taken, other = (then_branch, else_branch) if cond.hi.item() else (else_branch, then_branch)
    certain = cond.lo.item() == cond.hi.item()
    results, others = taken(), other.skip() if certain else other()
    if others is None:
        return results
    require([x.dtype for x in results] == [x.dtype for x in others], "the branches give different types")
    alike = [x.shape for x in results] == [x.shape for x in others]
    require(alike or opset >= 11, "the branches give different shapes")
    if not (certain or alike):
        raise Uncertain("the condition is not certain, and the branches give different shapes")
    return results if certain else list(map(either, results, others))


def loop(
    trips: Bounds | None = None, cond: Bounds | None = None, *initial: Bounds | None, body: Body, outputs: int
) -> list[Bounds]:
    carried, ports = present(initial), body.graph.outputs
    count = len(carried)
    require(len(ports) == 1 + outputs >= 1 + count, "the body must give a condition, and each output")
    most = _FOREVER if trips is None else _single(trips, "M").known().item()
    going = Bounds.exactly(np.array(True)) if cond is None else _single(cond, "cond")
    rows: list[list[Bounds]] = []
    try:
        while len(rows) < most and (cond is None or going.known().item()):
            affordable((len(rows), max(_PASS, sum(x.size for x in rows[-1]) if rows else 0)))
            going, *results = body(Bounds.exactly(np.array(len(rows), INT64)), going, *carried)
            require(going.dtype == BOOL, "the body's condition must be boolean")
            _single(going, "the body's condition")
            carried = list(map(_carried_on, carried, results))
            rows.append(results[count:])
    except CannotJudge:
        _bounded(most)
        raise
    if rows:
        return [*carried, *(_stacked(column, 0) for column in zip(*rows, strict=True))]
    skipped = body.skip(Bounds.exactly(np.array(0, INT64)), going, *carried) or []
    for old, new in zip(carried, skipped[1:], strict=False):
        _carried_on(old, new)
    return [*carried, *(_no_rows(port, 0) for port in ports[1 + count :])]


def _bounded(most: int) -> None:
    """Raise `TooLarge` if a loop that we cannot follow may run for long, so it is not taken to end soon."""
    if most > _PASS:
        raise TooLarge("it is not known when the loop ends") from None


def _carried_on(old: Bounds, new: Bounds) -> Bounds:
    """Check that a carried value keeps its type. An optional may become its element, and the reverse."""
    wrapped = old.dtype == optional_of(new.dtype) or new.dtype == optional_of(old.dtype)
    require(old.dtype == new.dtype or wrapped, "a carried value changes its type")
    return new


def _stacked(rows: Sequence[Bounds], axis: int) -> Bounds:
    require(not isinstance(rows[0], Parts), "a scan output must be a tensor")
    require(len({row.shape for row in rows}) == 1, "a scan output changes its shape")
    return joined(partial(np.stack, axis=axis_of(axis, rows[0].ndim + 1)), list(rows))


def _no_rows(port: Port, axis: int) -> Bounds:
    sizes = [size for size in port.shape or () if isinstance(size, int)]
    if port.shape is None or len(sizes) != len(port.shape):
        raise CannotJudge("the body never runs, and does not declare the shape of a scan output")
    sizes.insert(axis_of(axis, len(sizes) + 1), 0)
    affordable(sizes)
    return Bounds.anything(tuple(sizes), port.dtype)


def scan(
    *inputs: Bounds | None,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None = None,
    scan_input_directions: Sequence[int] | None = None,
    scan_output_axes: Sequence[int] | None = None,
    scan_output_directions: Sequence[int] | None = None,
    directions: Sequence[int] | None = None,
    opset: int,
    outputs: int,
) -> list[Bounds]:
    operands = present(inputs[opset < 9 :])
    count = len(operands) - num_scan_inputs
    require(0 <= count < len(operands), "num_scan_inputs is out of range")
    require(len(body.graph.outputs) == outputs >= count, "the body must give each output")
    backward = _directions(directions if opset < 9 else scan_input_directions, num_scan_inputs)
    if opset < 9:
        return _scan_batch(inputs[0], operands[:count], operands[count:], backward, body)
    axes = _one_each(scan_input_axes, num_scan_inputs)
    sequences = [
        x.moved(partial(np.moveaxis, source=axis_of(axis, x.ndim), destination=0))[:: -1 if back else 1]
        for x, axis, back in zip(operands[count:], axes, backward, strict=True)
    ]
    states, rows = _steps(operands[:count], sequences, body)
    prepended, axes = (
        _directions(scan_output_directions, outputs - count),
        _one_each(scan_output_axes, outputs - count),
    )
    if not rows:
        return [*states, *map(_no_rows, body.graph.outputs[count:], axes)]
    columns = zip(zip(*rows, strict=True), prepended, axes, strict=True)
    return [*states, *(_stacked(column[:: -1 if back else 1], axis) for column, back, axis in columns)]


def _one_each(values: Sequence[int] | None, count: int) -> Sequence[int]:
    require(values is None or len(values) == count, "an attribute must have one value for each operand")
    return (0,) * count if values is None else values


def _directions(values: Sequence[int] | None, count: int) -> Sequence[int]:
    require(set(values or ()) <= {0, 1}, "a direction must be 0 or 1")
    return _one_each(values, count)


def _steps(
    states: list[Bounds], sequences: list[Bounds], body: Body
) -> tuple[list[Bounds], list[list[Bounds]]]:
    """The last states, and the scan outputs of each step along the first axis of `sequences`."""
    steps, count, rows = sequences[0].shape[0], len(states), []
    require(all(x.shape[0] == steps for x in sequences), "the scan inputs differ in length")
    if not steps and (
        results := body.skip(*states, *(Bounds.anything(x.shape[1:], x.dtype) for x in sequences))
    ):
        _keeps(states, results)
    for step in range(steps):
        results = body(*states, *(x[step, ...] for x in sequences))
        _keeps(states, results)
        affordable((steps, max(_PASS, sum(x.size for x in results[count:]))))
        states = results[:count]
        rows.append(results[count:])
    return states, rows


def _keeps(states: list[Bounds], results: list[Bounds]) -> None:
    kept = all((a.dtype, a.shape) == (b.dtype, b.shape) for a, b in zip(states, results, strict=False))
    require(kept, "a state changes its type or its shape")


def _scan_batch(
    lengths: Bounds | None, states: list[Bounds], sequences: list[Bounds], backward: Sequence[int], body: Body
) -> list[Bounds]:
    """Scan at opset 8, where every tensor has a batch axis.

    A scan output is undefined past its row's length.
    """
    require(all(x.ndim >= 2 for x in sequences) and all(x.ndim for x in states), "an input lacks an axis")
    batch, steps = sequences[0].shape[:2]
    require(all(x.shape[:2] == (batch, steps) for x in sequences), "the scan inputs differ in size")
    require(all(x.shape[0] == batch for x in states), "the batch sizes differ")
    counts = [steps] * batch if lengths is None else listed(lengths, "sequence_lens")
    require(len(counts) == batch and all(0 <= n <= steps for n in counts), "a length is out of range")
    if not batch or 0 in counts:
        raise CannotJudge("a row of the batch has no step")
    affordable((batch, steps, _PASS))
    results = []
    for row, length in enumerate(counts):
        own = [x[row, :length][:: -1 if back else 1] for x, back in zip(sequences, backward, strict=True)]
        last, rows = _steps([x[row, ...] for x in states], own, body)
        rows += [[Bounds.anything(x.shape, x.dtype) for x in rows[0]]] * (steps - length)
        results.append([*last, *(_stacked(column, 0) for column in zip(*rows, strict=True))])
    return [_stacked(column, 0) for column in zip(*results, strict=True)]


def sequence_map(first: Bounds, *others: Bounds | None, body: Body, outputs: int) -> list[Bounds]:
    operands, ports = [first, *present(others)], body.graph.outputs
    require(len(ports) == outputs, "the body must give each output")
    require(
        all(x.size == first.size for x in operands if isinstance(x, Parts)), "the sequences differ in length"
    )
    affordable((first.size, _PASS))
    rows = [body(*(x.parts[i] if isinstance(x, Parts) else x for x in operands)) for i in range(first.size)]
    dtypes = [x.dtype for x in (rows[0] if rows else ports)]
    require(all(kind_of(dtype) == "tensor" for dtype in dtypes), "the body must give tensors")
    if not rows and any(not dtype.itemsize for dtype in dtypes):
        raise CannotJudge("the body never runs, and does not declare its types")
    return [Parts(sequence_of(dtype), [row[i] for row in rows]) for i, dtype in enumerate(dtypes)]
