"""Getting an engine to show its intermediate tensors, by making them further outputs of the model."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from math import prod

import numpy as np
import onnx

from onnxfuzz.case import codec
from onnxfuzz.case.model import UNTYPED, Array, Case, DType, Port, reads
from onnxfuzz.case.protos import to_port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Refused, Returned
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.ops.nesting import inlined
from onnxfuzz.ops.recurrent import STEPWISE
from onnxfuzz.oracle.verdict import Culprit

LOOPS = ("Loop", "Scan")
_SHAPE_LIKE = 64
"""A constant with more elements cannot be a shape, so shape inference needs only its type."""
_STEPS = re.compile(
    r"^(Floor|Ceil|Round|Sign|Mod|Hardmax|ThresholdedRelu|Shrink|Q[A-Z].*)$|Quant|NBits|Tree|MoE"
)
"""Matches the operators that are discontinuous although their results may be floats."""


class NotExposed(Exception):
    """The engine did not run the model with further outputs. The message says what it did."""


class Exposer:
    """Runs a case with its intermediate tensors as extra outputs."""

    def __init__(
        self, engine: Engine, case: Case, known: Mapping[str, Bounds], branches: bool = True
    ) -> None:
        """Prepare the case. Results in `known` need no type inference. Raises `NotExposed`, as `show` does.

        Without `branches`, each If stays a node, so that the graph is valid for other feeds too.
        """
        if not engine.support.intermediates:
            raise NotExposed("the engine has no intermediate tensors")
        self.engine, self.case = engine, case
        self.origins = list(range(len(case.graph.nodes)))
        """For each node of `case`, the index in the user's graph of the node that it came from."""
        self.outputs: list[Array] = []
        """The model's own outputs, in the last run."""
        self._known = known
        self._types: tuple[dict[str, DType], dict[str, int]] | None = None
        self._flatten(branches)

    def showable(self, fused: bool) -> set[str]:
        """Return the results worth showing. With `fused`, leave out those that would prevent a fusion."""
        graph = self.case.graph
        names = {name for node in graph.nodes if node.key != "Constant" for name in node.outputs if name}
        around = {
            n for node in graph.nodes if node.key in (*LOOPS, "If") for n in (*reads(node), *node.outputs)
        }
        optimised = fused and self.case.options.optimise and len(graph.nodes) > 1
        if optimised and (surviving := self.engine.surviving(self.case)) is not None:
            names &= around.union(surviving)
        names.update(node.outputs[0] for node in graph.nodes if node.key in STEPWISE)
        return names.union(port.name for port in graph.outputs)

    def is_smooth(self, places: Iterable[int]) -> bool:
        """Whether all these nodes are continuous, so that none can turn a rounding error into a jump."""
        leaves = self.case.tensors()
        for node in map(self.case.graph.nodes.__getitem__, places):
            operands = [leaves[name].dtype if name in leaves else self.dtype(name) for name in reads(node)]
            if node.op in ("Shape", "Size") or not any(d in FORMATS or d == UNTYPED for d in operands):
                continue
            results = [self.dtype(name) for name in node.outputs if name]
            if node.graphs or _STEPS.search(node.op) or any(d not in (*FORMATS, UNTYPED) for d in results):
                return False
        return True

    def _flatten(self, branches: bool) -> None:
        """Inline the functions and the branches that run, and name the output Y of every recurrent node."""
        while True:
            graph = self.case.graph
            places = [
                i
                for i, node in enumerate(graph.nodes)
                if (branches and node.key == "If") or graph.function(node)
            ]
            if not places:
                break
            taken = self.show([graph.nodes[i].inputs[0] for i in places if graph.nodes[i].key == "If"])
            for index in reversed(places):
                node, count = graph.nodes[index], len(graph.nodes)
                branch = None if node.key != "If" else "then" if taken[node.inputs[0]].any() else "else"
                graph = inlined(graph, index, branch and f"{branch}_branch")
                self.origins[index : index + 1] = [self.origins[index]] * (len(graph.nodes) - count + 1)
            self.case, self._types = self.case._replace(graph=graph), None
        nameless = [i for i, node in enumerate(graph.nodes) if node.key in STEPWISE and not node.outputs[0]]
        if nameless:
            nodes = list(graph.nodes)
            for index in nameless:
                _, *states = nodes[index].outputs
                nodes[index] = nodes[index]._replace(outputs=(f"{'/'.join(states)}/Y", *states))
            self.case = self.case._replace(graph=replace(graph, nodes=tuple(nodes), serialised=None))
            self._types = None

    def show(self, names: Iterable[str]) -> dict[str, Array]:
        """Return the values of these tensors, all from one run."""
        graph, leaves = self.case.graph, self.case.tensors()
        own = [port.name for port in graph.outputs]
        wanted = list(dict.fromkeys(names))
        values = {name: leaves[name] for name in wanted if name in leaves}
        if len(values) == len(wanted):
            return values
        more = [Port(name, self.dtype(name), None) for name in wanted if name not in {*values, *own}]
        exposed = replace(graph, outputs=(*graph.outputs, *more), serialised=None)
        outcome = self.engine.run(self.case._replace(graph=exposed))
        if not isinstance(outcome, Returned) or len(outcome.outputs) != len(exposed.outputs):
            said = outcome.message if isinstance(outcome, Refused) else "it gave no such results"
            raise NotExposed(f"the engine does not show its intermediate tensors ({said})")
        self.outputs = [output.copy() for output in outcome.outputs[: len(own)]]
        return values | {port.name: x for port, x in zip(exposed.outputs, outcome.outputs, strict=True)}

    def culprit(self, index: int) -> Culprit:
        """Describe a node of `case` by its place in the user's graph."""
        node = self.case.graph.nodes[index]
        return Culprit(node.name, node.op, self.origins[index])

    def dtype(self, name: str) -> DType:
        return self._known[name].dtype if name in self._known else self._inferred()[0].get(name, UNTYPED)

    def bytes_of(self, names: Collection[str]) -> int:
        """Estimate the total size of these tensors in bytes."""
        known = self._known
        return sum(known[n].size * 4 if n in known else self._inferred()[1].get(n, 0) for n in names)

    def _inferred(self) -> tuple[dict[str, DType], dict[str, int]]:
        self._types = self._types or _infer(self.case)
        return self._types


class Recorded(Exposer):
    """An `Exposer` over tensors that were already recorded, such as those of one trip through a loop."""

    def __init__(
        self, engine: Engine, case: Case, values: Mapping[str, Array], origins: Sequence[int]
    ) -> None:
        self.engine, self.case, self.origins = engine, case, list(origins)
        self.outputs = [values[port.name] for port in case.graph.outputs]
        self._values, self._known, self._types = values, {}, None

    def showable(self, fused: bool) -> set[str]:
        return set(self._values)

    def show(self, names: Iterable[str]) -> dict[str, Array]:
        return self.case.tensors() | dict(self._values)

    def bytes_of(self, names: Collection[str]) -> int:
        return 0


def is_finite(values: Array) -> bool:
    return values.dtype not in FORMATS or bool(np.isfinite(values).all())


def without_weights(case: Case) -> bytes:
    """Serialise the model for ONNX's checker and inference.

    The feeds' shapes are declared exactly, and large constants become inputs.
    """
    graph = case.graph
    small = {name: x for name, x in case.tensors().items() if x.size <= _SHAPE_LIKE and x.dtype.kind != "O"}
    ports = {port.name: port for port in graph.inputs}
    inputs = [
        ports.get(name, Port(name, x.dtype, None))._replace(shape=x.shape)
        for name, x in case.tensors().items()
        if name not in small
    ]
    return codec.model_bytes(replace(graph, inputs=tuple(inputs), constants=small, serialised=None))


def _infer(case: Case) -> tuple[dict[str, DType], dict[str, int]]:
    """Infer each result's dtype and bytes.

    A result of unknown shape counts as large as its largest operand.
    """
    try:
        inferred = onnx.shape_inference.infer_shapes(without_weights(case), data_prop=True).graph
        ports = [to_port(value) for value in (*inferred.value_info, *inferred.output)]
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        ports = []
    sizes = {port.name: feed.nbytes for port, feed in zip(case.graph.inputs, case.feeds, strict=True)}
    for name, dtype, shape, *_ in ports:
        if shape is not None and all(isinstance(size, int) for size in shape):
            sizes[name] = prod(shape) * dtype.itemsize  # type: ignore[arg-type]
    for node in case.graph.nodes:
        largest = max([sizes.get(name, 0) for name in reads(node)], default=0)
        sizes.update({name: largest for name in node.outputs if name not in sizes})
    return {port.name: port.dtype for port in ports}, sizes
