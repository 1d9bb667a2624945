"""onnxruntime, with its CPU provider or, as `onnxruntime:PROVIDER`, another one before it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from onnxfuzz.case.model import Case, Graph, Options
from onnxfuzz.engines import ort_claims
from onnxfuzz.engines.adapter import Adapter, Runner, Support, Unsupported, repeated

_CPU = "CPUExecutionProvider"
_BFLOAT16 = 16

# By default it trades the accuracy of quantised models for speed, on purpose. These ask it not to.
_EXACT_SETTINGS = {
    "session.x64quantprecision": "1",
    "session.qdq_matmulnbits_accuracy_level": "1",
    "session.disable_double_qdq_remover": "1",
}
_INEXACT_OPTIMISER = "WeightBiasQuantization"
_QUANTISED = re.compile(r"[Qq]uantize|Integer|NBits|^Q[A-Z]")


class OnnxRuntime(Adapter):
    name = "onnxruntime"
    distribution = "onnxruntime"
    warms_up = True
    lacking = (
        r"NOT_IMPLEMENTED",
        r"Batchwise recurrent operations \(layout == 1\) are not supported",
        r"does not support double",
        r"data type is not supported with Scatter",
        r"clip_ > 0\.f was false",
        r'GetAttr\("hidden_size", &\w+\)\.IsOK\(\)',
        r"only \*guarantees\* support for models stamped with official released onnx opset",
        r"Unsupported model IR version",
        # An operator with no kernel for the dtype is expanded from its function body, into nameless nodes.
        r"Type 'tensor\(bfloat16\)' of input parameter .* in node \(\) is invalid",
        r"is not a registered function/op",
        r"No Op registered for",
        r"Attribute (saturate|round_mode) is only used for cast to float",
        r"CPU QuantizeLinear only supports precision",
        r"Dilation not supported for AutoPadType",
        r"Pad should be smaller than kernel",
        r"Unsupported pooling size",
        r"Pad: invalid mode: \d+ with zero effective input extent",
        r"Invalid input shape\. Only N can be zero",
        r"is not defined for empty set with bool type",
        r"'(Linear|Cubic)' mode only support",
        r"exclude_outside can be set to 1 when",
        r"Numpy_type \d+ can't be converted to MLDataType",
        r"No corresponding Numpy type for Tensor Type",
    )

    def companions(self, release: str) -> list[str]:
        built_for_numpy_1 = tuple(map(int, re.findall(r"\d+", release)[:2])) < (1, 19)
        return ["numpy<2" if built_for_numpy_1 else "numpy"]

    def lower(self, graph: Graph) -> bytes:
        for node in graph.nodes:
            # Its kernels are registered for float32 statistics only. It then expands the operator's function
            # body, which may fail in other words before it gets to say that it lacks that too.
            short = node.op == "LayerNormalization" and node.attrs.get("stash_type") == _BFLOAT16
            if short and any(node.outputs[1:]) and self._providers() == [_CPU]:
                raise Unsupported("LayerNormalization has no kernel that gives Mean or InvStdDev in bfloat16")
        return super().lower(graph)

    def reproducer(self, case: Case) -> tuple[str, str]:
        options = case.options
        imports = 'import os\n\nos.environ["ORT_DISABLE_TELEMETRY"] = "1"\nimport onnxruntime as ort'
        lines = ["options = ort.SessionOptions()", f"options.intra_op_num_threads = {options.threads}"]
        if not options.optimise:
            lines.append("options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL")
        if self.asan:
            lines.append("options.enable_cpu_mem_arena = options.enable_mem_pattern = False")
        off = ort_claims.own_names(options.disabled)
        if any(_QUANTISED.search(op) for op in case.graph.ops):
            lines += [f"options.add_session_config_entry{entry!r}" for entry in _EXACT_SETTINGS.items()]
            off.append(_INEXACT_OPTIMISER)
        disabled = f", disabled_optimizers={off!r}" if off else ""
        lines.append(f"session = ort.InferenceSession(model, options, {self._providers()!r}{disabled})")
        lines.append(repeated("outputs = session.run(None, feeds)", options))
        return imports, "\n".join(lines)

    def start(self) -> str:
        import onnxruntime
        from onnxruntime.capi import _pybind_state

        self._ort, self._core = onnxruntime, _pybind_state
        self._settings: dict[tuple[bool, int], Any] = {}
        self._chosen = self._providers()
        available = onnxruntime.get_available_providers()
        if self._chosen[0] not in available:
            raise RuntimeError(f"this build has no {self._chosen[0]}, only {', '.join(available)}")
        onnxruntime.set_default_logger_severity(4)
        return str(onnxruntime.__version__)

    def support(self) -> Support:
        lacks = frozenset(
            f"{op} {trait}" for op in ("LSTM", "GRU", "RNN") for trait in ("layout=1", "no hidden_size")
        ) | frozenset({"LSTM clip=0", "GRU clip=0"})
        newest = ort_claims.newest_opset(lambda model: self._open(model, Options()), 21)
        ops = ort_claims.kernels(self._core, self._chosen)
        return Support(ops, range(13, newest + 1), lacks, threads=True, optimiser=True)

    def optimisers(self) -> list[str]:
        settings = self._ort.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 1
        names = ort_claims.optimisers(
            lambda: self._ort.InferenceSession(ort_claims.SMALL_MODEL, settings, providers=[_CPU])
        )
        return [name for name in names if name not in (_INEXACT_OPTIMISER, "DoubleQDQPairsRemover")]

    def libraries(self) -> list[str]:
        return [self._ort.capi.onnxruntime_pybind11_state.__file__]

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        try:
            session = self._open(model, options)
        except Exception as error:
            newest = re.search(r"max supported IR version: (\d+)", str(error))
            if newest is None:
                raise
            # Of two values of a field the last one counts, and field 1 is the IR version.
            session = self._open(model + bytes([0x08, int(newest[1])]), options)
        run, names = session.run, [output.name for output in session.outputs_meta]
        return lambda feeds: run(names, dict(zip(inputs, feeds)), None)  # noqa: B905

    def _open(self, model: bytes, options: Options) -> Any:
        """The session under `InferenceSession`, which would cost time and fall back to the CPU on errors."""
        settings = self._settings.get(options[:2]) or self._new_settings(options)
        session = self._core.InferenceSession(settings, model, False, False)
        disabled = {_INEXACT_OPTIMISER, *(options.disabled and ort_claims.own_names(options.disabled))}
        session.initialize_session(self._chosen, [{}] * len(self._chosen), disabled)
        return session

    def _new_settings(self, options: Options) -> Any:
        settings = self._settings[options[:2]] = self._ort.SessionOptions()
        settings.intra_op_num_threads, settings.inter_op_num_threads = options.threads, 1
        settings.log_severity_level = 4
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        for entry in _EXACT_SETTINGS.items():
            settings.add_session_config_entry(*entry)
        # Pooled memory is not poisoned, and hides overruns.
        settings.enable_cpu_mem_arena = False
        settings.enable_mem_pattern = not self.asan
        if not options.optimise:
            settings.graph_optimization_level = self._ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        return settings

    def _providers(self) -> list[str]:
        chosen = self.argument.removesuffix("ExecutionProvider") or "CPU"
        return list(dict.fromkeys([f"{chosen}ExecutionProvider", _CPU]))
