"""Whether a case has something that its engine's profile says it lacks. docs/profiles.md has the rules."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import onnx

from onnxfuzz.case.containers import is_container, spelled
from onnxfuzz.case.model import Case, DType, Graph, Node, walk
from onnxfuzz.engines.adapter import Support
from onnxfuzz.engines.limit_conditions import NodeInCase, holds
from onnxfuzz.engines.ort_values import SMALL_DTYPES
from onnxfuzz.engines.profile import Limit, Profile, among
from onnxfuzz.errors import BadInput
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.ops.evaluate import Expected, evaluate
from onnxfuzz.ops.nesting import called
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature
from onnxfuzz.ops.traits import attribute_traits, operand_traits

# What an error may be about, besides operators and dtypes.
NAMED, VENDORS, ANYTHING = "named operator", "named vendor operator", "anything"
WORDS = ("container", "string", "small dtype", "symbolic", "fed operand", "subgraph", "function")

_DEEPEST = 8
_DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "stash_type", "softmax_precision")


def is_lacked(profile: Profile, message: str, case: Case) -> bool:
    """Whether a clean error with this message only says that the engine lacks something of the case."""
    matches = ((re.search(entry.pattern, message), entry.about) for entry in profile.error)
    return any(_has(case, about, found) for found, about in matches if found) or bool(
        covering([limit for limit in profile.unsupported if limit.excuses != "nothing"], case)
    )


def covering(limits: Sequence[Limit], case: Case, expected: Expected | None = None) -> Limit | None:
    """Return the first limit that covers the case. Passing `expected` saves evaluating the case."""
    if not limits:
        return None
    graph = case.graph
    values = cache(lambda: (expected or evaluate(case)).values)
    keys = {node.key for node in _as_called(graph.nodes, graph)}
    dtypes = cache(lambda: dtype_names(graph))

    def covers(limit: Limit) -> bool:
        if limit.opsets and not among(graph.opset, limit.opsets):
            return False
        if limit.ops and not any(op.partition(" ")[0] in keys for op in limit.ops):
            return False
        if not (limit.ops or limit.ranks or limit.condition):
            return not limit.dtypes or not dtypes().isdisjoint(limit.dtypes)
        return any(_meets(limit, site, graph.opset) for site in _sites(graph, set(limit.ops), values))

    return next(filter(covers, limits), None)


def _meets(limit: Limit, site: NodeInCase, opset: int) -> bool:
    """Whether a node meets a limit's dtypes, ranks and condition.

    If the limit names operators, only the node's data operand is tested. Otherwise any of its tensors counts.
    """
    node = site.node
    if limit.dtypes or limit.ranks:
        names = _data_names(node, opset) if limit.ops else (*node.inputs, *node.outputs)
        if not any(
            (not limit.dtypes or dtype_name(x.dtype) in limit.dtypes)
            and (not limit.ranks or among(x.ndim, limit.ranks))
            for x in filter(None, map(site.find, names))
        ):
            return False
    return not limit.condition or holds(limit.condition, site)


def _data_names(node: Node, opset: int) -> Sequence[str]:
    sig = signature(OPS[node.key], opset) if node.key in OPS else None
    if sig is None:
        return node.inputs[:1]
    return (node.outputs[sig.outputs.index(sig.main) :] if sig.data is None else node.inputs[sig.data :])[:1]


def _has(case: Case, about: str, found: re.Match[str]) -> bool:
    graph = case.graph
    if about == ANYTHING:
        return True
    if about == NAMED:
        return found["op"] in _operators(graph)
    if about == VENDORS:
        return any(node.op == found["op"] and _is_vendors(node) for node in graph.all_nodes())
    subjects, _, condition = about.partition(" with ")
    if condition:
        sites = _sites(graph, set(subjects.split(" | ")), cache(lambda: evaluate(case).values))
        return any(holds(condition, site) for site in sites)
    facts = set(facts_of(graph))
    return any(facts.issuperset(all_of.split(" & ")) for all_of in subjects.split(" | "))


def _sites(
    graph: Graph, subjects: set[str], values: Callable[[], Mapping[str, Bounds]]
) -> Iterator[NodeInCase]:
    """Yield the nodes that match `subjects`, or all if it is empty.

    Only the main graph's tensors are known.
    """
    for node in _as_called(graph.nodes, graph):
        if not subjects or not subjects.isdisjoint(facts_of_node(node, graph)):
            main = any(node is other for other in graph.nodes)
            yield NodeInCase(node, (lambda name: values().get(name)) if main else lambda name: None)


def facts_of_node(node: Node, graph: Graph) -> Iterator[str]:
    yield node.key
    for trait in (*attribute_traits(node, graph.opset), *operand_traits(node, graph.opset)):
        yield from (f"{node.key} {trait}", f"{node.key} {trait.partition('=')[0]}")
    if any(name and name not in graph.constants for name in node.inputs[1:]):
        yield from ("fed operand", f"{node.key} fed operand")


def dtype_names(graph: Graph) -> set[str]:
    return set(map(dtype_name, set(_dtypes(graph))))


def dtype_name(dtype: DType) -> str:
    return "container" if is_container(dtype) else "string" if dtype.hasobject else dtype.name


def facts_of(graph: Graph) -> Iterator[str]:
    for dtype in set(_dtypes(graph)):
        yield dtype_name(dtype)
        if dtype.name in SMALL_DTYPES:
            yield "small dtype"
    if any(port.shape is None or not all(isinstance(n, int) for n in port.shape) for port in graph.inputs):
        yield "symbolic"
    for node in _as_called(graph.nodes, graph):
        yield from facts_of_node(node, graph)
        if "Sequence" in node.op.removeprefix("Reverse") or node.op.startswith("Optional"):
            yield "container"  # The container may exist only inside the graph.
        if node.graphs:
            yield "subgraph"
        if _has_body(node):
            yield "function"


def _as_called(nodes: Iterable[Node], graph: Graph, depth: int = 0) -> Iterator[Node]:
    """Yield every node, including those in functions, with the attributes that each call gives them."""
    for node in walk(nodes):
        yield node
        if depth < _DEEPEST and (function := graph.function(node)):
            yield from _as_called(called(function, node), graph, depth + 1)


def _is_vendors(node: Node) -> bool:
    return node.key in OPS and OPS[node.key].schema is not None


def _dtypes(graph: Graph) -> Iterator[DType]:
    """Yield the graph's dtypes: those declared, those named by an attribute, and fixed output types."""
    yield from (value.dtype for value in (*graph.inputs, *graph.outputs))
    yield from (value.dtype for value in graph.constants.values())
    for node in graph.all_nodes():
        if schema := _schema(node.domain, node.op):
            yield from (spelled(*output.types) for output in schema.outputs if len(output.types) == 1)
        for name, value in node.attrs.items():
            if isinstance(value, np.ndarray):
                yield value.dtype
            elif isinstance(value, Graph):
                yield from (constant.dtype for constant in value.constants.values())
            elif name in _DTYPE_ATTRIBUTES:
                with suppress(KeyError, TypeError):
                    yield np.dtype(onnx.helper.tensor_dtype_to_np_dtype(value))


def _operators(graph: Graph) -> set[str]:
    """Return the graph's operators by name and by key.

    A runtime may expand an operator that has a function body and then lack one of its parts, so such an
    operator adds all the standard ones.
    """
    nodes = list(graph.all_nodes())
    own = {name for node in nodes for name in (node.op, node.key)}
    return own | _standard_operators() if any(map(_has_body, nodes)) else own


def _has_body(node: Node) -> bool:
    schema = _schema(node.domain, node.op)
    return schema is not None and (schema.has_function or schema.has_context_dependent_function)


@cache
def _schema(domain: str, op: str) -> Any:
    return onnx.defs.get_schema(op, domain) if onnx.defs.has(op, domain) else None


@cache
def _standard_operators() -> frozenset[str]:
    return frozenset(schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain)


def supported(support: Support, profile: Profile) -> Support:
    """Return what an engine claims to support, without what its profile rules out."""
    lacked = [
        limit.opsets
        for limit in profile.unsupported
        if not (limit.ops or limit.dtypes or limit.ranks or limit.condition)
    ]
    left = [opset for opset in support.opsets if not any(among(opset, numbers) for numbers in lacked)]
    if not left:
        first, last = support.opsets[0], support.opsets[-1]
        raise BadInput(f"the profile rules out every opset that is generated for it, {first} to {last}")
    return replace(support, opsets=range(left[0], left[-1] + 1), limits=profile.unsupported)
