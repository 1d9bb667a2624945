"""Running our kernels over a graph, with bounds flowing from node to node."""

import inspect
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from onnxfuzz.case.model import Array, Attrs, Case, DType, Node, Port
from onnxfuzz.kernels.arithmetic import magnitude
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands, NoKernel, TooLarge
from onnxfuzz.kernels.readings import chosen
from onnxfuzz.ops.bodies import body_opset, expansion
from onnxfuzz.ops.description import function_body
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import NEWEST_OPSET, attribute_kind, signature, violation
from onnxfuzz.ops.versions import NEGATIVE_AXES_SINCE, has_negative_axis, moved, newest_form

EARLY_NEGATIVE_AXIS = f"negative axis before opset {NEGATIVE_AXES_SINCE}"
_REGROUPABLE = frozenset(
    ("Add", "Sub", "Sum", "Mean", "Mul", "Div", "Reciprocal", "MatMul", "Gemm", "Conv", "BatchNormalization")
)


class Expected:
    """What the specification says of a case. It grows one node at a time, so a generator can build on it."""

    __slots__ = (
        "declined",
        "hazards",
        "invalid",
        "makers",
        "opset",
        "outputs",
        "too_large",
        "unknown",
        "values",
    )

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.values: dict[str, Bounds] = {}
        self.makers: dict[str, Node] = {}
        """The node that gave each result."""
        self.outputs: tuple[Bounds, ...] | None = None
        """None when the case is invalid or some node cannot be judged."""
        self.hazards: list[tuple[Node, str]] = []
        self.invalid = ""
        """How the case breaks the specification."""
        self.unknown = ""
        """Why the case cannot be judged."""
        self.declined = False
        """Some kernel could not tell that its call is legal, so an engine may refuse the case."""
        self.too_large = False
        """Some result is too large to work out."""

    @property
    def undefined(self) -> bool:
        return bool(self.hazards)

    def give(self, name: str, values: Array) -> None:
        try:
            self.values[name] = Bounds.exactly(values)
        except CannotJudge as error:
            self.unknown = str(error)

    def apply(self, node: Node) -> None:
        """Add a node's results. Raises `InvalidOperands` or `CannotJudge`, and then adds nothing."""
        key, opset = node.key, self.opset
        op = OPS.get(key)
        if op is None and body_opset(key, opset) != opset:
            raise NoKernel("there is no kernel for it")
        try:
            inputs = [self.values[name] if name else None for name in node.inputs]
        except KeyError:
            raise NoKernel("an input is not known") from None
        attrs, hazards = node.attrs, []
        context = op and check_schema(node, opset, tuple([None if x is None else x.dtype for x in inputs]))
        if moves := moved(key, opset):
            inputs, attrs = newest_form(moves, inputs, attrs)
        if op is None or op.kernel is function_body:
            results, hazards = self._through_body(node, inputs, attrs)
        else:
            known = {"opset": opset, "outputs": len(node.outputs)}
            made = op.kernel(*inputs, **attrs, **{name: known[name] for name in context or ()})
            results = (made,) if isinstance(made, Bounds) else made
        if len(node.outputs) > len(results):
            raise CannotJudge("it has more outputs than the kernel gives")
        if op is not None and op.hazards is not None:
            hazards = list(op.hazards(inputs, attrs))
        if opset < NEGATIVE_AXES_SINCE and has_negative_axis(node.attrs):
            hazards.append(EARLY_NEGATIVE_AXIS)
        self.hazards += [(node, hazard) for hazard in hazards]
        for name, result in zip(node.outputs, results, strict=False):
            if name:
                self.values[name], self.makers[name] = result, node

    def _through_body(
        self, node: Node, inputs: Sequence[Bounds | None], attrs: Attrs
    ) -> tuple[Sequence[Any], list[str]]:
        """The results and hazards of the function body that defines the operator."""
        opset = body_opset(node.key, self.opset)
        if opset is None:
            raise NoKernel("ONNX has no function body for it")
        # Names by position, so that like calls share one expansion.
        names = tuple("" if x is None else f"in{i}" for i, x in enumerate(inputs))
        call = Node(node.op, names, tuple(name and f"out{i}" for i, name in enumerate(node.outputs)), attrs)
        given = {name: x for name, x in zip(names, inputs, strict=True) if x is not None}
        body = expansion(call, [Port(name, x.dtype, x.shape) for name, x in given.items()], opset)
        inner = Expected(body.opset)
        inner.values.update(given)
        for step in body.nodes:
            try:
                inner.apply(step)
            except (InvalidOperands, CannotJudge) as error:
                raise type(error)(f"{step.op} in its function body: {error}") from None
        if any(name and name not in inner.values for name in call.outputs):
            raise CannotJudge("it has more outputs than its function body gives")
        hazards = list(dict.fromkeys(hazard for _, hazard in inner.hazards))
        return [inner.values.get(name) for name in call.outputs], hazards

    def attempt(self, node: Node) -> None:
        """`apply`, noting the first failure instead of raising it."""
        try:
            self.apply(node)
        except InvalidOperands as error:
            self.invalid = self.invalid or f"{node.op}: {error}"
        except CannotJudge as error:
            self.unknown = self.unknown or f"{node.op}: {error}"
            self.too_large |= isinstance(error, TooLarge)
            self.declined |= not isinstance(error, NoKernel)

    def finish(self, outputs: list[str]) -> None:
        if self.invalid or self.unknown:
            return
        try:
            self.outputs = tuple([self.values[name] for name in outputs])
        except KeyError as error:
            self.invalid = f"nothing produces the output {error}"


def evaluate(case: Case) -> Expected:
    graph = case.graph
    expected = Expected(graph.opset)
    with np.errstate(all="ignore"):
        for name, values in case.tensors().items():
            expected.give(name, values)
        regrouped = sum(node.op in _REGROUPABLE for node in graph.nodes) > 1 and chosen("regrouped")
        for node in graph.nodes:
            if regrouped and node.op in _REGROUPABLE:
                _blur_extremes(expected, node)
            expected.attempt(node)
    expected.finish([port.name for port in graph.outputs])
    return expected


def check_schema(node: Node, opset: int, dtypes: tuple[DType | None, ...]) -> tuple[str, ...]:
    """Check a call against its schema, and say which of `opset` and `outputs` its kernel wants."""
    return _checked(
        node.key, opset, dtypes, tuple(node.attrs), tuple(map(attribute_kind, node.attrs.values()))
    )


def _blur_extremes(expected: Expected, node: Node) -> None:
    """Make undefined the operands that may overflow or underflow when multiplied in another order."""
    for position, name in enumerate(node.inputs):
        x = expected.values.get(name)
        if x is not None and x.is_float:
            fmt, size = FORMATS[x.dtype], magnitude(x)
            divisor = (node.op, position) in (("Div", 1), ("Reciprocal", 0))
            tiny = (size < np.sqrt(fmt.smallest_normal)) & ((size > 0) | divisor)
            expected.values[name] = x.undefined_where(tiny | ~(size < np.sqrt(fmt.largest)))


@lru_cache(maxsize=1 << 14)
def _checked(
    name: str,
    opset: int,
    dtypes: tuple[DType | None, ...],
    attributes: tuple[str, ...],
    kinds: tuple[str, ...],
) -> tuple[str, ...]:
    op = OPS[name]
    if not op.domain and not op.since <= opset <= NEWEST_OPSET:
        raise NoKernel(f"the kernel does not cover opset {opset}")
    sig = signature(op, opset)
    if sig is None:
        raise InvalidOperands(f"opset {opset} does not have it")
    if "OPAQUE" in kinds:
        raise CannotJudge("an attribute is not understood")
    if problem := violation(sig, dtypes, dict(zip(attributes, kinds, strict=True))):
        raise InvalidOperands(problem)
    parameters, open_ended = _parameters(name)
    if not open_ended and (unknown := set(attributes) - parameters - moved(name, opset).keys()):
        raise CannotJudge(f"the kernel does not know the attribute {min(unknown)}")
    return tuple(key for key in ("opset", "outputs") if key in parameters)


@cache
def _parameters(name: str) -> tuple[frozenset[str], bool]:
    parameters = inspect.signature(OPS[name].kernel).parameters
    return frozenset(parameters), any(p.kind is p.VAR_KEYWORD for p in parameters.values())
