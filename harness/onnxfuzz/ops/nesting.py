"""Edits that reach across scopes: renaming, binding a function to a call, and inlining."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from onnxfuzz.case.model import Array, Function, Graph, Node, Reference, walk


def with_graphs(node: Node, change: Callable[[Graph], Graph]) -> Node:
    """The node with each of its graphs changed."""
    graphs = node.graphs
    return (
        node._replace(attrs={**node.attrs, **{k: change(g) for k, g in graphs.items()}}) if graphs else node
    )


def edited(graph: Graph, **changes: Any) -> Graph:
    return replace(graph, serialised=None, **changes)


def names_in(nodes: Iterable[Node]) -> set[str]:
    """Every name that the nodes and their graphs define."""
    names: set[str] = set()
    for node in walk(nodes):
        names.update(node.outputs)
        for graph in node.graphs.values():
            names.update(graph.constants, [port.name for port in graph.inputs])
    return names


def reading_from(node: Node, names: Mapping[str, str]) -> Node:
    """The node with what it reads renamed, in its graphs too."""
    node = node._replace(inputs=tuple([names.get(name, name) for name in node.inputs]))
    return with_graphs(node, lambda graph: _reading_from(graph, names))


def _reading_from(graph: Graph, names: Mapping[str, str]) -> Graph:
    outer = {name: names[name] for name in graph.outer_names() if name in names}
    nodes = tuple([reading_from(node, outer) for node in graph.nodes])
    outputs = tuple([port._replace(name=outer.get(port.name, port.name)) for port in graph.outputs])
    return edited(graph, nodes=nodes, outputs=outputs)


def renamed(node: Node, names: Mapping[str, str]) -> Node:
    """The node with each of `names` replaced wherever it is defined or read."""

    def inside(graph: Graph) -> Graph:
        inputs, outputs = (
            tuple([port._replace(name=names.get(port.name, port.name)) for port in ports])
            for ports in (graph.inputs, graph.outputs)
        )
        constants = {names.get(name, name): values for name, values in graph.constants.items()}
        nodes = tuple([renamed(inner, names) for inner in graph.nodes])
        return edited(graph, nodes=nodes, inputs=inputs, constants=constants, outputs=outputs)

    inputs, outputs = (tuple([names.get(n, n) for n in each]) for each in (node.inputs, node.outputs))
    return with_graphs(node._replace(inputs=inputs, outputs=outputs), inside)


def called(function: Function, call: Node) -> list[Node]:
    """The body of a function with the call's attributes, and without the operands that the call omits."""
    attrs = {**function.attrs, **call.attrs}
    omitted = {name: "" for i, name in enumerate(function.inputs) if not any(call.inputs[i : i + 1])}

    def bound(node: Node) -> Node:
        given = {k: attrs.get(v.name) if isinstance(v, Reference) else v for k, v in node.attrs.items()}
        node = node._replace(attrs={name: value for name, value in given.items() if value is not None})
        return with_graphs(node, lambda graph: edited(graph, nodes=tuple(map(bound, graph.nodes))))

    return [reading_from(bound(node), omitted) for node in function.nodes]


def inlined(graph: Graph, index: int, branch: str | None = None) -> Graph:
    """The graph with an If replaced by "then_branch" or "else_branch", or a call by the function's body."""
    node = graph.nodes[index]
    if branch is not None:
        body = node.graphs[branch]
        return spliced(graph, index, body.nodes, body.constants, {}, [port.name for port in body.outputs])
    function = graph.function(node)
    assert function is not None
    operands = dict(zip(function.inputs, node.inputs, strict=False))
    result = spliced(graph, index, called(function, node), {}, operands, function.outputs)
    return edited(
        result, functions=functions_used(result.nodes, graph), opsets={**function.opsets, **graph.opsets}
    )


def without_calls(graph: Graph) -> Graph:
    """Inline the calls among the graph's own nodes, as runtimes do before they optimise. None may recurse."""
    while calls := [index for index, node in enumerate(graph.nodes) if graph.function(node)]:
        graph = inlined(graph, calls[0])
    return graph


def spliced(
    graph: Graph,
    index: int,
    nodes: Iterable[Node],
    constants: Mapping[str, Array],
    operands: Mapping[str, str],
    results: Iterable[str],
) -> Graph:
    """Replace one node of the graph by `nodes`. Their `results` become that node's outputs.

    `operands` maps the names that `nodes` read to names in the graph. Their own names are made unique.
    """
    nodes, others = list(nodes), graph.nodes[:index] + graph.nodes[index + 1 :]
    outputs = graph.nodes[index].outputs
    taken = {*names_in(others), *outputs, *graph.constants, *(port.name for port in graph.inputs)}
    own = (names_in(nodes) | set(constants)) - {""}
    names, made = dict(operands), {name for node in nodes for name in node.outputs}
    for name in sorted(own & taken):
        names[name] = next(new for n in count(1) if (new := f"{name}_{n}") not in taken and new not in own)
    copies = []
    for result, output in zip(results, outputs, strict=False):
        if output and result in made:
            names[result] = output
            made.remove(result)
        elif output:
            copies.append(Node("Identity", (names.get(result, result),), (output,), {}))
    inner = [renamed(node, names) for node in nodes]
    return edited(
        graph,
        nodes=(*others[:index], *inner, *copies, *others[index:]),
        constants={**graph.constants, **{names.get(name, name): x for name, x in constants.items()}},
    )


def functions_used(nodes: Iterable[Node], graph: Graph) -> tuple[Function, ...]:
    """Those of the graph's functions that `nodes` call, directly or not."""
    waiting, used = list(walk(nodes)) if graph.functions else [], set()
    for node in waiting:
        function = graph.function(node)
        if function is not None and id(function) not in used:
            used.add(id(function))
            waiting += walk(function.nodes)
    return tuple(function for function in graph.functions if id(function) in used)
