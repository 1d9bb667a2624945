"""A case being edited. Generators, mutators and reducers all change a draft, and seal it into a case."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array, Case, Graph, Node, Opaque, Options, Port
from onnxfuzz.kernels.errors import affordable
from onnxfuzz.ops.bodies import inferred
from onnxfuzz.ops.evaluate import Expected, check_schema
from onnxfuzz.ops.registry import OPS


class Trial(NamedTuple):
    """A case with what our kernels expect of it."""

    case: Case
    expected: Expected


class Draft:
    def __init__(self, opset: int, options: Options) -> None:
        self.opset = opset
        self.options = options
        self.nodes: list[Node] = []
        """In an order in which they can run."""
        self.tensors: dict[str, Array] = {}
        """The leaves. An array is replaced, never written to."""
        self.fed: set[str] = set()
        """The leaves that are inputs; the others are constants."""
        self.symbolic: dict[str, tuple[int, ...]] = {}
        """Per input, the axes whose size is not declared."""
        self.outputs: list[str] = []
        self.declared: dict[str, Port] = {}
        """How to declare an output that our kernels cannot work out, as in an invalid case."""
        self.foreign = b""
        self._count = 0

    @staticmethod
    def of(case: Case) -> Draft:
        graph = case.graph
        draft = Draft(graph.opset, case.options)
        draft.nodes = list(graph.nodes)
        draft.tensors = case.tensors()
        for port, feed in zip(graph.inputs, case.feeds, strict=True):
            draft.fed.add(port.name)
            if port.shape != feed.shape:
                declared = (None,) * feed.ndim if port.shape is None else port.shape
                draft.symbolic[port.name] = tuple(i for i, n in enumerate(declared) if not isinstance(n, int))
        draft.outputs = [port.name for port in graph.outputs]
        draft.declared = {port.name: port for port in graph.outputs}
        draft.foreign = graph.foreign
        return draft

    def name(self, prefix: str) -> str:
        """A name that nothing in the draft has."""
        while True:
            self._count += 1
            name = f"{prefix}{self._count}"
            if name not in self.tensors and not any(name in node.outputs for node in self.nodes):
                return name

    def rewire(self, old: str, new: str) -> None:
        """Let every reader of `old`, the outputs included, read `new`."""
        self.nodes = [
            node._replace(inputs=tuple(new if name == old else name for name in node.inputs))
            for node in self.nodes
        ]
        self.outputs = list(dict.fromkeys(new if name == old else name for name in self.outputs))

    def prune(self) -> None:
        """Drop the nodes and leaves that no output depends on."""
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                kept.append(node)
                needed.update(reads(node))
        self.nodes = kept[::-1]
        self.tensors = {name: values for name, values in self.tensors.items() if name in needed}

    def evaluate(self) -> Expected:
        """Run our kernels. NumPy's floating-point warnings are the caller's to turn off."""
        expected = Expected(self.opset)
        for name, values in self.tensors.items():
            expected.give(name, values)
        for node in self.nodes:
            expected.attempt(node)
        return expected

    def seal(self, expected: Expected | None = None) -> Trial:
        """`expected` saves running the kernels again, if it comes from these very nodes and leaves."""
        count = len(self.nodes)
        self.prune()
        if expected is None or count != len(self.nodes):
            with np.errstate(all="ignore"):
                expected = self.evaluate()
        expected.finish(self.outputs)
        return Trial(self._case(self._outputs(expected)), expected)

    def sketch(self) -> Case | None:
        """The case of a lone node without the cost of its kernel; else None. Only its schema is checked."""
        node = self.nodes[0]
        op = OPS.get(node.key)
        if len(self.nodes) > 1 or op is None or op.shapes is None or self.symbolic:
            return None
        self.outputs = [name for name in node.outputs if name]
        self.prune()
        check_schema(node, self.opset, tuple([self.tensors[n].dtype if n else None for n in node.inputs]))
        given = [self.tensors[name] for name in node.inputs if name]
        shapes = op.shapes([values.shape for values in given], node.attrs)
        affordable(shapes[0])
        named = zip(node.outputs, shapes, strict=False)
        return self._case(tuple([Port(name, given[0].dtype, shape) for name, shape in named if name]))

    def _case(self, outputs: tuple[Port, ...]) -> Case:
        inputs, feeds, constants = [], [], {}
        for name, values in self.tensors.items():
            if name not in self.fed:
                constants[name] = values
                continue
            shape: tuple[int | str, ...] = values.shape
            if name in self.symbolic:
                # Named by their size, so that axes with one name do have one size.
                shape = tuple(f"n{n}" if axis in self.symbolic[name] else n for axis, n in enumerate(shape))
            inputs.append(Port(name, values.dtype, shape))
            feeds.append(values)
        graph = Graph(tuple(self.nodes), tuple(inputs), constants, outputs, self.opset, self.foreign)
        return Case(graph, tuple(feeds), self.options)

    def _outputs(self, expected: Expected) -> tuple[Port, ...]:
        known = expected.values
        sized = not self.symbolic and not any(OPS[n.key].dynamic for n in self.nodes if n.key in OPS)
        ports = []
        for name in self.outputs:
            if (value := known.get(name)) is not None:
                ports.append(Port(name, value.dtype, value.shape if sized else (None,) * value.ndim))
            else:
                port = self.declared.get(name) or self._inferred(name, expected)
                ports.append(port._replace(shape=port.shape and (None,) * len(port.shape)))
        return tuple(ports)

    def _inferred(self, name: str, expected: Expected) -> Port:
        """A result that our kernels do not give, as ONNX infers it, or else with the dtype of its data."""
        known = expected.values
        for node in self.nodes:
            if name in node.outputs:
                given = [
                    Port(n, known[n].dtype, known[n].shape) for n in dict.fromkeys(node.inputs) if n in known
                ]
                for port in inferred(node, given, self.opset):
                    if port.name == name:
                        return port
                if given:
                    return Port(name, given[0].dtype, None)
        return Port(name, np.dtype(np.float32), None)


def reads(node: Node) -> Iterator[str]:
    yield from filter(None, node.inputs)
    for value in node.attrs.values():
        if isinstance(value, Opaque):
            yield from value.reads


def steering(nodes: list[Node] | tuple[Node, ...]) -> set[str]:
    """The tensors whose values steer some node, such as axes, and those that they are computed from."""
    names: set[str] = set()
    for node in reversed(nodes):
        op = OPS.get(node.key)
        if node.op != "Shape" and not names.isdisjoint(node.outputs):
            names.update(filter(None, node.inputs))
        elif op is not None and op.structural:
            names.update(node.inputs[i] for i in op.structural if i < len(node.inputs) and node.inputs[i])
    return names
