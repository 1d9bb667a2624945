"""A case being edited. Generators, mutators and reducers all work through an editor, and seal the result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.dependencies import needed_for
from onnxfuzz.case.model import Array, Case, Function, Graph, Node, Options, Port, reads
from onnxfuzz.kernels.errors import affordable, results_within
from onnxfuzz.ops.bodies import inferred
from onnxfuzz.ops.checks import check_schema
from onnxfuzz.ops.evaluate import MISDECLARED, Expected
from onnxfuzz.ops.memo import Memo
from onnxfuzz.ops.nesting import edited, functions_used, names_in, reading_from, with_graphs
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature

_ROOM, _LEAST_ROOM = 64, 1 << 20


class Example(NamedTuple):
    """A case with what our kernels expect of it."""

    case: Case
    expected: Expected


class Editor:
    def __init__(self, opset: int, options: Options) -> None:
        self.opset = opset
        self.options = options
        self.nodes: list[Node] = []
        """The nodes, in an order in which they can run."""
        self.tensors: dict[str, Array] = {}
        """The leaves. An array is replaced, never written to."""
        self.fed: set[str] = set()
        """The leaves that are inputs; the others are constants."""
        self.symbolic: dict[str, tuple[int, ...]] = {}
        """Per input, the axes whose size is not declared."""
        self.outputs: list[str] = []
        self.declared: dict[str, Port] = {}
        """How to declare an output that our kernels cannot work out, as in an invalid case."""
        self.earlier: list[dict[str, Array]] = []
        """For each run before the judged one, the feeds that differ. A run that no longer fits is dropped."""
        self.functions: tuple[Function, ...] = ()
        self.opsets: Mapping[str, int] = {}
        self.foreign = b""
        self.taken: set[str] = set()
        """Names that are in use elsewhere, such as in nested graphs."""
        self.memo: Memo | None = None
        """If there is a memo, only the nodes downstream of an edit are evaluated again."""
        self._count = 0

    @staticmethod
    def of(case: Case, memo: Memo | None = None) -> Editor:
        graph = case.graph
        editor = Editor(graph.opset, case.options)
        editor.memo = memo
        editor.nodes = list(graph.nodes)
        editor.tensors = case.tensors()
        for port, feed in zip(graph.inputs, case.feeds, strict=True):
            editor.fed.add(port.name)
            if port.shape != feed.shape and not feed.dtype.names:
                declared = (None,) * feed.ndim if port.shape is None else port.shape
                editor.symbolic[port.name] = tuple(
                    i for i, n in enumerate(declared) if not isinstance(n, int)
                )
        editor.outputs = [port.name for port in graph.outputs]
        editor.declared = {port.name: port for port in graph.outputs}
        editor.functions, editor.opsets, editor.foreign = graph.functions, graph.opsets, graph.foreign
        editor.taken = names_in(graph.nodes)
        editor.earlier = [{p.name: x for p, x in zip(graph.inputs, run, strict=True)} for run in case.earlier]
        return editor

    def name(self, prefix: str) -> str:
        """Return a new name that nothing in the case has."""
        while True:
            self._count += 1
            name = f"{prefix}{self._count}"
            if name in self.tensors or name in self.taken:
                continue
            for node in self.nodes:
                if name in node.outputs:
                    break
            else:
                return name

    def rewire(self, old: str, new: str) -> None:
        """Let every reader of `old`, the outputs included, read `new`."""
        self.nodes = [reading_from(node, {old: new}) for node in self.nodes]
        self.outputs = list(dict.fromkeys(new if name == old else name for name in self.outputs))

    def prune(self) -> None:
        """Drop the nodes and leaves that no output depends on."""
        self.nodes, needed = needed_for(self.nodes, self.outputs)
        self.tensors = {name: values for name, values in self.tensors.items() if name in needed}

    def model(self) -> Graph | None:
        """What `Expected` needs of the model besides its nodes."""
        if not (self.functions or self.opsets):
            return None
        functions = tuple([function._replace(opset=self.opset) for function in self.functions])
        return Graph((), (), {}, (), self.opset, functions=functions, opsets=self.opsets)

    def evaluate(self, feeds: Mapping[str, Array] | None = None, *, scopes: bool = False) -> Expected:
        """Run our kernels, with `feeds` in place of those leaves. The caller turns NumPy's warnings off."""
        expected = Expected(self.opset, self.model(), self.memo)
        expected.scopes = {} if scopes else None
        for name, values in (self.tensors | dict(feeds) if feeds else self.tensors).items():
            expected.give(name, values)
        for node in self.nodes:
            expected.attempt(node)
        return expected

    def seal(self, expected: Expected | None = None) -> Example:
        """Build the finished case.

        `expected` saves running the kernels, if it is of exactly these nodes and leaves.
        """
        count = len(self.nodes)
        self.prune()
        with np.errstate(all="ignore"):
            if expected is None or count != len(self.nodes):
                expected = self.evaluate()
            runs = [(feeds, self.evaluate(feeds)) for feeds in map(self._fitting, self.earlier) if feeds]
            for ranked in (True, False):
                if any(h == MISDECLARED for _, run in ((None, expected), *runs) for _, h in run.hazards):
                    self.nodes = [with_graphs(node, partial(_undeclared, ranked)) for node in self.nodes]
                    expected, runs = self.evaluate(), [(feeds, self.evaluate(feeds)) for feeds, _ in runs]
        # Keep an earlier run only if it is as valid as the judged one, and fits the outputs' declarations.
        runs = [(feeds, run) for feeds, run in runs if _as_sound(run, expected)]
        self.earlier = [feeds for feeds, _ in runs]
        expected.finish(self.outputs)
        return Example(self._case(self._outputs(expected, [run for _, run in runs])), expected)

    def seal_like(self, before: Example) -> Example:
        """Seal a simplified form of `before`.

        Results are limited in size, so an endless loop is stopped early.
        """
        # All the edits of one case share its kernel calls, so each is evaluated only where it differs.
        self.memo = before.expected.memo = before.expected.memo or Memo()
        largest = max((x.size for x in before.expected.values.values()), default=0)
        with results_within(max(_ROOM * largest, _LEAST_ROOM)):
            return self.seal()

    def _fitting(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """Return those of an earlier run's feeds that the inputs still accept, resized to the
        declared sizes.
        """
        kept = {}
        for name, then in feeds.items():
            now = self.tensors.get(name)
            if name in self.fed and now is not None and (now.dtype, now.ndim) == (then.dtype, then.ndim):
                free = range(now.ndim) if now.dtype.names else self.symbolic.get(name, ())
                shape = tuple([(then if axis in free else now).shape[axis] for axis in range(now.ndim)])
                kept[name] = then if shape == then.shape else np.resize(then, shape)
        return kept

    def unevaluated(self) -> Case | None:
        """The case of a lone node, checked only against its schema and without its kernel, or else None."""
        node = self.nodes[0]
        op = OPS.get(node.key)
        if len(self.nodes) > 1 or op is None or op.shapes is None or self.symbolic or self.earlier:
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
            if name not in self.fed and not values.dtype.names:  # An initializer can only be a tensor.
                constants[name] = values
                continue
            shape: tuple[int | str, ...] = values.shape
            if name in self.symbolic:
                # Name the axes after their sizes, so that axes with one name really have one size in each
                # run.
                sizes = zip(values.shape, *(run.get(name, values).shape for run in self.earlier), strict=True)
                names = ["n" + "_".join(map(str, each)) for each in sizes]
                shape = tuple(
                    names[axis] if axis in self.symbolic[name] else n for axis, n in enumerate(shape)
                )
            inputs.append(Port(name, values.dtype, shape))
            feeds.append(values)
        graph = Graph(tuple(self.nodes), tuple(inputs), constants, outputs, self.opset, self.foreign)
        if model := self.model():
            graph.functions, graph.opsets = functions_used(self.nodes, model), self.opsets
        earlier = [[run.get(p.name, x) for p, x in zip(inputs, feeds, strict=True)] for run in self.earlier]
        return Case(graph, tuple(feeds), self.options, tuple(map(tuple, earlier)))

    def _outputs(self, expected: Expected, earlier: Sequence[Expected]) -> tuple[Port, ...]:
        known, nodes = expected.values, [*self.nodes, *(node for f in self.functions for node in f.nodes)]
        sized = not (self.symbolic or earlier or any(_dynamic(node) for node in nodes))
        ports = []
        for name in self.outputs:
            if (value := known.get(name)) is not None:
                ranked = all(run.values[name].ndim == value.ndim for run in earlier)
                shape = value.shape if sized else (None,) * value.ndim if ranked else None
                ports.append(Port(name, value.dtype, shape))
            else:
                port = self.declared.get(name) or self._inferred(name, expected)
                ports.append(port._replace(shape=port.shape and (None,) * len(port.shape)))
        return tuple(ports)

    def _inferred(self, name: str, expected: Expected) -> Port:
        """Declare a result that our kernels cannot compute, by ONNX's inference, its schema, or else its
        data.
        """
        known = expected.values
        for node in self.nodes:
            if name in node.outputs:
                given = [
                    Port(n, known[n].dtype, known[n].shape) for n in dict.fromkeys(node.inputs) if n in known
                ]
                for port in inferred(node, given, self.opset):
                    if port.name == name:
                        return port
                sig = signature(OPS[node.key], self.opset) if node.key in OPS else None
                for output, operand in zip(node.outputs, sig.outputs if sig else (), strict=False):
                    if output == name and len(operand.dtypes + operand.rare) == 1:
                        return Port(name, (operand.dtypes + operand.rare)[0], None)
                if given:
                    return Port(name, given[0].dtype, None)
        return Port(name, np.dtype(np.float32), None)


def _dynamic(node: Node) -> bool:
    op = OPS.get(node.key)
    return op is not None and (op.dynamic or any(_dynamic(n) for g in node.graphs.values() for n in g.nodes))


def _undeclared(ranked: bool, graph: Graph) -> Graph:
    """Remove the declared sizes of a graph's inputs and outputs, and their ranks too unless `ranked`."""

    def loosened(ports: Sequence[Port]) -> tuple[Port, ...]:
        return tuple(
            [p._replace(shape=p.shape and (None,) * len(p.shape) if ranked else None) for p in ports]
        )

    nodes = tuple([with_graphs(node, partial(_undeclared, ranked)) for node in graph.nodes])
    return edited(graph, nodes=nodes, inputs=loosened(graph.inputs), outputs=loosened(graph.outputs))


def _as_sound(earlier: Expected, last: Expected) -> bool:
    """Whether our kernels get as far in an earlier run as in the last, and meet no other hazard."""
    hazards = {hazard for _, hazard in last.hazards}
    known = (
        not (earlier.invalid or earlier.declined or earlier.too_large)
        and earlier.values.keys() >= last.values.keys()
    )
    return known and all(hazard in hazards for _, hazard in earlier.hazards)


def steering(nodes: Sequence[Node], results: Iterable[str] = ()) -> set[str]:
    """Return the tensors that steer some node, as axes and shapes do, and those they are computed from.

    `results` are known to steer. All operands but the first of a function or an unknown operator are assumed
    to.
    """
    names = set(results)
    for node in reversed(nodes):
        op = OPS.get(node.key)
        if node.op != "Shape" and not names.isdisjoint(node.outputs):
            names.update(reads(node))
        elif op is None:
            names.update(filter(None, node.inputs[1:]))
        elif op.structural:
            names.update(node.inputs[i] for i in op.structural if i < len(node.inputs) and node.inputs[i])
        for graph in node.attrs.values():
            if isinstance(graph, Graph):
                inner = steering(graph.nodes, [port.name for port in graph.outputs[: node.op == "Loop"]])
                # The last inputs of a body correspond to the last inputs of its node.
                pairs = zip(reversed(graph.inputs), reversed(node.inputs), strict=False)
                names.update(inner, [name for port, name in pairs if name and port.name in inner])
    return names
