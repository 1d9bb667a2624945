"""Generating more feeds for a model that is loaded anyway, since a run costs much less than a load.

Where the operators allow it, one pass of the kernels gives the bounds of all the feeds.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array, Case, Node
from onnxfuzz.generate.editor import Example, steering
from onnxfuzz.generate.rows import bounds_of_rows, cheap_to_vary
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.values import HARSH, ORDINARY
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.ops.evaluate import Expected, evaluate
from onnxfuzz.ops.registry import OPS

_ELEMENTS = 1500
"""A batch holds about this many output elements at most, unless loading is slow."""


class Feeds(NamedTuple):
    """`count` cases that differ only in their feeds. The first is `case` itself."""

    case: Case
    count: int  # type: ignore[assignment]
    stacks: list[Array]
    """For each input, its feeds stacked along a new first axis."""
    together: Expected | None
    """The result of one pass of the kernels over all the feeds, with the same first axis, or None."""
    varied: frozenset[str]
    """The inputs whose feeds differ."""
    evaluated: dict[int, Expected]
    """The expected results of the rows that have been asked for so far."""

    def at(self, row: int) -> Case:
        if not row:
            return self.case
        return self.case._replace(feeds=tuple([np.asarray(stack[row]) for stack in self.stacks]))

    def example(self, row: int) -> Example:
        case = self.at(row)
        if row not in self.evaluated:
            self.evaluated[row] = evaluate(case)
        return Example(case, self.evaluated[row])


def alone(case: Case, expected: Expected | None = None) -> Feeds:
    stacks = [feed[None] for feed in case.feeds]
    return Feeds(case, 1, stacks, None, frozenset(), {} if expected is None else {0: expected})


def more_feeds(
    source: Source, case: Case, most: int, most_apart: int, expected: Expected | None = None
) -> Feeds:
    """Return up to `most` cases if one pass of the kernels can bound them, and up to `most_apart` if not.

    `expected` is that of `case`, if it is known.
    """
    group = _more_feeds(source, case, most, most_apart, expected)
    if expected is not None:
        group.evaluated[0] = expected
    return group


def _more_feeds(source: Source, case: Case, most: int, most_apart: int, expected: Expected | None) -> Feeds:
    graph = case.graph
    shapes = [port.shape for port in graph.outputs]
    declared = all(shape is not None and None not in shape for shape in shapes)
    kinds = [op and op.batch for op in (OPS.get(node.key) for node in graph.nodes)]
    steers = steering(graph.nodes)
    free = [
        p.name not in steers and f.size > 0 and f.dtype in NAMES
        for p, f in zip(graph.inputs, case.feeds, strict=True)
    ]
    if declared and most > 1 and any(free):
        size = max([prod(shape) for shape in shapes] + [1])  # type: ignore[arg-type]
        count = min(most, max(_ELEMENTS // size, most_apart - 1))
        if count > 1 and all(kind == "elementwise" for kind in kinds) and not steers:
            return _elementwise(source, case, count, free)
        if count > 1 and len(kinds) == 1 and callable(kinds[0]):
            return _along_batch(source, case, min(count, max(most // 2, most_apart)), free, graph.nodes[0])
    if most > most_apart == 1 and source.max_nodes > 1 and expected is not None and any(free):
        return _downstream(source, Example(case, expected), most, free)
    count = min(most, most_apart)
    return _apart(source, case, count, free, 0.15) if count > 1 and any(free) else alone(case)


def _apart(source: Source, case: Case, count: int, free: list[bool], wild: float) -> Feeds:
    """Draw the feeds of `count` cases.

    `wild` is the share of batches with extreme values, which soon leave a long computation unjudged.
    """
    rng, draw = source.rng, source.values.draw
    harsh = rng.random() < wild
    pairs = rng.choice(("edges", "edges", "specials")) if rng.random() < wild else ""
    corner = rng.choice((0, -1))
    stacks = []
    for feed, redrawn in zip(case.feeds, free, strict=True):
        shape = (count, *feed.shape)
        if redrawn:
            stack = draw(shape, feed.dtype, rng.choice(HARSH if harsh else ORDINARY)).copy()
            if pairs:
                # Broadcasting pairs the operands' first elements with each other, and likewise their last.
                stack.reshape(count, -1)[:, corner] = draw((count,), feed.dtype, pairs)
            stack[0] = feed
        else:
            stack = np.repeat(feed[None], count, 0)
        stacks.append(stack)
    varied = [stack for stack, redrawn in zip(stacks, free, strict=True) if redrawn]
    if harsh or sum([stack.size for stack in varied]) < 6 * count:
        # Small or uniform feeds can repeat, so drop duplicate rows to count each case once.
        rows = list(
            {b"".join([s[row].tobytes() for s in varied]): row for row in range(count)[::-1]}.values()
        )
        if len(rows) < count:
            rows.sort()
            count, stacks = len(rows), [stack[rows] for stack in stacks]
    names = frozenset([port.name for port, redrawn in zip(case.graph.inputs, free, strict=True) if redrawn])
    return Feeds(case, count, stacks, None, names, {})


def _elementwise(source: Source, case: Case, count: int, free: list[bool]) -> Feeds:
    group = _apart(source, case, count, free, 0.35)
    graph, count, stacks = case.graph, group.count, group.stacks
    rank = max([values.ndim for values in (*case.feeds, *graph.constants.values())])
    together = Expected(graph.opset)
    for name, values in graph.constants.items():
        together.give(name, values)
    for port, stack in zip(graph.inputs, stacks, strict=True):
        together.give(port.name, stack.reshape(count, *(1,) * (rank + 1 - stack.ndim), *stack.shape[1:]))
    for node in graph.nodes:
        together.attempt(node)
    together.finish([port.name for port in graph.outputs])
    if together.outputs is None or any(x.ndim <= rank for x in together.outputs):
        return alone(case)
    together.outputs = tuple(
        [
            x
            if x.ndim - 1 == len(port.shape or ())
            else x[(slice(None), *(0,) * (rank - len(port.shape or ())))]
            for x, port in zip(together.outputs, graph.outputs, strict=True)
        ]
    )
    return group._replace(together=together)


def _downstream(source: Source, example: Example, most: int, free: list[bool]) -> Feeds:
    """Draw other feeds for the inputs that have only elementwise nodes downstream, in any graph."""
    case, outputs = example.case, example.expected.outputs or ()
    ports, cheap = case.graph.inputs, cheap_to_vary(case.graph)
    free = [redrawn and port.name in cheap for port, redrawn in zip(ports, free, strict=True)]
    count = min(most, _ELEMENTS // max(sum([x.size for x in outputs]), 1))
    if count < 2 or not any(free) or not outputs or any(x.dtype.names for x in outputs):
        return alone(case)
    # Avoid extreme values. They would leave the bounds loose, so each feed would be judged by regions.
    group = _apart(source, case, count, free, 0)
    stacks = {
        port.name: stack for port, stack, redrawn in zip(ports, group.stacks, free, strict=True) if redrawn
    }
    together = bounds_of_rows(example, stacks, group.count) if group.count > 1 else None
    return alone(case) if together is None else group._replace(together=together)


def _along_batch(source: Source, case: Case, count: int, free: list[bool], node: Node) -> Feeds:
    graph, describe = case.graph, OPS[node.key].batch
    assert callable(describe)
    input_axes, output_axes = describe(node.attrs)
    axes = {name: input_axes[i] for i, name in enumerate(node.inputs) if name and i in input_axes}
    shared = {name for i, name in enumerate(node.inputs) if i not in input_axes}
    free = [redrawn and port.name in axes for port, redrawn in zip(graph.inputs, free, strict=True)]
    if not any(free) or not shared.isdisjoint(axes):
        return alone(case)
    group = _apart(source, case, count, free, 0.05)
    count, stacks = group.count, group.stacks
    stacked = {port.name: stack for port, stack in zip(graph.inputs, stacks, strict=True)}
    together = Expected(graph.opset)
    for name, values in case.tensors().items():
        if name in axes:
            values = np.concatenate(stacked[name] if name in stacked else [values] * count, axes[name])
        together.give(name, values)
    together.attempt(node)
    together.finish([port.name for port in graph.outputs])
    if together.outputs is None:
        return alone(case)
    out = [output_axes[node.outputs.index(port.name)] for port in graph.outputs]
    together.outputs = tuple([_split(x, axis, count) for x, axis in zip(together.outputs, out, strict=True)])
    return group._replace(together=together)


def _split(x: Bounds, axis: int, count: int) -> Bounds:
    shape = (*x.shape[:axis], count, x.shape[axis] // count, *x.shape[axis + 1 :])
    order = (axis, *range(axis), *range(axis + 1, x.ndim + 1))
    return x.moved(lambda values: values.reshape(shape).transpose(order))
