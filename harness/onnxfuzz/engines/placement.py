"""Which nodes of a model a provider ran, and which it left to the CPU provider."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from onnxfuzz.case.model import Graph

_NAME = "onnxfuzz node {}"


class Placement(NamedTuple):
    """Nodes, by their places in the main graph."""

    declined: frozenset[int] = frozenset()
    """Those that the runtime says it gave to the CPU."""
    untested: frozenset[int] = frozenset()
    """Those, and the ones that may have gone there under another name."""


ALL_ITS_OWN = Placement()


def numbered(graph: Graph) -> Graph:
    """A runtime tells nodes by their names, which a model need not give or keep apart."""
    nodes = tuple(node._replace(name=_NAME.format(index)) for index, node in enumerate(graph.nodes))
    return replace(graph, nodes=nodes, serialised=None)


def placement_of(graph: Graph, own: Collection[str], others: Collection[str]) -> Placement:
    """From the names that the runtime gives for the `numbered` graph.

    It fuses nodes, expands functions and opens subgraphs, under names of its own. If any such node is on the
    CPU, every node that could be its source counts as untested.
    """
    places = {_NAME.format(index): index for index in range(len(graph.nodes))}
    declined = frozenset(places[name] for name in others if name in places)
    if all(name in places for name in others):
        return Placement(declined, declined)
    plain = {places[name] for name in own if name in places and not graph.nodes[places[name]].graphs}
    doubted = (i for i, node in enumerate(graph.nodes) if i not in plain and node.key != "Constant")
    return Placement(declined, frozenset(doubted))
