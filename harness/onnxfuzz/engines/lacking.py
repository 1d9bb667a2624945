"""Whether a runtime's error only says that it lacks something which the case really has.

An adapter's `lacking` maps the pattern of each such message to what it is about: alternatives, with " | "
between them. Each is an operator's key ("LSTM"), one with a trait ("LSTM layout=1"), a dtype ("bfloat16"), or
one of the words in `facts_of`. With " & " between them, several must all be there.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache

import numpy as np
import onnx

from onnxfuzz.case.containers import is_container
from onnxfuzz.case.model import Array, DType, Graph, Node, operator_key
from onnxfuzz.engines.adapter import ANYTHING, NAMED
from onnxfuzz.ops.traits import attribute_traits, operand_traits

_DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "stash_type", "softmax_precision")


def is_lacked(lacking: Mapping[str, str], message: str, graph: Graph, stacks: Sequence[Array]) -> bool:
    facts: set[str] = set()
    for pattern, about in lacking.items():
        if found := re.search(pattern, message):
            if about == NAMED:
                if found["op"] in _operators(graph):
                    return True
                continue
            facts = facts or {ANYTHING, *facts_of(graph, stacks)}
            if any(facts.issuperset(all_of.split(" & ")) for all_of in about.split(" | ")):
                return True
    return False


def facts_of(graph: Graph, stacks: Sequence[Array]) -> Iterator[str]:
    yield from map(_dtype_name, (value.dtype for value in (*graph.inputs, *graph.outputs)))
    yield from map(_dtype_name, (value.dtype for value in graph.constants.values()))
    if any(
        port.shape is None or not all(isinstance(size, int) for size in port.shape) for port in graph.inputs
    ):
        yield "symbolic"
    if any(0 in stack.shape for stack in stacks):
        yield "empty input"
    for node in graph.all_nodes():
        yield node.key
        for trait in (*attribute_traits(node, graph.opset), *operand_traits(node, graph.opset)):
            yield f"{node.key} {trait}"
            yield f"{node.key} {trait.partition('=')[0]}"
        yield from _dtypes_made(node)
        if any(name and name not in graph.constants for name in node.inputs[1:]):
            yield "fed operand"
            yield f"{node.key} fed operand"
        if node.graphs:
            yield "subgraph"
        if _body(node.domain, node.op):
            yield "function"


def _dtype_name(dtype: DType) -> str:
    return "container" if is_container(dtype) else "string" if dtype.hasobject else dtype.name


def _dtypes_made(node: Node) -> Iterator[str]:
    for name, value in node.attrs.items():
        if isinstance(value, np.ndarray):
            yield _dtype_name(value.dtype)
        elif isinstance(value, Graph):
            yield from (_dtype_name(constant.dtype) for constant in value.constants.values())
        elif name in _DTYPE_ATTRIBUTES:
            with suppress(KeyError, TypeError):
                yield _dtype_name(np.dtype(onnx.helper.tensor_dtype_to_np_dtype(value)))


def _operators(graph: Graph) -> set[str]:
    """By name and by key. A runtime may expand an operator into its function body, whose own are then named."""
    nodes = list(graph.all_nodes())
    if any(_body(node.domain, node.op) for node in nodes):
        return {*_standard_operators(), *(name for node in nodes for name in (node.op, node.key))}
    return {name for node in nodes for name in (node.op, operator_key(node.domain, node.op))}


@cache
def _body(domain: str, op: str) -> bool:
    """Whether ONNX defines the operator by others."""
    if not onnx.defs.has(op, domain):
        return False
    schema = onnx.defs.get_schema(op, domain)
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


@cache
def _standard_operators() -> frozenset[str]:
    return frozenset(schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain)
