"""C or C++ kernels behind `onnxfuzz.h`, under sanitizers: our own, or as `native:FILE.c` a user's."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from onnxfuzz.case.model import Array, Case, Graph, Node, Options, operator_key
from onnxfuzz.case.tflite_ops import DIV, DOMAIN
from onnxfuzz.engines.adapter import Adapter, NotInstalled, Runner, Support, Unsupported
from onnxfuzz.engines.outcome import POISON
from onnxfuzz.native import x86_tools
from onnxfuzz.native.calls import STATUSES, SYMBOLS, NativeCall, NoSuchCall, Spec, plan
from onnxfuzz.native.library import Library

_OPS = {("", "Div"), ("", "LSTM"), (DOMAIN, DIV)}
_FIRST_OPSET = 7
"""Before this opset, Div broadcast differently and LSTM had other attributes."""

# `native/monitor.c` looks for leaks, and the fuzzer turns offsets into lines, far quicker than ASan would.
_ASAN_OPTIONS = (
    "detect_leaks=0:symbolize=0:abort_on_error=1:allocator_may_return_null=1:fast_unwind_on_fatal=1:"
    "handle_sigill=1:quarantine_size_mb=8:malloc_context_size=8:max_malloc_fill_size=65536:print_legend=0"
)


class KernelError(Exception):
    """A kernel returned a status other than ONNXFUZZ_OK."""


class Native(Adapter):
    name = "native"
    extra = "ziglang"
    model_file = "calls.json"

    def prepare(self) -> str:
        from onnxfuzz.native import build

        sources = self._sources()
        if not x86_tools.installed(x86_tools.ATHERIS):
            raise NotInstalled(f"its sanitizers need {x86_tools.why_missing(x86_tools.ATHERIS)}")
        try:
            return json.dumps([str(build.build(sources)), build.fingerprint(sources)])
        except build.NoCompiler as error:
            raise NotInstalled(str(error)) from None

    def environment(self) -> dict[str, str]:
        from onnxfuzz.native import build

        return {
            "LD_PRELOAD": build.preloadable(build.sanitizer_runtime()),
            "ASAN_OPTIONS": _ASAN_OPTIONS,
            "UBSAN_OPTIONS": "print_stacktrace=1:report_error_type=1",
        }

    def lower(self, graph: Graph) -> bytes:
        for node in graph.nodes:
            if (node.domain, node.op) not in _OPS:
                raise Unsupported(f"onnxfuzz.h has no {node.op}")
        if graph.opset < _FIRST_OPSET:
            raise Unsupported(f"onnxfuzz.h follows opset {_FIRST_OPSET} and later")
        for value in graph.constants.values():
            if value.dtype.kind not in "iuf" or value.dtype.isbuiltin != 1:
                raise Unsupported(f"onnxfuzz.h has no {value.dtype.name}")
        model = {
            "format": 1,
            "nodes": [(node.op, node.inputs, node.outputs, dict(node.attrs)) for node in graph.nodes],
            "constants": {
                name: (c.dtype.str, c.shape, c.tobytes().hex()) for name, c in graph.constants.items()
            },
            "outputs": [port.name for port in graph.outputs],
        }
        return json.dumps(model, default=repr).encode()

    def reproducer(self, case: Case) -> tuple[str, str]:
        from onnxfuzz.native import reproducer

        graph = case.graph
        try:
            calls, specs = _plan(graph.nodes, case.tensors(), graph.constants)
        except (ValueError, Unsupported) as error:
            return "", f"raise ValueError({f'the kernels cannot be called with this case: {error}'!r})"
        outputs = [port.name for port in graph.outputs]
        body = reproducer.script(
            self._sources(), calls, specs, outputs, graph.constants, runs=case.options.runs, fill=POISON
        )
        return reproducer.imports() + ("\nimport json" if graph.constants else ""), body

    def start(self) -> str:
        path, fingerprint = json.loads(self.prepared)
        self._library = Library(path, POISON)
        return str(fingerprint)

    def support(self) -> Support:
        ops: dict[str, frozenset[str]] = {}
        for (op, dtype), symbol in SYMBOLS.items():
            if symbol in self._library.functions:
                key = operator_key(DOMAIN if op == DIV else "", op)
                ops[key] = ops.get(key, frozenset()) | {dtype}
        return Support(ops, range(14, 23), max_nodes=3)

    def counters(self) -> Array | None:
        return self._library.counters()

    def watch_operands(self, log: memoryview | None) -> None:
        self._library.watch_operands(log)

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        fields, library = json.loads(model), self._library
        nodes = [Node(op, tuple(ins), tuple(outs), attrs) for op, ins, outs, attrs in fields["nodes"]]
        constants = {
            name: np.ndarray(shape, dtype, bytearray.fromhex(data))
            for name, (dtype, shape, data) in fields["constants"].items()
        }
        plans: dict[tuple[Spec, ...], tuple[list[NativeCall], dict[str, Spec]]] = {}

        def run(feeds: Sequence[Array]) -> list[Array]:
            values = {**constants, **dict(zip(inputs, feeds, strict=True))}
            key = tuple((feed.dtype, feed.shape) for feed in feeds)
            if key not in plans:
                plans[key] = _plan(nodes, values, constants)
            calls, specs = plans[key]
            for call in calls:
                if call.symbol not in library.functions:
                    raise Unsupported(f"{call.symbol} is not defined")
                if status := library.call(call, values, specs):
                    word = (
                        f"ONNXFUZZ_{STATUSES[status]}" if 0 < status < len(STATUSES) else f"status {status}"
                    )
                    kind = Unsupported if word == "ONNXFUZZ_UNSUPPORTED" else KernelError
                    raise kind(f"{call.symbol} returned {word}")
            return [values[name] for name in fields["outputs"]]

        return run

    def _sources(self) -> Sequence[Path]:
        from onnxfuzz.native import build

        return [Path(self.argument).expanduser()] if self.argument else build.OWN_SOURCES


def _plan(
    nodes: Sequence[Node], tensors: Mapping[str, Array], constants: Mapping[str, Array]
) -> tuple[list[NativeCall], dict[str, Spec]]:
    try:
        return plan(nodes, {name: (value.dtype, value.shape) for name, value in tensors.items()}, constants)
    except NoSuchCall as error:
        raise Unsupported(str(error)) from None
