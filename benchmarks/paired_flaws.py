"""Thirty pairs of flaws, and an ONNX backend that has them, for pairs.py.

Both flaws of a pair lie in one operator. The second case of a pair sets off the second flaw, and in most
pairs it sets off the first one too, so that the first is in a position to hide it. Apart from its flaws, the
backend is onnx.reference.
"""

import ctypes
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

Array = np.typing.NDArray[Any]

NATIVE_SOURCE = """
int pack(volatile int *at) { return *at; }
int multiply(volatile int *at) { return *at + 1; }
int divide(int by) { return 7 / by; }
"""
"""pairs.py compiles this into debug.so and stripped.so."""


class Call(NamedTuple):
    """One use of the operator."""

    x: Sequence[Array]
    attrs: dict[str, Any]
    nested: bool = False
    """Whether it lies in a branch of an If."""


Trigger = Callable[[Call], Any]
Effect = Callable[[Call, Array], Array]


class Flaw(NamedTuple):
    when: Trigger
    effect: Effect


class Pair(NamedTuple):
    name: str
    op: str
    differs_in: str
    flaws: tuple[Flaw, Flaw]
    calls: tuple[Call, Call]
    needs_baseline: bool = False
    """The second flaw only changes values that the first makes wrong anyway, so one build cannot show it."""


def scaled(_: Call, y: Array) -> Array:
    return np.asarray(y * 2).astype(y.dtype)


def shifted(_: Call, y: Array) -> Array:
    return np.asarray(y + 3).astype(y.dtype)


def slightly_off(_: Call, y: Array) -> Array:
    return np.asarray(y * 1.001).astype(y.dtype)


def extra_axis(_: Call, y: Array) -> Array:
    return y[None]


def widened(_: Call, y: Array) -> Array:
    return y.astype(np.float64)


def overwrites(call: Call, y: Array) -> Array:
    call.x[0][...] += 1
    return y


def hangs(_: Call, y: Array) -> Array:
    time.sleep(1000)
    return y


def raises(message: str) -> Effect:
    def effect(_: Call, y: Array) -> Array:
        raise RuntimeError(message)

    return effect


def plan(_: Call, y: Array) -> Array:
    raise IndexError("index out of range")


def execute(_: Call, y: Array) -> Array:
    raise IndexError("index out of range")


def panics(place: str) -> Effect:
    def effect(_: Call, y: Array) -> Array:
        message = "called `Option::unwrap()` on a `None` value"
        print(f"thread 'main' panicked at {place}:9:\n{message}", file=sys.stderr, flush=True)
        os.abort()

    return effect


def faults(function: str, argument: int = 0, library: str = "debug") -> Effect:
    def effect(_: Call, y: Array) -> Array:
        getattr(ctypes.CDLL(f"./{library}.so"), function)(ctypes.c_long(argument))
        return y

    return effect


def has(**wanted: Any) -> Trigger:
    return lambda call: all(call.attrs.get(name) == value for name, value in wanted.items())


def not_default(name: str, default: Any) -> Trigger:
    return lambda call: call.attrs.get(name, default) != default


def typed(dtype: str) -> Trigger:
    return lambda call: call.x[0].dtype == dtype


def both(one: Trigger, other: Trigger) -> Trigger:
    return lambda call: one(call) and other(call)


def always(_: Call) -> bool:
    return True


def broadcasts(call: Call) -> bool:
    return call.x[0].shape != call.x[1].shape


def negative(call: Call) -> bool:
    return bool((call.x[0] < 0).any())


def call(*shapes: tuple[int, ...], dtype: str = "float32", low: int = 1, **attrs: Any) -> Call:
    """Return a call whose operands count up from `low`, and start again after seven values."""
    operands = [(np.arange(np.prod(shape)) % 7 + low).reshape(shape).astype(dtype) for shape in shapes]
    return Call(operands, attrs)


M, ROW, IMAGE = (3, 3), (3,), (1, 1, 5, 5)
WILD = 0x7000_0000_0000 >> 4
ALPHA, BETA, SQUEEZED = not_default("alpha", 1), not_default("beta", 1), has(keepdims=0)
NULL, TRAP, STRAY = faults("pack"), faults("divide"), faults("pack", WILD)
INT32, INT64, HALF, DOUBLE = map(typed, ("int32", "int64", "float16", "float64"))
KIND, SITE, TRIGGER = "kind", "site", "trigger"
WINDOW: dict[str, Any] = {"kernel_shape": (2, 2)}


def _pair(
    name: str,
    differs_in: str,
    first: tuple[Trigger, Effect, Call],
    second: tuple[Trigger, Effect, Call],
    needs_baseline: bool = False,
) -> Pair:
    flaws = Flaw(*first[:2]), Flaw(*second[:2])
    return Pair(name, name.partition("-")[0], differs_in, flaws, (first[2], second[2]), needs_baseline)


PAIRS = [
    # The kind of failure differs, and the trigger is the same or narrower.
    _pair(
        "Gemm-value-then-stray-read",
        KIND,
        (ALPHA, scaled, call(M, M, alpha=2.0)),
        (both(ALPHA, lambda c: len(c.x[0]) > 4), STRAY, call((5, 3), M, alpha=2.0)),
    ),
    _pair("Sin-error-then-stray-read", KIND, (always, plan, call(M)), (always, STRAY, call(M))),
    _pair("Abs-null-then-stray-read", KIND, (always, NULL, call(M)), (always, STRAY, call(M))),
    _pair(
        "Div-trap-then-null",
        KIND,
        (INT32, TRAP, call(M, M, dtype="int32")),
        (both(INT32, broadcasts), NULL, call(M, ROW, dtype="int32")),
    ),
    _pair(
        "Softmax-value-then-shape",
        KIND,
        (has(axis=0), scaled, call(M, axis=0)),
        (has(axis=0), extra_axis, call(M, axis=0)),
    ),
    _pair(
        "Sqrt-value-then-dtype",
        KIND,
        (HALF, scaled, call(M, dtype="float16")),
        (HALF, widened, call(M, dtype="float16")),
    ),
    _pair(
        "Add-value-then-overwritten-input",
        KIND,
        (broadcasts, shifted, call(M, ROW)),
        (broadcasts, overwrites, call(M, ROW)),
    ),
    _pair(
        "Mul-crash-then-value",
        KIND,
        (both(broadcasts, INT64), NULL, call(M, ROW, dtype="int64")),
        (broadcasts, shifted, call(M, ROW)),
    ),
    _pair("Neg-value-then-hang", KIND, (always, shifted, call(M)), (always, hangs, call((1,)))),
    _pair(
        "ReduceMax-value-then-error-in-a-branch",
        KIND,
        (SQUEEZED, scaled, call(M, keepdims=0)),
        (lambda c: c.nested, raises("no scope for the result"), call(M, keepdims=0)._replace(nested=True)),
    ),
    # The site differs, and the symptom is the same.
    _pair("Tanh-one-message-two-functions", SITE, (always, plan, call(M)), (always, execute, call(M))),
    _pair(
        "Sub-one-message-narrower-trigger",
        SITE,
        (broadcasts, plan, call(M, ROW)),
        (both(broadcasts, DOUBLE), execute, call(M, ROW, dtype="float64")),
    ),
    _pair(
        "Exp-two-messages-one-line",
        SITE,
        (always, raises("the table is missing"), call(M)),
        (always, raises("the buffer is not aligned"), call(M)),
    ),
    _pair(
        "Log-one-check-two-files",
        SITE,
        (always, raises("Check 'ok' failed at src/plugin/log.cpp:40:"), call(M)),
        (always, raises("Check 'ok' failed at src/core/layout.cpp:40:"), call(M)),
    ),
    _pair(
        "Floor-panics-in-two-files",
        SITE,
        (always, panics("core/src/floor.rs:12"), call(M)),
        (always, panics("core/src/tensor.rs:12"), call(M)),
    ),
    _pair(
        "Ceil-panics-at-two-lines",
        SITE,
        (always, panics("core/src/ceil.rs:12"), call(M)),
        (negative, panics("core/src/ceil.rs:480"), call(M, low=-3)),
    ),
    _pair(
        "MatMul-null-in-two-functions",
        SITE,
        (always, NULL, call(M, M)),
        (always, faults("multiply"), call(M, M)),
    ),
    _pair(
        "Max-null-in-two-stripped-functions",
        SITE,
        (broadcasts, faults("pack", library="stripped"), call(M, ROW)),
        (broadcasts, faults("multiply", library="stripped"), call(M, ROW)),
    ),
    # Only the trigger differs. The triggers are disjoint, then overlap, and then lie one inside the other.
    _pair(
        "Min-two-dtypes",
        TRIGGER,
        (INT32, shifted, call(M, M, dtype="int32")),
        (INT64, shifted, call(M, M, dtype="int64")),
    ),
    _pair(
        "Pad-two-modes",
        TRIGGER,
        (has(mode="edge"), scaled, Call([*call(M).x, np.array([1, 0, 0, 1])], {"mode": "edge"})),
        (has(mode="reflect"), scaled, Call([*call(M).x, np.array([1, 0, 0, 1])], {"mode": "reflect"})),
    ),
    _pair(
        "Gemm-alpha-and-beta",
        TRIGGER,
        (ALPHA, scaled, call(M, M, alpha=2.0)),
        (BETA, shifted, call(M, M, M, alpha=2.0, beta=0.5)),
    ),
    _pair(
        "MaxPool-strides-and-small-error-with-dilations",
        TRIGGER,
        (not_default("strides", [1, 1]), scaled, call(IMAGE, **WINDOW, strides=(2, 2))),
        (
            not_default("dilations", [1, 1]),
            slightly_off,
            call(IMAGE, **WINDOW, strides=(2, 2), dilations=(2, 2)),
        ),
    ),
    _pair(
        "Relu-long-and-half",
        TRIGGER,
        (lambda c: c.x[0].size > 16, shifted, call((20,))),
        (HALF, scaled, call((20,), dtype="float16")),
    ),
    _pair(
        "Sign-one-error-two-triggers",
        TRIGGER,
        (lambda c: c.x[0].ndim > 2, plan, call((2, 2, 2))),
        (INT32, plan, call((2, 2, 2), dtype="int32")),
    ),
    _pair(
        "Transpose-one-crash-two-triggers",
        TRIGGER,
        (DOUBLE, NULL, call(M, dtype="float64")),
        (lambda c: c.x[0].ndim > 3, NULL, call((2, 1, 2, 2), dtype="float64")),
    ),
    _pair(
        "ReduceMin-value-also-in-a-branch",
        TRIGGER,
        (SQUEEZED, scaled, call(M, keepdims=0)),
        (lambda c: c.nested, shifted, call(M, keepdims=0)._replace(nested=True)),
    ),
    _pair(
        "Gemm-narrow-then-wide",
        TRIGGER,
        (has(transA=1, transB=1), scaled, call(M, M, transA=1, transB=1)),
        (has(transB=1), shifted, call(M, M, transA=1, transB=1)),
    ),
    _pair(
        "LeakyRelu-narrow-then-everywhere",
        TRIGGER,
        (both(negative, DOUBLE), scaled, call(M, dtype="float64", low=-3)),
        (always, slightly_off, call(M, dtype="float64", low=-3)),
    ),
    _pair(
        "Elu-wide-then-narrow-error",
        TRIGGER,
        (ALPHA, raises("alpha is not folded"), call(M, alpha=2.0)),
        (both(ALPHA, HALF), raises("no half table"), call(M, dtype="float16", alpha=2.0)),
    ),
    _pair(
        "Gemm-wide-then-narrow",
        TRIGGER,
        (ALPHA, scaled, call(M, M, alpha=2.0)),
        (both(ALPHA, has(transB=1)), shifted, call(M, M, alpha=2.0, transB=1)),
        needs_baseline=True,
    ),
]
BY_NAME = {pair.name: pair for pair in PAIRS}


class Prepared:
    """A model on a backend with these flaws in one operator. The flaws are applied from last to first."""

    def __init__(self, op: str, flaws: Sequence[Flaw], model: onnx.ModelProto) -> None:
        self._op, self._flaws, self._graph = op, flaws, model.graph
        self._opsets = {opset.domain: opset.version for opset in model.opset_import}

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        with np.errstate(all="ignore"):
            return self._run(self._graph, {p.name: x for p, x in zip(self._graph.input, inputs, strict=True)})

    def _run(self, graph: onnx.GraphProto, outer: dict[str, Array]) -> list[Array]:
        values = outer | {
            tensor.name: onnx.numpy_helper.to_array(tensor).copy() for tensor in graph.initializer
        }
        for node in graph.node:
            attrs = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
            attrs = {name: x.decode() if isinstance(x, bytes) else x for name, x in attrs.items()}
            operands = {name: values[name] for name in node.input if name}
            if node.op_type == "If":
                results = self._run(attrs["then_branch" if values[node.input[0]] else "else_branch"], values)
            else:
                results = self._correct(node, operands)
            if node.op_type == self._op:
                used = Call([values[name] for name in node.input if name], attrs, graph is not self._graph)
                for flaw in reversed(self._flaws):
                    results[0] = flaw.effect(used, results[0]) if flaw.when(used) else results[0]
            values.update(zip(filter(None, node.output), results, strict=False))
        return [values[port.name] for port in graph.output]

    def _correct(self, node: onnx.NodeProto, operands: dict[str, Array]) -> list[Array]:
        """Run a node on onnx.reference.

        Its own errors are not part of the benchmark, and count as unsupported.
        """
        try:
            evaluator = ReferenceEvaluator(node, opsets=self._opsets)
            return [np.array(y) for y in evaluator.run([*filter(None, node.output)], operands)]
        except Exception as error:
            raise NotImplementedError(node.op_type) from error
