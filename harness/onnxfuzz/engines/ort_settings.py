"""`Options` as onnxruntime's session options, for a worker and for a reproducer alike."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from onnxfuzz.case.model import Case, Options
from onnxfuzz.case.uses import USES
from onnxfuzz.engines import ort_claims
from onnxfuzz.engines.adapter import Unsupported

_LEVEL = "graph_optimization_level"
_ENUMS = {
    _LEVEL: "GraphOptimizationLevel",
    "execution_mode": "ExecutionMode",
    "execution_order": "ExecutionOrder",
}

MATMUL_NBITS_FUSION = "session.enable_dq_matmulnbits_fusion=1"
FIXED_DIMENSIONS = "add_free_dimension_override_by_name=fed"
"""A setting of our own, which fixes each named dimension at the size that it is fed."""

# A stored case may come from anywhere, and some options write files. So these are all that a case can set.
EXACT = {
    f"{_LEVEL}=ORT_ENABLE_BASIC": "only the optimisers that every provider gets",
    f"{_LEVEL}=ORT_ENABLE_EXTENDED": "no changes of layout",
    "execution_mode=ORT_PARALLEL": "branches of the graph run at the same time",
    "execution_order=PRIORITY_BASED": "another valid order of the nodes",
    "session.disable_prepacking=1": "weights are not packed at load",
    "session.disable_quant_qdq=1": "quantised operators are not fused",
    "session.disable_qdq_constant_folding=1": "DequantizeLinear of a constant is kept",
    "session.qdqisint8allowed=1": "int8 stays int8, as it does by default on Arm",
    "session.disable_aot_function_inlining=1": "functions are inlined late",
    "session.graph_optimizations_loop_level=2": "all optimisers run again until nothing changes",
    FIXED_DIMENSIONS: "the optimiser may rely on this size",
    MATMUL_NBITS_FUSION: "turns DQMatMulNBitsFusion on",
}
"""Settings that must not change a result, and what each means."""

TANH_GELU = "optimization.enable_gelu_approximation=1"
SKIP_CASTS = "optimization.enable_cast_chain_elimination=1"
SKIP_ROUND_TRIPS = "session.enable_quant_qdq_cleanup=1"
LOSSY = {
    TANH_GELU: "turns GeluApproximation on",
    SKIP_CASTS: "turns CastChainElimination on",
    SKIP_ROUND_TRIPS: "removes QuantizeLinear followed by DequantizeLinear",
}
"""Settings that give up accuracy by design."""

NO_SATURATION = "session.x64quantprecision=1"
NO_INT8_BLOCKS = "session.qdq_matmulnbits_accuracy_level=1"
NO_MERGING = "session.disable_double_qdq_remover=1"
_LOSSLESS = {
    NO_SATURATION: "by default, 8-bit products may saturate",
    NO_INT8_BLOCKS: "by default, MatMulNBits rounds its input to int8",
    NO_MERGING: "by default, two quantisations in a row are merged",
}
"""onnxruntime's defaults trade the accuracy of quantised models for speed. These settings turn that off."""
INEXACT_OPTIMISER = "WeightBiasQuantization"
_QUANTISED = re.compile(r"[Qq]uantize|Integer|NBits|^Q[A-Z]")


class Setting(NamedTuple):
    name: str
    value: str
    why: str

    def apply(self, ort: Any, session_options: Any) -> None:
        if self.name in _ENUMS:
            setattr(session_options, self.name, getattr(getattr(ort, _ENUMS[self.name]), self.value))
        else:
            session_options.add_session_config_entry(self.name, self.value)

    def source(self) -> str:
        if self.name in _ENUMS:
            return f"options.{self.name} = ort.{_ENUMS[self.name]}.{self.value}  # {self.why}"
        return f'options.add_session_config_entry("{self.name}", "{self.value}")  # {self.why}'


def plainest(case: Case) -> Options:
    """Return the options for a reproducer. The default rewrites stay on if nothing is quantised."""
    quantised = any(_QUANTISED.search(op) for op in case.graph.ops)
    return case.options if quantised else case.options._replace(lossy=True)


def settings_of(options: Options) -> list[Setting]:
    chosen = {} if options.lossy else dict(_LOSSLESS)
    for text in options.settings:
        if text in USES:  # `ort_uses` applies these settings.
            continue
        if not (why := EXACT.get(text) or LOSSY.get(text)):
            raise Unsupported(f"onnxfuzz does not set the session option {text!r}")
        if text != FIXED_DIMENSIONS:
            chosen[text] = why
    if not options.optimise:
        chosen[f"{_LEVEL}=ORT_DISABLE_ALL"] = "the graph runs as it is written"
    by_name = {text.partition("=")[0]: Setting(*text.split("="), why) for text, why in chosen.items()}  # type: ignore[call-arg]
    return list(by_name.values())


def disabled_by(options: Options) -> list[str]:
    """Return the names to pass as `disabled_optimizers`."""
    return [*ort_claims.own_names(options.disabled), *([] if options.lossy else [INEXACT_OPTIMISER])]
