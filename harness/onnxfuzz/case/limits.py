"""How large a case from a file may be. Sizes are checked before anything is read or allocated."""

import math
from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx

from onnxfuzz.case.model import Case
from onnxfuzz.errors import BadInput

MAX_BYTES = 256 << 20
"""The most bytes in the inputs of one case, in a file of tensors, or in a model that is text."""
MAX_MODEL_BYTES = 4 << 30
"""The most bytes in a model together with its external data."""
MAX_MESSAGE_BYTES = 2 << 30
"""Protobuf's own limit."""
MAX_ELEMENTS = 1 << 26
"""The most elements in one input or output. A weight is limited only by its bytes."""
MAX_RANK = 32
MAX_NODES = 20_000
"""The most nodes, counting nested graphs and with each call replaced by its function's body."""
MAX_TRIPS = 1 << 16
"""The most iterations of one Loop or Scan."""
MAX_NODE_RUNS = 1_000_000
"""The most node executions in a model, where a node in a loop counts once for each iteration."""
_SMALL_NODES, _SMALL_ELEMENTS = 64, 1 << 22
"""A small model has at most this many nodes, and at most this product of nodes and leaf elements."""


def read_limited(path: Path) -> bytes:
    checked_size(path, MAX_BYTES)
    return path.read_bytes()


def checked_size(path: Path, most: int) -> int:
    if not path.exists():
        raise BadInput("no such file")
    if not path.is_file():
        raise BadInput("not a regular file")
    size = path.stat().st_size
    if size == 0:
        raise BadInput("the file is empty")
    check_bytes("the file", size, most)
    return size


def check_bytes(what: str, size: int, most: int = MAX_BYTES) -> None:
    if size > most:
        limit = f"{most >> 30} GiB" if most >> 30 else f"{most >> 20} MiB"
        raise BadInput(f"{what} takes {size:,} bytes, past the limit of {limit}")


def check_shape(what: str, shape: Sequence[int], most: int = MAX_ELEMENTS) -> None:
    if len(shape) > MAX_RANK:
        raise BadInput(f"{what} has rank {len(shape)}, past the limit of {MAX_RANK}")
    if any(size < 0 for size in shape):
        raise BadInput(f"{what} has a negative dimension: {list(shape)}")
    # An empty tensor with a vast dimension makes runtimes and kernels allocate vast intermediates.
    most = most if all(shape) else MAX_ELEMENTS
    if math.prod(max(size, 1) for size in shape) > most:
        raise BadInput(f"{what} has shape {list(shape)}, past the limit of {most:,} elements")


def check_nodes(model: onnx.ModelProto) -> None:
    """Count the nodes that a runtime has once it has inlined every function, without inlining any."""
    bodies = {(f.domain, f.name, f.overload): list(_operators(f.node)) for f in model.functions}
    sizes: dict[tuple[str, str, str], int] = {}
    try:
        for function in TopologicalSorter(bodies).static_order():
            sizes[function] = max(sum(sizes[operator] for operator in bodies.get(function, ())), 1)
    except CycleError as error:
        raise BadInput(f"function {error.args[1][0][1]!r} calls itself, so it expands without end") from None
    count = sum(sizes.get(operator, 1) for operator in _operators(model.graph.node))
    if count > MAX_NODES:
        size = f"{count:,}" if count < 10**18 else "more than 10^18"
        expanded = " when its functions are expanded" if bodies else ""
        raise BadInput(f"the model has {size} nodes{expanded}, past the limit of {MAX_NODES:,}")


def _operators(nodes: Iterable[onnx.NodeProto]) -> Iterator[tuple[str, str, str]]:
    """The domain, name and overload of each node, at any depth."""
    for node in nodes:
        yield node.domain, node.op_type, node.overload
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from _operators(graph.node)


def is_small(case: Case) -> bool:
    """Whether the model is small enough for bounds to be propagated through all of it at once."""
    nodes = sum(1 for _ in case.graph.all_nodes())
    elements = sum(values.size for values in case.tensors().values())
    return nodes == 1 or (nodes <= _SMALL_NODES and nodes * elements <= _SMALL_ELEMENTS)
