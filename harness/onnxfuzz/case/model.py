"""The case: a graph, the tensors fed to it, and the options it runs under. None is changed in place."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
Attrs = Mapping[str, Any]
"""Values are int, float (exact in float32), str, a tuple of one of those, an array, or `Opaque`."""


class Opaque(NamedTuple):
    """A serialised attribute that is carried but not understood, such as a subgraph."""

    proto: bytes
    reads: tuple[str, ...] = ()
    """Names that a subgraph may take from the scope around it."""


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

    @property
    def key(self) -> str:
        """What the operator is registered under."""
        return operator_key(self.domain, self.op)


class Port(NamedTuple):
    """A declared input or output. A dimension is a size, a symbolic name, or None when unknown."""

    name: str
    dtype: DType
    shape: tuple[int | str | None, ...] | None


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
    """What an engine loads. Cases that differ only in their feeds share one."""

    nodes: tuple[Node, ...]
    inputs: tuple[Port, ...]
    constants: Mapping[str, Array]
    outputs: tuple[Port, ...]
    opset: int
    foreign: bytes = b""
    """A serialised partial model with what a user's file held besides: other opset imports, functions."""
    serialised: bytes | None = field(default=None, repr=False)
    """The ONNX model: a user's own bytes, or the cache of `codec.model_bytes`."""

    @property
    def ops(self) -> list[str]:
        return sorted({node.op for node in self.nodes})


class Case(NamedTuple):
    """`feeds` are in the order of `graph.inputs`."""

    graph: Graph
    feeds: tuple[Array, ...]
    options: Options = Options()

    def tensors(self) -> dict[str, Array]:
        """Every constant and feed, by name."""
        named = dict(self.graph.constants)
        for port, feed in zip(self.graph.inputs, self.feeds, strict=True):
            named[port.name] = feed
        return named
