"""Reducers that remove or shrink nested graphs, functions and earlier runs."""

from collections.abc import Container, Iterator, Sequence
from itertools import product
from typing import TypeVar

import numpy as np

from onnxfuzz.case.dependencies import needed_for
from onnxfuzz.case.model import Array, Attrs, Case, Function, Graph, Node, Reference, walk
from onnxfuzz.generate.builder import trimmed
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.enclosing import nested_graphs, opened, passes_through, put_back
from onnxfuzz.ops.nesting import called, edited, inlined, with_graphs
from onnxfuzz.ops.registry import OPS
from onnxfuzz.triage.reducers.step import Reducer, Step

T = TypeVar("T")
_ANY = "AnyOperatorInFunction"
_MOST_PASSES = 6


def fewer_runs(example: Example) -> Iterator[Step]:
    case = example.case
    if not case.earlier:
        return
    yield "no earlier run", Editor.of(case._replace(earlier=()))
    for index, feeds in enumerate(case.earlier):
        yield "an earlier run alone", Editor.of(case._replace(feeds=feeds, earlier=()))
        if len(case.earlier) > 1:
            rest = case.earlier[:index] + case.earlier[index + 1 :]
            yield "one earlier run less", Editor.of(case._replace(earlier=rest))


def less_nesting(example: Example) -> Iterator[Step]:
    """Replace a node by its function's body, by one branch, or by one iteration of its body."""
    case = example.case
    for index, node in enumerate(case.graph.nodes):
        if case.graph.function(node) is not None:
            yield "a function inlined", _editor(case, inlined(case.graph, index))
        for name in node.graphs:
            if node.key == "If":
                yield f"{name} in place of the If", _editor(case, inlined(case.graph, index, name))
            passes = list(passes_through(Editor.of(case), index, name))
            for inner in (*passes[:_MOST_PASSES], *passes[_MOST_PASSES:][-1:]):
                yield f"only {name} of the {node.op}", inner


def plainer_functions(example: Example) -> Iterator[Step]:
    """Simplify a function that the failure needs.

    It gets fewer results and nodes, no attribute references, and a clear name.
    """
    graph = example.case.graph
    calls = [(index, node, old) for index, node in enumerate(graph.nodes) if (old := graph.function(node))]
    if calls and calls[0][1].op != _ANY:
        yield from _any_function(example.case)
    for index, call, old in calls if len(calls) == 1 and calls[0][1].op != _ANY else ():
        inner = _results_in(old, call, example)
        for words, function in _plainer_bodies(old, call, inner):
            editor = Editor.of(example.case)
            names = dict(zip(old.outputs, call.outputs, strict=False))
            operands = dict(zip(old.inputs, call.inputs, strict=False))
            for name in [name for name in function.inputs if name in inner]:
                operands[name] = editor.name("x")
                editor.tensors[operands[name]] = inner[name]
                editor.fed.add(operands[name])
            inputs = trimmed([operands.get(name, "") for name in function.inputs])
            outputs = tuple(names.get(name) or editor.name("y") for name in function.outputs)
            attrs = {name: value for name, value in call.attrs.items() if name in function.attrs}
            editor.nodes[index] = Node(function.name, inputs, outputs, attrs, function.domain)
            others = [name for name in editor.outputs if name not in call.outputs]
            editor.functions = tuple(function if one is old else one for one in graph.functions)
            editor.outputs = [*others, *outputs]
            yield words, editor


def _results_in(function: Function, call: Node, example: Example) -> dict[str, Array]:
    """Return the values that the nodes of a function compute in this call, as far as our kernels get."""
    editor, known = Editor.of(example.case), example.expected.values
    operands = zip(function.inputs, call.inputs, strict=False)
    editor.tensors = {name: np.asarray(known[given].pick()) for name, given in operands if given in known}
    editor.nodes = called(function, call)
    values = editor.evaluate().values
    return {name: np.asarray(x.pick()) for name, x in values.items() if name not in function.inputs}


def _any_function(case: Case) -> Iterator[Step]:
    """Try a function of one node, in case any body would fail.

    The node's attribute is in turn its own, given by the call, a default, or missing.
    """
    by_reference = {"axis": Reference("a", "INT")}
    ways: list[tuple[Attrs, Attrs, Attrs]] = [
        ({}, {}, {}),
        (by_reference, {"a": None}, {"a": 0}),
        (by_reference, {"a": 0}, {}),
        (by_reference, {"a": None}, {}),
    ]
    for (attrs, defaults, given), op in product(ways, ("Flatten", "Softmax")):
        editor = Editor(case.graph.opset, case.options)
        body = (Node(op, ("x",), ("y",), attrs),)
        editor.functions = (Function(_ANY, "local", ("x",), ("y",), body, defaults, editor.opset),)
        editor.nodes, editor.outputs = [Node(_ANY, ("x",), ("y",), given, "local")], ["y"]
        editor.tensors, editor.fed = {"x": np.ones((1, 2), np.float32)}, {"x"}
        yield "any function", editor


def _plainer_bodies(function: Function, call: Node, known: Container[str]) -> Iterator[tuple[str, Function]]:
    """`known` holds the results in the body that the caller could pass in."""

    def tidied(nodes: Sequence[Node], outputs: tuple[str, ...], more: Sequence[str] = ()) -> Function:
        kept, needed = needed_for(nodes, outputs)
        used = {x.name for node in walk(kept) for x in node.attrs.values() if isinstance(x, Reference)}
        return function._replace(
            name=f"{kept[-1].op if kept and kept[-1].key in OPS else 'Call'}InFunction",
            inputs=tuple(name for name in (*function.inputs, *more) if name in needed),
            outputs=outputs,
            nodes=tuple(kept),
            attrs={name: value for name, value in function.attrs.items() if name in used},
        )

    for node in function.nodes:
        shorter = tidied(function.nodes, tuple(filter(None, node.outputs)))
        if len(shorter.nodes) < len(function.nodes):
            yield f"the function ends at {node.op}", shorter
    for node in function.nodes:
        results, others = [*filter(None, node.outputs)], [one for one in function.nodes if one is not node]
        outputs = tuple(name for name in function.outputs if name not in results)
        # A Constant node is how a function holds a leaf, so it is as plain as an input.
        if outputs and node.op != "Constant" and all(name in known for name in results):
            yield f"the result of {node.op} is passed to the function", tidied(others, outputs, results)
    for at, (node, bound) in enumerate(zip(function.nodes, called(function, call), strict=True)):
        if any(isinstance(value, Reference) for value in node.attrs.values()):
            nodes = (*function.nodes[:at], node._replace(attrs=bound.attrs), *function.nodes[at + 1 :])
            yield f"{node.op} has its own attributes", tidied(nodes, function.outputs)
    if (named := tidied(function.nodes, function.outputs)).name != function.name:
        yield "the function is named after its last node", named


def _editor(case: Case, graph: Graph) -> Editor:
    return Editor.of(case._replace(graph=graph))


def plainer_control(example: Example) -> Iterator[Step]:
    """Drop outputs of the nodes that have nested graphs, and lower the iteration counts of loops."""
    for index, node in enumerate(example.case.graph.nodes):
        for words, plainer in _fewer_results(node) if node.graphs else ():
            editor = Editor.of(example.case)
            editor.nodes[index] = plainer
            editor.outputs = [
                name for name in editor.outputs if name in plainer.outputs or name not in node.outputs
            ]
            yield words, editor
        trips = example.expected.values.get(node.inputs[0]) if node.key == "Loop" and node.inputs else None
        for count in (1, 2) if trips is not None and trips.size == 1 else ():
            if trips is not None and count < trips.lo.item():
                editor = Editor.of(example.case)
                name = editor.name("c")
                editor.tensors[name] = np.array(count, np.int64)
                editor.nodes[index] = node._replace(inputs=(name, *node.inputs[1:]))
                yield f"at most {count} iterations", editor


def _fewer_results(node: Node) -> Iterator[tuple[str, Node]]:
    """Yield the node without each output in turn, and without the matching loop-carried input."""
    # How many of the node's inputs, the body's inputs and the body's outputs come before the carried ones.
    lead = {"Loop": (2, 2, 1)}.get(node.key, (0, 0, 0))
    carried = {"Loop": len(node.inputs) - 2, "Scan": len(node.inputs) - node.attrs.get("num_scan_inputs", 0)}
    for position in range(len(node.outputs)) if len(node.outputs) > 1 else ():
        state = position < carried.get(node.key, 0)

        def without(graph: Graph, position: int = position, state: bool = state) -> Graph:
            inputs = _without(graph.inputs, lead[1] + position) if state else graph.inputs
            return _pruned(edited(graph, inputs=inputs, outputs=_without(graph.outputs, lead[2] + position)))

        inputs = _without(node.inputs, lead[0] + position) if state else node.inputs
        attrs = {
            key: _without(value, position - carried["Scan"])
            if key.startswith("scan_output") and not state
            else value
            for key, value in node.attrs.items()
        }
        fewer = node._replace(
            inputs=inputs,
            outputs=_without(node.outputs, position),
            attrs={k: v for k, v in attrs.items() if v != ()},
        )
        yield f"{node.op} has one output less", with_graphs(fewer, without)


def _without(items: Sequence[T], position: int) -> tuple[T, ...]:
    return (*items[:position], *items[position + 1 :])


def _pruned(graph: Graph) -> Graph:
    nodes, needed = needed_for(graph.nodes, [port.name for port in graph.outputs])
    return edited(
        graph, nodes=tuple(nodes), constants={n: x for n, x in graph.constants.items() if n in needed}
    )


def inside(example: Example, reducers: Sequence[Reducer]) -> Iterator[Step]:
    """Apply `reducers` inside each nested graph, at any depth."""
    for index, name in nested_graphs(example.case.graph.nodes):
        inner = opened(Editor.of(example.case), index, name)
        if inner is None:
            continue
        before, size = list(inner.outputs), _size(example.case.graph.nodes[index].graphs[name])
        body = inner.seal()
        steps = [
            *(reducer(body) for reducer in (less_nesting, plainer_control, *reducers)),
            inside(body, reducers),
        ]
        for words, edit in (step for each in steps for step in each):
            editor = Editor.of(example.case)
            # An edit of a tensor from the outer scope is lost, so check that the graph really got smaller.
            if put_back(editor, index, name, before, edit) and _size(editor.nodes[index].graphs[name]) < size:
                yield f"in {name}, {words}", editor


def _size(graph: Graph) -> tuple[int, int]:
    nodes = list(graph.all_nodes())
    calls = sum(node.key not in OPS for node in nodes)
    return calls, sum(
        8 * (1 + (node.op != "Identity")) + len(node.attrs) + len(node.inputs) + len(node.outputs)
        for node in nodes
    )
