"""A model without its doubtful graphs that never run. Running it shows whether they cause an error."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from onnxfuzz.case.model import UNTYPED, Case, Function, Graph, Node
from onnxfuzz.generate.editor import Editor
from onnxfuzz.ops.evaluate import NEVER_RUN, Expected
from onnxfuzz.ops.nesting import edited, functions_used, with_graphs

_Passes = Mapping[int, Sequence[Expected]]
"""The scope of each pass through each nested graph, by the identity of that graph's `constants`.

Calling a function copies the graphs in it, but the copies keep that mapping.
"""


def without_dead_graphs(case: Case) -> Case | None:
    """Replace each doubtful graph that never runs, at any depth. Return None if the case meets none.

    A branch is replaced by a copy of the other one, and a loop's body by one that does nothing.
    """
    functions: list[Function] = []
    nodes = _unshared(case.graph.nodes, case.graph, functions)
    graph = edited(case.graph, nodes=nodes, functions=tuple(functions))
    with np.errstate(all="ignore"):
        expected = Editor.of(case._replace(graph=graph)).evaluate(scopes=True)
    if all(hazard != NEVER_RUN for _, hazard in expected.hazards):
        return None
    passes = defaultdict[int, list[Expected]](list)
    for nested, scopes in (expected.scopes or {}).items():
        passes[id(nested.constants)] += scopes
    bodies = tuple([function._replace(nodes=_cleared(function.nodes, passes)) for function in functions])
    graph = edited(graph, nodes=_cleared(nodes, passes), functions=bodies)
    return case._replace(graph=edited(graph, functions=functions_used(graph.nodes, graph)))


def _unshared(nodes: Sequence[Node], model: Graph, functions: list[Function]) -> tuple[Node, ...]:
    """Give each node its own graphs, and each call its own function, which is added to `functions`.

    A branch may run in one call of a function and not in another.
    """

    def own(graph: Graph) -> Graph:
        return edited(graph, nodes=_unshared(graph.nodes, model, functions), constants=dict(graph.constants))

    def separate(node: Node) -> Node:
        if function := model.function(node):
            body = _unshared(function.nodes, model, functions)
            node = node._replace(op=f"{node.op}_{len(functions)}")
            functions.append(function._replace(name=node.op, nodes=body))
        return with_graphs(node, own)

    return tuple(map(separate, nodes))


def _cleared(nodes: Sequence[Node], passes: _Passes) -> tuple[Node, ...]:
    def clear(node: Node) -> Node:
        graphs = list(node.graphs.values())
        sound = [graph for graph in graphs if _is_sound(graph, passes[id(graph.constants)])]
        if node.key == "If" and len(sound) == 1:
            node = with_graphs(node, lambda _: sound[0])
        elif node.key in ("Loop", "Scan") and not sound:
            node = with_graphs(node, lambda body: _idle(node, body))
        return with_graphs(node, lambda graph: edited(graph, nodes=_cleared(graph.nodes, passes)))

    return tuple(map(clear, nodes))


def _is_sound(graph: Graph, scopes: Sequence[Expected]) -> bool:
    """Whether the graph ran, or would have given its declared outputs without a hazard."""

    def clean(scope: Expected) -> bool:
        values = scope.values
        given = all(p.name in values and p.dtype in (values[p.name].dtype, UNTYPED) for p in graph.outputs)
        return (
            given and not scope.hazards and all(any(map(values.__contains__, n.outputs)) for n in graph.nodes)
        )

    return any(scope.live for scope in scopes) or (bool(scopes) and all(map(clean, scopes)))


def _idle(node: Node, body: Graph) -> Graph:
    """A body that passes its state on, and gives zeros for its scan outputs."""
    scanned = node.attrs.get("num_scan_inputs")
    state = body.inputs[:-scanned] if isinstance(scanned, int) else body.inputs[1:]
    # The state keeps the declarations of the inputs, because those of the outputs may be what is doubtful.
    declared = [*state, *body.outputs[len(state) :]]
    outputs = [port._replace(name=f"{port.name}/idle{i}") for i, port in enumerate(declared)]
    nodes = [Node("Identity", (a.name,), (b.name,), {}) for a, b in zip(state, outputs, strict=False)]
    for port in outputs[len(state) :]:
        shape = [size if isinstance(size, int) else 1 for size in port.shape or ()]
        dtype = np.float32 if port.dtype == UNTYPED else port.dtype
        zeros = np.full(shape, "" if port.dtype.hasobject else 0, dtype)
        nodes.append(Node("Constant", (), (port.name,), {"value": zeros}))
    return edited(body, nodes=tuple(nodes), constants={}, outputs=tuple(outputs))
