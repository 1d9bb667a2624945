"""Which nodes of a model a provider ran, and which it left to the CPU provider."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from onnxfuzz.case.model import Graph

_NAME = "onnxfuzz node {}"


class Placement(NamedTuple):
    """The nodes that a provider did not run, by their indices in the main graph."""

    declined: frozenset[int] = frozenset()
    """The nodes that the runtime says it gave to the CPU."""
    untested: frozenset[int] = frozenset()
    """The declined nodes, and those that may have gone to the CPU under another name."""


ALL_ITS_OWN = Placement()


def numbered(graph: Graph) -> Graph:
    """Give each node a unique name.

    A runtime reports nodes by name, and a model's may be missing or repeat.
    """
    nodes = tuple(node._replace(name=_NAME.format(index)) for index, node in enumerate(graph.nodes))
    return replace(graph, nodes=nodes, serialised=None)


def placement_of(graph: Graph, own: Collection[str], others: Collection[str]) -> Placement:
    """Work out the placement from the node names that the runtime reports for the `numbered` graph.

    The runtime fuses nodes, expands functions and opens subgraphs under new names. If any such node is on the
    CPU, every node that could be its source counts as untested.
    """
    places = {_NAME.format(index): index for index in range(len(graph.nodes))}
    declined = frozenset(places[name] for name in others if name in places)
    if all(name in places for name in others):
        return Placement(declined, declined)
    plain = {places[name] for name in own if name in places and not graph.nodes[places[name]].graphs}
    doubted = (i for i, node in enumerate(graph.nodes) if i not in plain and node.key != "Constant")
    return Placement(declined, frozenset(doubted))
