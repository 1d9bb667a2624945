"""Running our kernels over a graph, with bounds flowing from node to node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from onnxfuzz.case.containers import optional_of
from onnxfuzz.case.model import (
    UNTYPED,
    Array,
    Attrs,
    Case,
    Function,
    Graph,
    Node,
    Port,
    reads,
    usual_version,
)
from onnxfuzz.kernels.bounds import Bounds, Parts
from onnxfuzz.kernels.doubts import DOUBTS
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands, NoKernel, TooLarge, require
from onnxfuzz.kernels.readings import Step, amended, chosen, trying_readings
from onnxfuzz.kernels.sequence import following
from onnxfuzz.ops.bodies import body_opset, expansion
from onnxfuzz.ops.checks import check_named, check_result, check_schema, repeats_output
from onnxfuzz.ops.description import Op, function_body
from onnxfuzz.ops.memo import Memo
from onnxfuzz.ops.nesting import called
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.regrouping import REGROUPABLE, has_neighbour, regrouped
from onnxfuzz.ops.schema import signature
from onnxfuzz.ops.versions import NEGATIVE_AXES_SINCE, has_negative_axis, moved, newest_form

EARLY_NEGATIVE_AXIS = f"negative axis before opset {NEGATIVE_AXES_SINCE}"
EARLY_CONSTANT = "a function's Constant that is not of floats, before opset 9"
MISDECLARED = "a nested graph that declares a wrong shape"
NEVER_RUN = "a doubtful graph that never runs"
UNNAMED_OUTPUT = "an unnamed output that is not optional"
_TYPING = frozenset({"to", "value", "dtype", "output_dtype"})
"""The attributes that give the type of a result."""
_DEEPEST = 32
"""The deepest nesting of graphs and functions."""


class Expected:
    """What the specification says of a case. It grows one node at a time, so a generator can build on it."""

    __slots__ = (
        "declined",
        "depth",
        "hazards",
        "invalid",
        "live",
        "makers",
        "memo",
        "model",
        "opset",
        "outputs",
        "scopes",
        "too_large",
        "unknown",
        "values",
    )

    def __init__(self, opset: int, model: Graph | None = None, memo: Memo | None = None) -> None:
        """`model` supplies the functions and the versions of other domains. `memo` saves repeated calls."""
        self.memo = memo
        self.opset = opset
        self.model = model
        self.depth = 0
        self.live = True
        """False in a graph that never runs, where no value is a hazard."""
        self.values: dict[str, Bounds] = {}
        self.makers: dict[str, Node] = {}
        """The node that gave each result."""
        self.scopes: dict[Graph, list[Expected]] | None = None
        """If it is set to a dict, it collects the scope of each pass through each nested graph."""
        self.outputs: tuple[Bounds, ...] | None = None
        """None when the case is invalid or some node cannot be judged."""
        self.hazards: list[tuple[Node, str]] = []
        """The hazards met.

        One inside a graph or a function is listed under the node that holds or calls it.
        """
        self.invalid = ""
        """How the case breaks the specification."""
        self.unknown = ""
        """Why the case cannot be judged."""
        self.declined = False
        """Whether some kernel could not tell that its call is legal, so that an engine may refuse
        the case.
        """
        self.too_large = False
        """Whether some result is too large to compute, or some loop too long."""

    @property
    def undefined(self) -> bool:
        return bool(self.hazards)

    def give(self, name: str, values: Array) -> None:
        try:
            self.values[name] = self.memo.leaf(values) if self.memo else Bounds.exactly(values)
        except CannotJudge as error:
            self.unknown = str(error)

    def apply(self, node: Node) -> None:
        """Add a node's results. Raises `InvalidOperands` or `CannotJudge`, and then adds nothing."""
        try:
            inputs = [self.values[name] if name else None for name in node.inputs]
        except KeyError:
            raise NoKernel("an input is not known") from None
        hazards: list[str] = []
        outer = DOUBTS.set(hazards)
        try:
            results = self._results(node, inputs, hazards)
            if trying_readings() and node.key in REGROUPABLE and self._regroups(node, results):
                results = [
                    regrouped(node, results[0], self.values, self.makers, partial(self._results, hazards=[]))
                ]
        finally:
            DOUBTS.reset(outer)
        if len(node.outputs) > len(results):
            raise CannotJudge("it has more outputs than the kernel gives")
        if hazards:
            self.hazards += [(node, hazard) for hazard in dict.fromkeys(hazards)]
        for name, result in zip(node.outputs, results, strict=False):
            if name:
                self.values[name], self.makers[name] = result, node

    def attempt(self, node: Node) -> None:
        """Like `apply`, but record the first failure instead of raising it."""
        try:
            self.apply(node)
        except InvalidOperands as error:
            self.invalid = self.invalid or f"{node.op}: {error}"
        except CannotJudge as error:
            self.unknown = self.unknown or f"{node.op}: {error}"
            self.too_large |= isinstance(error, TooLarge)
            self.declined |= type(error) is CannotJudge

    def finish(self, outputs: list[str]) -> None:
        if self.invalid or self.unknown:
            return
        try:
            self.outputs = tuple([self.values[name] for name in outputs])
        except KeyError as error:
            self.invalid = f"nothing produces the output {error}"

    def _regroups(self, node: Node, results: Sequence[Bounds]) -> bool:
        alone = len(results) == 1 and results[0].is_float
        return alone and has_neighbour(node, self.makers) and chosen("regrouped")

    def _results(self, node: Node, inputs: Sequence[Bounds | None], hazards: list[str]) -> Sequence[Any]:
        """What a node gives for these operands. Its hazards are added to `hazards`."""
        key, opset, model, attrs = node.key, self.opset, self.model, node.attrs
        if model is not None and model.functions and (function := model.function(node)):
            return self._call(function, node, inputs, hazards)
        op = OPS.get(key)
        if op is None and body_opset(key, opset) != opset:
            raise NoKernel("there is no kernel for it")
        context: tuple[str, ...] = ()
        if op is not None:
            version = model.opsets.get(node.domain) if model and node.domain else None
            context = check_schema(
                node, opset, tuple([None if x is None else x.dtype for x in inputs]), version
            )
            if "" in node.outputs and "outputs" in context and repeats_output(op, opset):
                hazards.append(UNNAMED_OUTPUT)
            elif "" in node.outputs:
                check_named(node, signature(op, opset, version))
        if opset < NEGATIVE_AXES_SINCE and has_negative_axis(attrs):
            hazards.append(EARLY_NEGATIVE_AXIS)
        if self.memo is None or op is None or trying_readings() or not node.attrs.keys().isdisjoint(context):
            return self._computed(op, node, inputs, context, hazards)  # A graph reads more than its operands.
        typed = not _TYPING.isdisjoint(attrs)
        by_opset = typed or op.kernel is function_body or "opset" in context or moved(key, opset)
        stated = self._context("version", node, hazards) if "version" in context else None
        form = opset if by_opset else None, stated, *map(bool, node.outputs)
        work = partial(self._computed, op, node, inputs, context, hazards)
        return self.memo.call(node, inputs, form, hazards, work)

    def _computed(
        self,
        op: Op | None,
        node: Node,
        inputs: Sequence[Bounds | None],
        context: Sequence[str],
        hazards: list[str],
    ) -> Sequence[Any]:
        """Call the kernel, or evaluate the function body, of a node that keeps to its schema."""
        opset, attrs = self.opset, node.attrs
        if moves := moved(node.key, opset):
            inputs, attrs = newest_form(moves, inputs, attrs)
        if op is None or op.kernel is function_body:
            results = self._through_body(node, inputs, attrs, hazards if op is None or not op.hazards else [])
        else:
            more = {name: self._context(name, node, hazards) for name in context}
            kernel = partial(op.kernel, **{**attrs, **more})
            made = amended(Step.NODE, kernel(*inputs), node, kernel, self)
            results = (made,) if isinstance(made, Bounds) else made
        if trying_readings():

            def again(operands: Sequence[Bounds | None]) -> Sequence[Any]:
                if op is None or op.kernel is function_body:
                    return self._through_body(node, operands, attrs, [])
                return (y,) if isinstance(y := kernel(*operands), Bounds) else y

            results = amended(Step.RESULTS, results, node, inputs, again)
        if op is not None and not node.domain and not _TYPING.isdisjoint(attrs):
            check_result(op, opset, results[0].dtype)
        if op is not None and op.hazards is not None and self.live:
            hazards += op.hazards(inputs, attrs)
        return results

    def _context(self, name: str, node: Node, hazards: list[str]) -> Any:
        if name in node.attrs:
            return _Body(self, node.attrs[name], hazards)
        if name == "version":
            stated = self.model.opsets.get(node.domain) if self.model else None
            return stated or usual_version(node.domain, self.opset)
        return self.opset if name == "opset" else len(node.outputs)

    def _call(
        self, function: Function, node: Node, inputs: Sequence[Bounds | None], hazards: list[str]
    ) -> list[Bounds]:
        enough = len(inputs) <= len(function.inputs) and len(node.outputs) <= len(function.outputs)
        require(enough, "the function has fewer inputs or outputs than the call")
        given = {name: x for name, x in zip(function.inputs, inputs, strict=False) if x is not None}
        scope = self.inner(function.opset, given)
        results = scope.run(called(function, node), function.outputs, hazards)
        # `check_result` allows early Constants of any type, as exporters wrote them. But exporters of that
        # time wrote no functions, so here they are a hazard.
        constants = (scope.values[name] for name, maker in scope.makers.items() if maker.key == "Constant")
        if function.opset < 9 and not all(x.is_float for x in constants):
            hazards.append(EARLY_CONSTANT)
        return results

    def _through_body(
        self, node: Node, inputs: Sequence[Bounds | None], attrs: Attrs, hazards: list[str]
    ) -> Sequence[Any]:
        """The results of the function body by which ONNX defines the operator."""
        opset = body_opset(node.key, self.opset)
        if opset is None:
            raise NoKernel("ONNX has no function body for it")
        # Name the operands by position, so that similar calls share one cached expansion.
        names = tuple("" if x is None else f"in{i}" for i, x in enumerate(inputs))
        call = Node(node.op, names, tuple(name and f"out{i}" for i, name in enumerate(node.outputs)), attrs)
        given = {name: x for name, x in zip(names, inputs, strict=True) if x is not None}
        body = expansion(call, [Port(name, x.dtype, x.shape) for name, x in given.items()], opset)
        inner, met = self.inner(body.opset, given), list[str]()
        inner.run(body.nodes, (), met)
        hazards += [hazard for hazard in met if hazard not in (MISDECLARED, NEVER_RUN)]
        if any(name and name not in inner.values for name in call.outputs):
            raise CannotJudge("it has more outputs than its function body gives")
        return [inner.values.get(name) for name in call.outputs]

    def inner(self, opset: int, values: dict[str, Bounds]) -> Expected:
        """A scope inside this one, which starts with `values`."""
        require(self.depth < _DEEPEST, "a function calls itself, or graphs are nested too deeply")
        scope = Expected(opset, self.model)
        scope.values, scope.scopes, scope.depth = values, self.scopes, self.depth + 1
        scope.live = self.live
        return scope

    def run(self, nodes: Iterable[Node], outputs: Sequence[str], hazards: list[str]) -> list[Bounds]:
        """Apply the nodes of an inner scope, and give its outputs. Its hazards are added to `hazards`."""
        for node in nodes:
            try:
                self.apply(node)
            except (InvalidOperands, CannotJudge) as error:
                raise type(error)(f"{node.op} inside it: {error}") from None
        hazards += [hazard for _, hazard in self.hazards]
        if not all(name in self.values for name in outputs):
            raise NoKernel("an output of its graph is not known")
        return [self.values[name] for name in outputs]


class _Body:
    """A graph attribute as a kernel gets it: see `kernels.control.Body`."""

    def __init__(self, outer: Expected, graph: Graph, hazards: list[str]) -> None:
        self.outer, self.graph, self.hazards = outer, graph, hazards
        self.visible = {name: outer.values[name] for name in graph.outer_names() if name in outer.values}

    def __call__(self, *inputs: Bounds) -> list[Bounds]:
        graph = self.graph
        require(len(inputs) == len(graph.inputs), f"its graph must have {len(inputs)} inputs")
        self.visible |= {n: Bounds.exactly(x) for n, x in graph.constants.items() if n not in self.visible}
        given = {port.name: self._as_declared(port, x) for port, x in zip(graph.inputs, inputs, strict=True)}
        scope = self.outer.inner(self.outer.opset, self.visible | given)
        if scope.scopes is not None:
            scope.scopes.setdefault(graph, []).append(scope)
        results = scope.run(graph.nodes, [port.name for port in graph.outputs], self.hazards)
        # An optional input takes a plain value, but an output must be of the type that the graph declares.
        for port, x in zip(graph.outputs, results, strict=True):
            require(port.dtype in (x.dtype, UNTYPED), f"its graph declares another type for {port.name}")
        return list(map(self._as_declared, graph.outputs, results))

    def skip(self, *inputs: Bounds) -> list[Bounds] | None:
        require(len(inputs) == len(self.graph.inputs), f"its graph must have {len(inputs)} inputs")
        # Types do not depend on whether the graph runs.
        for port, x in zip(self.graph.inputs, inputs, strict=True):
            self._as_declared(port._replace(shape=None), x)
        before, results, live, self.outer.live = len(self.hazards), None, self.outer.live, False
        try:
            results = self(*inputs)
            doubtful = len(self.hazards) > before
        except (InvalidOperands, CannotJudge) as error:
            dangling = not self.visible.keys() >= set(self.graph.outer_names())
            doubtful = dangling or type(error) in (InvalidOperands, CannotJudge)
        finally:
            self.outer.live = live
        met = self.hazards[before:]
        self.hazards[before:] = [MISDECLARED] if MISDECLARED in met else [NEVER_RUN] if doubtful else []
        return results

    def _as_declared(self, port: Port, x: Bounds) -> Bounds:
        if port.dtype not in (x.dtype, UNTYPED):
            require(port.dtype == optional_of(x.dtype), f"its graph declares another type for {port.name}")
            return Parts(port.dtype, [x])
        if port.shape not in (None, x.shape) and not isinstance(x, Parts) and not fits(port, x.shape):
            self.hazards.append(MISDECLARED)
        return x


def fits(port: Port, shape: Sequence[int]) -> bool:
    """Whether a tensor of this shape is what the port declares."""
    if port.shape is None:
        return True
    sizes = zip(port.shape, shape, strict=False)
    return len(port.shape) == len(shape) and all(a == b or not isinstance(a, int) for a, b in sizes)


def evaluate(
    case: Case,
    *,
    settle: Callable[[str, Bounds], Bounds] | None = None,
    keep: bool = True,
    steps: Bounds | None = None,
) -> Expected:
    """Run our kernels over a case.

    `settle` may change each leaf and result before it is used. Without `keep`, a value is held only from its
    first use to its last, and only the outputs remain, so memory follows the largest node.

    `steps` is an engine's Y for the last node, which must be recurrent. Each step then starts from it.
    """
    graph, leaves = case.graph, case.tensors()
    expected = Expected(graph.opset, graph)
    outputs, values = [port.name for port in graph.outputs], expected.values

    def settled(names: Iterable[str]) -> None:
        for name in names:
            if name in leaves:
                expected.give(name, leaves.pop(name))
            if settle is not None and name in values:
                values[name] = settle(name, values[name])

    last = {} if keep else {name: node for node in graph.nodes for name in (*reads(node), *node.outputs)}
    with np.errstate(all="ignore"):
        settled([name for name in leaves if keep or name in outputs])
        for node in graph.nodes:
            used = [] if keep else list(dict.fromkeys(reads(node)))
            settled([name for name in used if name in leaves])
            if steps is not None and node is graph.nodes[-1]:
                with following(steps):
                    expected.attempt(node)
            else:
                expected.attempt(node)
            settled(node.outputs)
            for name in () if keep else (*used, *node.outputs):
                if last[name] is node and name not in outputs:
                    values.pop(name, None)
    expected.finish(outputs)
    return expected
