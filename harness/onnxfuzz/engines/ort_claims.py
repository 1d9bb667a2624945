"""What a release of onnxruntime says of itself: its kernels, its newest opset and its optimisers."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

# y = Abs(x) in float32, serialised, as the worker may have no onnx to build it with.
_GRAPH = bytes.fromhex("3a260a0b0a017812017922034162731201675a090a017812040a02080162090a017912040a020801")
SMALL_MODEL = b"\x08\x07\x42\x02\x10\x0d" + _GRAPH  # IR version 7, opset 13
_FUTURE_MODEL = b"\x08\x07\x42\x02\x10\x7f" + _GRAPH  # opset 127

_NUMPY_NAMES = {"tensor(float)": "float32", "tensor(double)": "float64"}

# Rules run inside one transformer, so the log does not name them. A release ignores a name that it lacks.
_REWRITE_RULES = (
    "CastChainElimination",
    "CastElimination",
    "ClipQuantRewrite",
    "ConvAddFusion",
    "ConvBNFusion",
    "ConvMulFusion",
    "DivMulFusion",
    "EliminateDropout",
    "EliminateIdentity",
    "EliminateSlice",
    "ExpandElimination",
    "FuseReluClip",
    "GemmSumFusion",
    "GemmTransposeFusion",
    "LabelEncoderFusion",
    "MatMul_BatchNormalization_Fusion",
    "NoopElimination",
    "NotWhereFusion",
    "Pad_Fusion",
    "PreShapeNodeElimination",
    "ReluQuantRewrite",
    "UnsqueezeElimination",
)
# These run at two levels under two names, and either does the other's work.
_AT_TWO_LEVELS = {
    "GeluFusion": ("GeluFusionL1", "GeluFusionL2"),
    "LayerNormFusion": ("LayerNormFusionL1", "LayerNormFusionL2"),
    "TransposeOptimizer": ("TransposeOptimizer_CPUExecutionProvider",),
}


def kernels(core: Any, providers: Sequence[str]) -> dict[str, frozenset[str]] | None:
    """The dtypes of each operator, from the kernel registry. None for a build that does not expose it."""
    if not hasattr(core, "get_all_opkernel_def"):
        return None
    types: dict[str, set[str]] = {}
    for kernel in core.get_all_opkernel_def():
        if kernel.provider in providers and not kernel.domain and kernel.version_range[1] >= 13:
            constraints = kernel.type_constraints
            first = constraints.get("T") or constraints.get("T1") or next(iter(constraints.values()), ())
            types.setdefault(kernel.op_name, set()).update(first)
    for schema in core.get_all_operator_schema():
        if not schema.domain:  # An operator without a kernel is expanded from its function body.
            types.setdefault(schema.name, {"tensor(float)"})
    types["LSTM"].discard("tensor(double)")  # It is registered, only to be refused when it runs.
    for found in types.values():
        if "tensor(float)" in found:  # Casts to float32 and back are inserted.
            found.add("tensor(float16)")
    return {op: frozenset(_NUMPY_NAMES.get(t, t[7:-1]) for t in found) for op, found in types.items()}


def newest_opset(load: Callable[[bytes], object], default: int) -> int:
    try:
        load(_FUTURE_MODEL)
    except Exception as error:
        if stated := re.search(r"is till opset (\d+)", str(error)):
            return int(stated[1])
    return default


def optimisers(load_with_log: Callable[[], object]) -> list[str]:
    """The rewrite rules, and the transformers that a session reports on standard error, which is a file."""
    start = os.lseek(2, 0, os.SEEK_CUR)
    load_with_log()
    log = os.pread(2, 1 << 20, start).decode("utf-8", "replace")
    os.ftruncate(2, os.lseek(2, start, os.SEEK_SET))
    shared = {own: name for name, owns in _AT_TWO_LEVELS.items() for own in owns}
    names = [shared.get(name, name) for name in re.findall(r"GraphTransformer (\w+) modif", log)]
    return [name for name in dict.fromkeys([*_REWRITE_RULES, *names]) if "RuleBased" not in name]


def own_names(disabled: Sequence[str]) -> list[str]:
    """What to pass as `disabled_optimizers`."""
    return [*disabled, *(own for name in disabled for own in _AT_TWO_LEVELS.get(name, ()))]
