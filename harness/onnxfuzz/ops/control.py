"""Operators that run graphs."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from onnxfuzz.case.containers import held_by, is_container
from onnxfuzz.case.model import Attrs, DType, Graph, Node
from onnxfuzz.kernels import control
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32, INT64, LIMITS, NAMES
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import spelled
from onnxfuzz.ops.nesting import edited


def _steps(site: Site, x: Value, *, same_shape: bool) -> list[Value]:
    """Add a few nodes on `x`, and return their results.

    The last result has the dtype of `x`, and its shape if `same_shape` is set. It may be `x` itself.
    """
    made, wanted = [], site.rng.choice((0, *[1] * 7, 2, 2, 2, 3))
    for _ in range(3 * wanted):
        result = site.extended(x)
        if result is not None:
            made.append(result)
            if result.dtype == x.dtype and (result.shape == x.shape or not same_shape):
                x, wanted = result, wanted - 1
        if not wanted:
            break
    return [*made, x]


def _cast(site: Site, x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else site.helper("Cast", x, to=np_dtype_to_tensor_dtype(dtype))


def _wanted(site: Site, count: int) -> tuple[bool, ...]:
    """Choose which outputs to name. The last is always named, since it tells how many there are."""
    return (*(site.rng.random() > 0.03 for _ in range(count - 1)), True)


def _draw_if(site: Site) -> Call:
    rng, x = site.rng, site.data(0, 4)
    cond = site.either(np.full(rng.choice(((), (), (1,), (1, 1))), rng.random() < 0.5))
    same_shape, count = site.opset < 11 or rng.random() < 0.6, rng.choice((1, 1, 1, 2, 3))
    branches = {}
    for name in ("then_branch", "else_branch"):
        with site.nested() as scope:
            results = [x]
            for _ in range(count):
                results.append(_steps(site, rng.choice(results), same_shape=same_shape)[-1])
            branches[name] = scope.graph(results[1:])
    return Call([cond], branches, _wanted(site, count))


def _below(site: Site, index: Value, limit: int) -> Value:
    index = _cast(site, index, INT64 if site.opset >= 9 else FLOAT32)
    return site.helper("Less", index, site.literal(limit, index.dtype))


def _tensors(values: list[Value]) -> list[Value]:
    return [x for x in values if not is_container(x.dtype)]


def _scan_outputs(site: Site, among: list[Value], *, needed: bool) -> list[Value]:
    return site.rng.choices(among, k=site.rng.choice((0, 1, 1, 2)) or needed)


def _draw_loop(site: Site) -> Call:
    rng, x = site.rng, site.data(0, 4)
    count = rng.choice((1, 1, 1, 2, 2, 3, 0 if site.opset >= 11 else 1))
    initial = [x, *(site.operand(x.shape if rng.random() < 0.7 else (), x.dtype) for _ in range(2))][:count]
    steps, roll = rng.choice((-1, 0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 7)), rng.random()
    counted, conditional = roll < 0.8, roll > 0.35
    stops = not counted or rng.random() < (0.5 if conditional else 0.04)
    most = LIMITS[INT64][1] if conditional and stops and rng.random() < 0.3 else steps
    trips = site.either(np.array(most, INT64)) if counted else None
    cond = site.either(np.array(rng.random() < 0.92)) if conditional else None
    with site.nested() as scope:
        index, going = scope.input((), INT64, np.array(0, INT64)), scope.input((), BOOL, np.array(True))
        carried = [scope.input(value.shape, value.dtype) for value in initial]
        others = [
            *carried,
            x,
            *([_cast(site, index, x.dtype)] if x.dtype in NAMES and x.dtype != BOOL else []),
        ]
        results, made = [], [index] if rng.random() < 0.2 else []
        for start in carried or [x]:
            if rng.random() < 0.5:
                other = rng.choice([value for value in others if value.shape in ((), start.shape)])
                start = site.extended(start, other) or start
            made += _steps(site, start, same_shape=rng.random() < 0.85)
            results.append(made[-1])
        if count > 1 and initial[0].shape == initial[1].shape and rng.random() < 0.3:
            results[:2] = results[1::-1]
        rows = _scan_outputs(site, _tensors(made) or [index], needed=not count)
        if stops:
            going = _below(site, index, rng.randrange(4))
        elif rng.random() < 0.7:
            going = site.helper("Identity", going)
        body = scope.graph([going, *results[:count], *rows])
    return Call([trips, cond, *initial], {"body": body}, _wanted(site, count + len(rows)))


def _scan_body(site: Site, states: list[Value], elements: list[Value]) -> Graph:
    """Build the body of a Scan. Only the shapes and dtypes of `states` and `elements` are used."""
    with site.nested() as scope:
        states, elements = ([scope.input(x.shape, x.dtype) for x in each] for each in (states, elements))
        merged = (site.extended(*elements) if len(elements) > 1 else None) or elements[0]
        made, results = _steps(site, merged, same_shape=False), []
        for state in states:
            made += _steps(site, site.extended(state, merged) or state, same_shape=True)
            results.append(made[-1])
        return scope.graph([*results, *_scan_outputs(site, _tensors(made), needed=not states)])


def _draw_scan(site: Site) -> Call:
    rng, batched = site.rng, site.opset < 9
    x = site.data(1 + batched, 4)
    if max(x.shape) > 8:
        x = site.operand(tuple(min(size, 4) for size in x.shape))
    rank = len(x.shape)
    axis = 1 if batched else 0 if rng.random() < 0.5 else rng.randrange(rank)
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    sequences = [x, x if rng.random() < 0.3 else site.operand(x.shape, x.dtype)][: rng.choice((1, 1, 2))]
    states = [site.operand(shape, x.dtype) for _ in range(rng.choice((0, 1, 1, 1, 2)))]
    lengths = [rng.randint(min(1, x.shape[axis]), x.shape[axis]) for _ in range(x.shape[0])]
    first = [site.literal(lengths) if rng.random() < 0.5 else None] if batched else []
    like = Value("", x.dtype, shape[batched:])
    body = _scan_body(site, [like] * len(states), [like] * len(sequences))
    rows = body.outputs[len(states) :]
    options: dict[str, Any] = {
        "directions" if batched else "scan_input_directions": [rng.randrange(2) for _ in sequences]
    }
    if rows and not batched:
        ranks = [len(port.shape or ()) + 1 for port in rows]
        options["scan_output_directions"] = [rng.randrange(2) for _ in rows]
        options["scan_output_axes"] = [
            _scan_axis(site, rng.randrange(n), n if port.shape else 0)
            for n, port in zip(ranks, rows, strict=True)
        ]
    attrs = {name: value for name, value in options.items() if rng.random() < 0.5}
    if not batched and (axis or rng.random() < 0.3):
        attrs["scan_input_axes"] = [_scan_axis(site, axis, rank) for _ in sequences]
    attrs |= {"body": body, "num_scan_inputs": len(sequences)}
    return Call([*first, *states, *sequences], attrs, _wanted(site, len(body.outputs)))


def _scan_axis(site: Site, axis: int, rank: int) -> int:
    return spelled(site, axis, rank) if site.opset >= 11 else axis


def _draw_sequence_map(site: Site) -> Call:
    rng, (dtype,) = site.rng, held_by(site.dtype)
    shape, length = tuple(site.size(4) for _ in range(rng.randint(0, 3))), rng.choice((1, 2, 2, 3))

    def sequence() -> Value:
        return site.helper("SequenceConstruct", *(site.operand(shape, dtype) for _ in range(length)))

    inputs = [sequence()]
    if rng.random() < 0.5:
        inputs.append(sequence() if rng.random() < 0.5 else site.operand(shape, dtype))
    with site.nested() as scope:
        elements = [scope.input(shape, dtype) for _ in inputs]
        merged = (site.extended(*elements) if len(elements) > 1 else None) or elements[0]
        made = _steps(site, merged, same_shape=False)
        body = scope.graph([made[-1], rng.choice(_tensors(made))][: rng.choice((1, 1, 2))])
    return Call(inputs, {"body": body}, _wanted(site, len(body.outputs)))


def _traits(attrs: Attrs) -> Iterator[str]:
    """Yield the unusual ways of writing a nested graph that a runtime must handle specially."""
    graphs = [value for value in attrs.values() if isinstance(value, Graph)]
    for trait, copied in _COPIES.items():
        if any(map(copied, graphs)):
            yield trait
    if any(port.shape is None for graph in graphs for port in (*graph.inputs, *graph.outputs)):
        yield "undeclared ranks"
    yield from (name for name, value in attrs.items() if type(value) is tuple and any(value))


def _repeated(graph: Graph) -> list[int]:
    names = [port.name for port in graph.outputs]
    return [position for position, name in enumerate(names) if name in names[:position]]


def _passed_on(graph: Graph) -> list[int]:
    inputs = {port.name for port in graph.inputs}
    return [position for position, port in enumerate(graph.outputs) if port.name in inputs]


_COPIES = {"repeated outputs": _repeated, "inputs as outputs": _passed_on}
"""Each function finds the outputs of a graph that are not the result of a node of their own."""


def _simpler(attrs: Attrs) -> Iterator[Attrs]:
    for copied in _COPIES.values():
        graphs = {name: g for name, g in attrs.items() if isinstance(g, Graph) and copied(g)}
        if graphs:
            yield {**attrs, **{name: _with_copies(g, copied(g)) for name, g in graphs.items()}}


def _with_copies(graph: Graph, positions: list[int]) -> Graph:
    nodes, outputs = list(graph.nodes), list(graph.outputs)
    for position in positions:
        name = outputs[position].name
        outputs[position] = outputs[position]._replace(name=f"{name}_as_{position}")
        nodes.append(Node("Identity", (name,), (outputs[position].name,), {}))
    return edited(graph, nodes=tuple(nodes), outputs=tuple(outputs))


_nesting = partial(Op, traits=_traits, simpler=_simpler)

OPS = [
    _nesting(
        "If",
        control.branch,
        _draw_if,
        "The results are those of then_branch if the condition holds, and else those of else_branch.",
        structural=(0,),
        dynamic=True,
    ),
    _nesting(
        "Loop",
        control.loop,
        _draw_loop,
        "The body runs up to M times and, if cond is given, while its condition holds. The results are the "
        "last carried values, and the scan outputs of all the iterations along a new first axis.",
        structural=(0, 1),
        dynamic=True,
    ),
    _nesting(
        "Scan",
        control.scan,
        _draw_scan,
        "The body runs once for each position along the scanned axes. The results are the last states, and "
        "the scan outputs of all the steps, joined along their axes in their directions.",
    ),
    _nesting(
        "SequenceMap",
        control.sequence_map,
        _draw_sequence_map,
        "Each result holds what the body gives for each element of the sequences, in their order.",
    ),
]
