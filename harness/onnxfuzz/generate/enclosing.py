"""Moving nodes into a function or a nested graph, and opening a nested graph as a case of its own."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.case.containers import is_container
from onnxfuzz.case.model import Function, Graph, Node, Port, Reference, reads
from onnxfuzz.generate.editor import Editor, steering
from onnxfuzz.kernels.dtypes import BOOL, INT64, NAMES
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.nesting import edited, names_in, renamed
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import attribute_kind, signature

_DOMAIN = "local"
_REFERABLE = ("INT", "INTS", "FLOAT", "FLOATS", "STRING")


class _Run(NamedTuple):
    """Consecutive nodes of a case."""

    place: slice
    nodes: list[Node]
    operands: list[str]
    results: list[str]
    """The results that a later node or the graph's outputs need."""


def _some_nodes(rng: Random, editor: Editor) -> _Run:
    count = len(editor.nodes)
    start = rng.randrange(count) if rng.random() < 0.6 else 0
    place = slice(start, rng.randint(start + 1, count) if rng.random() < 0.6 else count)
    nodes = editor.nodes[place]
    made = [name for node in nodes for name in node.outputs if name]
    wanted = {*editor.outputs, *(name for node in editor.nodes[place.stop :] for name in reads(node))}
    operands = dict.fromkeys(name for node in nodes for name in reads(node) if name not in made)
    return _Run(place, nodes, list(operands), [name for name in made if name in wanted])


def outline(rng: Random, editor: Editor) -> bool:
    """Move some nodes into a new function, and call it. Return False if that is not possible."""
    run, steers = _some_nodes(rng, editor), steering(editor.nodes)
    constant = [n for n in run.operands if n in editor.tensors and n not in editor.fed and editor.opset >= 9]
    inside = [name for name in constant if editor.tensors[name].dtype in NAMES and rng.random() < 0.5]
    # Put data first, because `steering` treats only a call's first operand as data.
    operands = sorted([name for name in run.operands if name not in inside], key=steers.__contains__)
    if not run.results or not operands or operands[0] in steers:
        return False
    given: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    omitted: list[str] = []
    nodes = [Node("Constant", (), (name,), {"value": editor.tensors[name]}) for name in inside]
    nodes += [_parameterised(rng, editor, node, given, defaults, omitted) for node in run.nodes]
    # Reuse the caller's names for other tensors, which a runtime that inlines must keep apart.
    own = sorted({*names_in(nodes), *operands} - {""})
    names = dict(zip(own, rng.sample(own, len(own)) if rng.random() < 0.5 else own, strict=True))
    function = Function(
        f"f{len(editor.functions)}_{editor.name('')}",
        _DOMAIN,
        (*(names[name] for name in operands), *omitted),
        tuple(names[name] for name in run.results),
        tuple(renamed(node, names) for node in nodes),
        defaults,
        editor.opset,
    )
    editor.functions += (function,)
    editor.taken |= names_in(run.nodes)
    calls = [Node(function.name, tuple(operands), tuple(run.results), given, _DOMAIN)]
    if rng.random() < 0.2:
        calls.append(calls[0]._replace(outputs=tuple(editor.name("t") for _ in run.results)))
        editor.outputs = [*editor.outputs, *calls[1].outputs]
    editor.nodes[run.place] = calls
    return True


def _parameterised(
    rng: Random,
    editor: Editor,
    node: Node,
    given: dict[str, Any],
    defaults: dict[str, Any],
    omitted: list[str],
) -> Node:
    """Take some of the node's attributes from the call or a default.

    The node may also get an operand that the call omits.
    """
    sig = signature(OPS[node.key], editor.opset) if node.key in OPS else None
    attrs = dict(node.attrs)
    for name, kind in sig.kinds.items() if sig else ():
        value, parameter = attrs.get(name), f"a{len(defaults)}"
        if kind in _REFERABLE and rng.random() < (
            0.08 if value is None else 0.4 * (attribute_kind(value) == kind)
        ):
            attrs[name], defaults[parameter] = Reference(parameter, kind), None
            if value is not None:
                (given if rng.random() < 0.7 else defaults)[parameter] = value
    inputs = node.inputs
    if sig and len(inputs) < len(sig.inputs) and sig.inputs[len(inputs)].optional and rng.random() < 0.3:
        omitted.append(editor.name("v"))
        inputs += (omitted[-1],)
    return node._replace(inputs=inputs, attrs=attrs)


def enclose(rng: Random, editor: Editor, expected: Expected, op: str) -> bool:
    """Move some nodes into both branches of an If, or the body of a Loop.

    Return False if that is not possible.
    """
    run = _some_nodes(rng, editor)
    results = [expected.values.get(name) for name in run.results]
    values = [x for x in results if x is not None and x.dtype in NAMES]
    if not values or len(values) < len(results):
        return False
    names = {name: editor.name("t") for node in run.nodes for name in node.outputs if name}
    editor.taken |= {*names, *names.values()}
    nodes = tuple(renamed(node, names) for node in run.nodes)
    ports = [
        Port(names[name], x.dtype, (None,) * x.ndim) for name, x in zip(run.results, values, strict=True)
    ]
    if op == "If":
        operands, graph = [np.array(rng.random() < 0.5)], Graph(nodes, (), {}, tuple(ports), editor.opset)
        attrs = {"then_branch": graph, "else_branch": edited(graph)}
    else:
        operands = [
            np.array(rng.choice((1, 2)), INT64),
            np.array(True),
            *(np.zeros(x.shape, x.dtype) for x in values),
        ]
        formal = [Port(editor.name("v"), INT64, ()), Port(editor.name("v"), BOOL, ())]
        formal += [port._replace(name=editor.name("v")) for port in ports]
        going = formal[1]._replace(name=editor.name("t"))
        nodes += (Node("Identity", (formal[1].name,), (going.name,), {}),)
        attrs = {"body": Graph(nodes, tuple(formal), {}, (going, *ports), editor.opset)}
    leaves = {editor.name("x"): x for x in operands}
    editor.tensors.update(leaves)
    editor.fed.update(name for name in leaves if rng.random() < 0.5)
    editor.nodes[run.place] = [Node(op, tuple(leaves), tuple(run.results), attrs)]
    return True


def nested_graphs(nodes: Sequence[Node]) -> list[tuple[int, str]]:
    """The position of each node that holds a graph, with the attribute's name."""
    return [(index, name) for index, node in enumerate(nodes) for name in node.graphs]


def opened(editor: Editor, index: int, attribute: str) -> Editor | None:
    """Return a nested graph as an editor, fed as in its first pass. None if our kernels never run it."""
    return next(passes_through(editor, index, attribute), None)


def passes_through(editor: Editor, index: int, attribute: str) -> Iterator[Editor]:
    """A nested graph as an editor, for each time that it runs."""
    graph = editor.nodes[index].graphs[attribute]
    with np.errstate(all="ignore"):
        scopes = (editor.evaluate(scopes=True).scopes or {}).get(graph, [])
    given = _given(graph)
    return (_fed(editor, graph, scope) for scope in scopes if scope.values.keys() >= set(given))


def _fed(editor: Editor, graph: Graph, scope: Expected) -> Editor:
    given = _given(graph)
    inner = Editor(editor.opset, editor.options)
    inner.functions, inner.opsets = editor.functions, editor.opsets
    inner.taken = editor.taken | names_in(editor.nodes) | editor.tensors.keys()
    # A constant of the outer graph stays one, since optimisers treat it as one.
    inner.nodes, inner.fed = list(graph.nodes), set(given) - (editor.tensors.keys() - editor.fed)
    inner.tensors = {**graph.constants, **{name: np.asarray(scope.values[name].pick()) for name in given}}
    for port in graph.outputs:
        name = port.name
        if name in inner.tensors or name in inner.outputs:
            # An editor's outputs must be distinct node results.
            name = inner.name("t")
            inner.nodes.append(Node("Identity", (port.name,), (name,), {}))
        inner.outputs.append(name)
        inner.declared[name] = port._replace(name=name)
    return inner


def put_back(editor: Editor, index: int, attribute: str, before: Sequence[str], inner: Editor) -> bool:
    """Replace a nested graph by `inner`, an edit of what `opened` gave. Return False if it does not fit.

    `before` are the outputs that `opened` gave. What the graph reads from outside stays as it is, and new
    leaves become its constants.
    """
    node = editor.nodes[index]
    graph = node.graphs[attribute]
    new = (name for name in inner.outputs if name not in before)
    inner.outputs = [name if name in inner.outputs else next(new, "") for name in before]
    inner.prune()
    with np.errstate(all="ignore"):
        known = inner.evaluate().values
    ports = [
        Port(n, known[n].dtype, (None,) * known[n].ndim) if n in known else inner.declared.get(n)
        for n in inner.outputs
    ]
    given = _given(graph)
    if None in ports or not set(inner.outputs).isdisjoint(graph.outer_names()):
        return False
    constants = {name: values for name, values in inner.tensors.items() if name not in given}
    if any(is_container(values.dtype) for values in constants.values()):
        return False  # An initializer can only be a tensor.
    graph = edited(graph, nodes=tuple(inner.nodes), constants=constants, outputs=tuple(ports))
    editor.nodes[index] = node._replace(attrs={**node.attrs, attribute: graph})
    editor.functions = tuple({f.key: f for f in (*editor.functions, *inner.functions)}.values())
    # The edit did not know the names of the outer graph, so rename any that clash.
    outside = names_in(editor.nodes[:index] + editor.nodes[index + 1 :]) | {*editor.tensors, *node.outputs}
    editor.taken = editor.taken | names_in(editor.nodes)
    clashes = sorted((names_in(graph.nodes) | constants.keys()) & outside - {""})
    if clashes:
        holder = renamed(Node("", (), (), {attribute: graph}), {name: editor.name("t") for name in clashes})
        editor.nodes[index] = node._replace(attrs={**node.attrs, **holder.attrs})
    return True


def _given(graph: Graph) -> list[str]:
    return [*(port.name for port in graph.inputs), *graph.outer_names()]
