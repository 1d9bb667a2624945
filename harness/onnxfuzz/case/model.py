"""A case is a graph, the tensors fed to it, and its run options. None of these is changed in place."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    from onnxfuzz.case.origin import Origin

Array = npt.NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
Declared = tuple[int | str | None, ...] | None
"""A declared shape. A dimension is a size, a symbolic name, or None when unknown."""
Attrs = Mapping[str, Any]
"""Values are int, float (exact in float32), str, a tuple of one of those, an array, a `Graph`, a dtype (for a
type), a `Reference` or `Opaque`."""

UNTYPED: DType = np.dtype([])
"""The dtype of a port that declares no type, as those of a nested graph may."""
ML = "ai.onnx.ml"
_ML_BEGINS = (11, 16, 19, 21)
"""The standard opsets that came out together with versions 2 to 5 of ai.onnx.ml."""


class Opaque(NamedTuple):
    """A serialised attribute that is carried but not understood, such as a sparse tensor."""

    proto: bytes
    reads: tuple[str, ...] = ()
    """Names that a list of graphs may take from the scope around it."""


@dataclass(frozen=True, slots=True)
class Reference:
    """In a function's body, an attribute that takes the value of the caller's attribute `name`."""

    name: str
    kind: str
    """ONNX's name for its type: "INT", "FLOATS"."""


def usual_version(domain: str, opset: int) -> int:
    """The version of a domain that goes with a standard opset, for a graph that declares none."""
    if domain == ML:
        return 1 + sum(opset >= begins for begins in _ML_BEGINS)
    return 1 if domain else opset


def operator_key(domain: str, name: str) -> str:
    """An operator's domain and name as ONNX's text syntax joins them: "Div", "com.microsoft.Attention"."""
    return f"{domain}.{name}" if domain else name


class Node(NamedTuple):
    """One operator. An omitted optional input or output is named ""."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: Attrs
    domain: str = ""
    name: str = ""
    """What a user's model calls it."""
    overload: str = ""
    """Selects among the model's functions that share a name."""

    @property
    def key(self) -> str:
        """What the operator is registered under."""
        return operator_key(self.domain, self.op) if self.domain else self.op

    @property
    def graphs(self) -> dict[str, Graph]:
        """The attributes that are graphs."""
        return {name: value for name, value in self.attrs.items() if isinstance(value, Graph)}


class Port(NamedTuple):
    """A declared input or output. `containers.py` has the dtypes of sequences, optionals and maps."""

    name: str
    dtype: DType
    shape: Declared
    """The shape of a tensor. It is ignored for a container, whose length a model cannot declare."""
    element_shape: Declared = None
    """The shape of the tensors inside a container."""


class Function(NamedTuple):
    """A function that a model defines. Its body sees nothing of the caller's scope."""

    name: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    attrs: Attrs
    """Each attribute that it takes, with its default or None."""
    opset: int
    opsets: Mapping[str, int] = MappingProxyType({})
    overload: str = ""

    @property
    def key(self) -> str:
        return operator_key(self.domain, self.name)


class Options(NamedTuple):
    """How an engine is asked to run. Each adapter maps these onto what its runtime offers."""

    optimise: bool = True
    threads: int = 1
    disabled: tuple[str, ...] = ()
    """Single optimisers turned off, by the runtime's own names."""
    runs: int = 1
    """How often the loaded model is run on the same feeds. The last result counts, so leaked state shows."""
    lossy: bool = False
    """Leave on the rewrites that trade accuracy for speed by design, as the runtime's defaults do."""
    settings: tuple[str, ...] = ()
    """Further session options that change the graph, each as "name=value" in the runtime's own words."""
    cpu: str = ""
    """The newest instruction set that the runtime may see, such as "avx2". Empty for the machine's own."""


@dataclass(eq=False, slots=True)
class Graph:
    """What an engine loads. Cases that differ only in their feeds share one.

    A graph that is a node's attribute takes its opsets and its functions from the outermost one.
    """

    nodes: tuple[Node, ...]
    inputs: tuple[Port, ...]
    constants: Mapping[str, Array]
    outputs: tuple[Port, ...]
    opset: int
    foreign: bytes = b""
    """A serialised partial model with the sparse initializers of a user's file, which we only carry."""
    serialised: bytes | None = field(default=None, repr=False)
    """The ONNX model: a user's own bytes, or the cache of `codec.mapped_model_bytes`."""
    functions: tuple[Function, ...] = ()
    opsets: Mapping[str, int] = field(default_factory=dict)
    """The versions of other domains. One that is left out has its `usual_version`."""
    origin: Origin | None = field(default=None, init=False, repr=False)
    """The user's file that holds exactly this graph. `dataclasses.replace` gives a graph without one."""

    @property
    def ops(self) -> list[str]:
        return sorted({node.op for node in self.nodes})

    def version(self, domain: str) -> int:
        return self.opsets.get(domain) or usual_version(domain, self.opset)

    def function(self, node: Node) -> Function | None:
        """The function that a node calls, if the model defines it."""
        called = (node.op, node.domain, node.overload)
        return next((f for f in self.functions if (f.name, f.domain, f.overload) == called), None)

    def all_nodes(self) -> Iterator[Node]:
        """Yield the graph's own nodes, those of its nested graphs, and those of its functions."""
        yield from walk(self.nodes)
        for function in self.functions:
            yield from walk(function.nodes)

    def outer_names(self) -> list[str]:
        """What a nested graph takes from the scopes around it, in the order of first use."""
        own = {*self.constants, *(port.name for port in self.inputs)}
        taken = []
        for node in self.nodes:
            taken += [name for name in reads(node) if name not in own]
            own.update(node.outputs)
        taken += [port.name for port in self.outputs if port.name not in own]
        return list(dict.fromkeys(taken))


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """Each node, followed by those of the graphs that it holds, at any depth."""
    for node in nodes:
        yield node
        for value in node.attrs.values():
            if isinstance(value, Graph):
                yield from walk(value.nodes)


def reads(node: Node) -> list[str]:
    """The names that a node needs: its inputs that are given, then what its graphs take from outside."""
    names = [name for name in node.inputs if name]
    for value in node.attrs.values():
        if isinstance(value, Graph):
            names += value.outer_names()
        elif isinstance(value, Opaque):
            names += value.reads
    return names


class Case(NamedTuple):
    """A graph with its feeds and options. `feeds` are in the order of `graph.inputs`."""

    graph: Graph
    feeds: tuple[Array, ...]
    options: Options = Options()
    earlier: tuple[tuple[Array, ...], ...] = ()
    """Feeds that the same session runs first, with other sizes for symbolic dimensions.

    They are not judged.
    """

    def tensors(self) -> dict[str, Array]:
        """Every constant and feed, by name."""
        named = dict(self.graph.constants)
        for port, feed in zip(self.graph.inputs, self.feeds, strict=True):
            named[port.name] = feed
        return named
