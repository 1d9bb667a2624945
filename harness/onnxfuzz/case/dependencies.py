"""Following tensors forwards and backwards through nodes that are in the order in which they run."""

from collections.abc import Iterable, Sequence

from onnxfuzz.case.model import Node, reads


def needed_for(nodes: Sequence[Node], outputs: Iterable[str]) -> tuple[list[Node], set[str]]:
    """Return the nodes that `outputs` depend on, and the names of all tensors that they depend on."""
    needed, kept = set(filter(None, outputs)), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(reads(node))
    return kept[::-1], needed


def downstream(nodes: Sequence[Node], names: Iterable[str], stop: frozenset[str] = frozenset()) -> set[str]:
    """Return these names, and those computed from them other than through the operators in `stop`."""
    reached = set(names)
    for node in nodes:
        if node.key not in stop and not reached.isdisjoint(reads(node)):
            reached.update(filter(None, node.outputs))
    return reached
