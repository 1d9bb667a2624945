"""LiteRT's interpreter. `litert:reference`, `litert:builtin` and `litert:delegate` fix the set of kernels."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxfuzz.case import tflite_ops as ops
from onnxfuzz.case.model import Array, Case, Graph, Options, operator_key
from onnxfuzz.engines.adapter import Adapter, Runner, Support, Unsupported
from onnxfuzz.errors import BadInput

_RESOLVERS = {
    "reference": "BUILTIN_REF",
    "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "delegate": "BUILTIN",
}
_DELEGATE = "XNNPACK"


class LiteRT(Adapter):
    name = "litert"
    distribution = "ai-edge-litert"
    extra = "litert"
    model_file = "model.tflite"
    cpuid_readers = ("ai_edge_litert/libpywrap_litert_common.so",)
    runs_on_arm = True
    profiles = ("litert",)

    def prepare(self) -> str:
        if self.argument and self.argument not in _RESOLVERS:
            known = ", ".join(f"litert:{name}" for name in _RESOLVERS)
            raise BadInput(f"unknown engine {f'litert:{self.argument}'!r}; there are {known}")
        return ""

    def lower(self, graph: Graph) -> bytes:
        from onnxfuzz.case.tflite_writer import NotExpressible, write_tflite

        try:
            return write_tflite(graph)
        except NotExpressible as error:
            raise Unsupported(str(error)) from None

    def reproducer(self, case: Case) -> tuple[str, str]:
        graph, options = case.graph, case.options
        states = ops.read_notes(self.lower(graph)).states
        lines = [
            f"kernels = OpResolverType.{self._resolver(options)}",
            "interpreter = Interpreter(",
            f"    model_content=model, experimental_op_resolver_type=kernels, num_threads={options.threads}",
            ")",
            'inputs = [t["index"] for t in interpreter.get_input_details()]',
        ]
        if any(port.shape != feed.shape for port, feed in zip(graph.inputs, case.feeds, strict=True)):
            lines += [
                "for index, feed in zip(inputs, feeds.values()):",
                "    interpreter.resize_tensor_input(index, feed.shape)",
                *['shapes = {t["index"]: t["shape"] for t in interpreter.get_tensor_details()}']
                * bool(states),
            ]
            for state in states:
                sizes = ", ".join(f"shapes[{tensor}][{axis}]" for tensor, axis in state.sizes)
                lines.append(f"interpreter.resize_tensor_input({state.variable}, [{sizes}])")
        lines.append("interpreter.allocate_tensors()")
        run = ["for index, feed in zip(inputs, feeds.values()):", "    interpreter.set_tensor(index, feed)"]
        if not _has_empty_batch(case):
            run[:0] = ["interpreter.reset_all_variables()"] * (options.runs > 1)
            run += [
                f"interpreter.set_tensor({state.variable}, interpreter.get_tensor({state.initial}))"
                for state in states
                if state.initial >= 0
            ]
        run.append("interpreter.invoke()")
        if options.runs > 1:
            run = [f"for _ in range({options.runs}):", *(f"    {line}" for line in run)]
        last = 'outputs = [interpreter.get_tensor(t["index"]) for t in interpreter.get_output_details()]'
        imports = "from ai_edge_litert.interpreter import Interpreter, OpResolverType"
        return self.at_level(imports, options), "\n".join([*lines, *run, last])

    def start(self) -> str:
        from importlib.metadata import version

        from ai_edge_litert import interpreter

        self._module = interpreter
        return version(self.distribution)

    def support(self) -> Support:
        claims = {op: frozenset(dtypes) for op, dtypes in ops.FROM_ONNX.items()}
        claims[operator_key(ops.DOMAIN, ops.DIV)] = claims["Div"].union(ops.QUANTISED)
        claims.update({operator_key(ops.DOMAIN, op): frozenset({"float32"}) for op in ops.SIDES})
        switches = tuple(self.optimisers())
        return Support(
            claims,
            range(14, 22),
            threads=True,
            optimiser=bool(switches),
            switches=switches,
            max_nodes=1,
        )

    def optimisers(self) -> list[str]:
        return [] if self.argument else [_DELEGATE]

    def libraries(self) -> list[str]:
        """Newer wheels keep the interpreter in a library that all of their extensions share."""
        wrapper = self._module._interpreter_wrapper.__file__
        common = os.path.join(os.path.dirname(wrapper), "libpywrap_litert_common.so")
        return [common if os.path.exists(common) else wrapper]

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        interpreter = self._module.Interpreter(
            model_content=model,
            experimental_op_resolver_type=self._module.OpResolverType[self._resolver(options)],
            num_threads=options.threads,
        )
        return _Session(interpreter, ops.read_notes(model))

    def _resolver(self, options: Options) -> str:
        unfixed = (
            "reference"
            if not options.optimise
            else "builtin"
            if _DELEGATE in options.disabled
            else "delegate"
        )
        return _RESOLVERS[self.argument or unfixed]


class _Session:
    """Calls the wrapper below `Interpreter` directly.

    That class's tensor details cost more than most runs.
    """

    def __init__(self, interpreter: Any, notes: ops.Notes) -> None:
        self._interpreter = interpreter  # It owns the model's bytes.
        self._core, self._notes = interpreter._interpreter, notes
        self._inputs, self._outputs = self._core.InputIndices().tolist(), self._core.OutputIndices().tolist()
        self._shapes = [self._shape(index) for index in self._inputs]
        self._allocated = False

    def __call__(self, feeds: Sequence[Array]) -> list[Array]:
        core, states = self._core, self._notes.states
        shapes = [feed.shape for feed in feeds]
        if shapes != self._shapes:
            self._allocated = False
            for index, shape in zip(self._inputs, shapes, strict=True):
                self._resize(index, shape)
            for state in states:
                self._resize(state.variable, [self._shape(tensor)[axis] for tensor, axis in state.sizes])
            self._shapes = shapes
        if not self._allocated:
            core.AllocateTensors()
            self._allocated = True
            # The wrapper refuses to read or reset a tensor that has no memory.
            self._empty = any(0 in self._shape(state.variable) for state in states)
        if not self._empty:
            core.ResetVariableTensors()
        for index, feed in zip(self._inputs, feeds, strict=True):
            core.SetTensor(index, feed)
        for state in states:
            if state.initial >= 0 and not self._empty:
                core.SetTensor(state.variable, core.GetTensor(state.initial, 0))
        core.Invoke()
        return [core.GetTensor(index, 0) for index in self._outputs]

    def _resize(self, index: int, shape: Sequence[int]) -> None:
        self._core.ResizeInputTensor(index, np.array(shape, np.int32), False)

    def _shape(self, index: int) -> tuple[int, ...]:
        return tuple(self._core.TensorSize(index, 0).tolist())


def _has_empty_batch(case: Case) -> bool:
    tensors = case.tensors()
    return any(
        tensors[node.inputs[0]].shape[bool(node.attrs.get("time_major", 1)) :][:1] == (0,)
        for node in case.graph.nodes
        if node.key in ops.SIDES and node.inputs[0] in tensors
    )
