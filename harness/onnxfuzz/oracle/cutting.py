"""Cutting a graph into regions: the nodes between the tensors that an engine exposes."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from onnxfuzz.case.model import Array, Case, Graph, Port, reads


class Region(NamedTuple):
    nodes: tuple[int, ...]
    """The nodes' indices, in order.

    The last node gives the results, and the others' results are not shown.
    """
    operands: tuple[str, ...]
    """The inputs of the model and the results of other regions that it reads."""
    results: tuple[str, ...]

    @property
    def tensors(self) -> tuple[str, ...]:
        return self.operands + self.results


class Cutter:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.makers = {name: i for i, node in enumerate(graph.nodes) for name in node.outputs if name}
        self._reads = [reads(node) for node in graph.nodes]

    def regions(self, shown: Collection[str], ends: Collection[str]) -> list[Region]:
        """Return one region for each node with a result in `shown` that `ends` depend on, in order."""
        found: dict[int, Region] = {}
        waiting = [name for name in ends if name in self.makers]
        while waiting:
            last = self.makers[waiting.pop()]
            if last not in found:
                found[last] = self.region(last, shown)
                waiting += [name for name in found[last].operands if name in self.makers]
        return [found[last] for last in sorted(found)]

    def region(self, last: int, shown: Collection[str], through: Collection[str] = ()) -> Region:
        """Return the region that ends at a node.

        It extends back through the tensors in `through`, even if shown.
        """
        inside, operands, waiting = {last}, set(), [last]
        while waiting:
            for name in self._reads[waiting.pop()]:
                maker = self.makers.get(name)
                if maker is None or (name in shown and name not in through):
                    operands.add(name)
                elif maker not in inside:
                    inside.add(maker)
                    waiting.append(maker)
        # A node that is in the region for one of its results also supplies its other results.
        fed = [n for n in operands if n not in self.graph.constants and self.makers.get(n) not in inside]
        results = [name for name in self.graph.nodes[last].outputs if name in shown]
        return Region(tuple(sorted(inside)), tuple(sorted(fed)), tuple(results))

    def cut_out(self, region: Region, values: Mapping[str, Array], like: Case) -> Case:
        """The region as a model of its own, fed with the engine's operands."""
        graph = self.graph
        read = dict.fromkeys(name for index in region.nodes for name in self._reads[index])
        part = replace(
            graph,
            nodes=tuple([graph.nodes[index] for index in region.nodes]),
            inputs=tuple([Port(name, values[name].dtype, values[name].shape) for name in region.operands]),
            constants={name: graph.constants[name] for name in read if name in graph.constants},
            outputs=tuple([Port(n, values[n].dtype, (None,) * values[n].ndim) for n in region.results]),
            serialised=None,
        )
        return Case(part, tuple([values[name] for name in region.operands]), like.options)


def windows(
    regions: Sequence[Region], bytes_of: Callable[[Collection[str]], int], most: int
) -> Iterator[list[Region]]:
    """Group consecutive regions whose tensors fit in `most` bytes, so memory does not grow with the model."""
    window: list[Region] = []
    names: set[str] = set()
    size = 0
    for region in regions:
        if window and size + bytes_of(set(region.tensors) - names) > most:
            yield window
            window, names, size = [], set(), 0
        size += bytes_of(set(region.tensors) - names)
        names.update(region.tensors)
        window.append(region)
    if window:
        yield window
