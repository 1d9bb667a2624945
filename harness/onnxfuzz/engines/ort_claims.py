"""Asking a release of onnxruntime for its kernels, its newest opset and its optimisers."""

from __future__ import annotations

import marshal
import os
import re
import resource
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from onnxfuzz.case.model import operator_key

_Plain = TypeVar("_Plain")

# y = Abs(x) in float32, serialised, as the worker may have no onnx to build it with.
_GRAPH = bytes.fromhex("3a260a0b0a017812017922034162731201675a090a017812040a02080162090a017912040a020801")
SMALL_MODEL = b"\x08\x07\x42\x02\x10\x0d" + _GRAPH  # IR version 7, opset 13
_FUTURE_MODEL = b"\x08\x07\x42\x02\x10\x7f" + _GRAPH  # opset 127

_NUMPY_NAMES = {
    "float": "float32",
    "double": "float64",
    "float8e8m0": "float8_e8m0fnu",
    "float4e2m1": "float4_e2m1fn",
}
_DOMAINS = ("", "ai.onnx.ml", "com.microsoft")

# Rules run inside one transformer, so the log does not name them. A release ignores a name that it lacks.
REWRITE_RULES = (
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
RULE_NAMES = {
    "ClipQuantFusion": "ClipQuantRewrite",
    "MatmulBNFusion": "MatMul_BatchNormalization_Fusion",
    "PadFusion": "Pad_Fusion",
    "ReluQuantFusion": "ReluQuantRewrite",
}
"""Maps a rule's class name to the name that disables it, where the two differ."""
# These run at two levels under two names, and either does the other's work.
_AT_TWO_LEVELS = {
    "GeluFusion": ("GeluFusionL1", "GeluFusionL2"),
    "LayerNormFusion": ("LayerNormFusionL1", "LayerNormFusionL2"),
    "TransposeOptimizer": ("TransposeOptimizer_CPUExecutionProvider",),
}


def kernels(core: Any, providers: Sequence[str]) -> dict[str, frozenset[str]]:
    """The dtypes of each operator, from the kernel registry, or else all that its schema allows."""
    types: dict[str, set[str]] = {}
    schemas = sorted(core.get_all_operator_schema(), key=lambda schema: schema.since_version)
    # The newest schema of each operator wins.
    data = {(schema.domain, schema.name): _data_type(schema) for schema in schemas}
    for domain, op, constraints in _registry(core, providers) or [(*key, {}) for key in data]:
        if domain in _DOMAINS:
            name, allowed = data.get((domain, op), ("T", ["tensor(float)"]))
            found = constraints.get(name) or [
                each for each in constraints.get("T", allowed) if each in allowed
            ]
            types.setdefault(operator_key(domain, op), set()).update(found or allowed)
    for schema in schemas:
        if not schema.domain:  # An operator without a kernel is expanded from its function body.
            types.setdefault(schema.name, {"tensor(float)"})
    types["LSTM"].discard("tensor(double)")  # This kernel is registered, but refuses to run.
    for kinds in types.values():
        if "tensor(float)" in kinds:  # onnxruntime runs float16 by casting to float32 and back.
            kinds.add("tensor(float16)")
    return {op: frozenset(map(_element, found)) for op, found in types.items()}


def _registry(core: Any, providers: Sequence[str]) -> list[tuple[str, str, dict[str, list[str]]]]:
    """The domain, operator and type constraints of each kernel. Empty if this build cannot list them.

    A child process asks, because the call loads every provider of the build. A GPU build crashes there when
    CUDA's libraries are missing, and when they are not, CUDA must not be loaded before the workers fork.
    """

    def listed() -> list[tuple[str, str, dict[str, list[str]]]]:
        own = [kernel for kernel in core.get_all_opkernel_def() if kernel.provider in providers]
        return [(kernel.domain, kernel.op_name, kernel.type_constraints) for kernel in own]

    try:
        return in_child(listed)
    except ChildProcessError:
        return []


def in_child(work: Callable[[], _Plain]) -> _Plain:
    """Run `work` in a forked child and return its plain data. Raise `ChildProcessError` if it fails."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            answer: Any
            try:
                answer = (work(), None)
            except Exception as error:
                answer = (None, str(error))
            with open(writer, "wb") as pipe:
                pipe.write(marshal.dumps(answer))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        written = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code or not written:
        ending = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
        raise ChildProcessError(f"the process that loaded its providers {ending}")
    result: _Plain
    result, failure = marshal.loads(written)
    if failure is not None:
        raise ChildProcessError(failure)
    return result


def _data_type(schema: Any) -> tuple[str, list[str]]:
    """Return the type parameter and allowed types of the first input, or else output, that allows several."""
    choices = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    kinds = [(p.typeStr, choices.get(p.typeStr, [p.typeStr])) for p in (*schema.inputs, *schema.outputs)]
    return next((kind for kind in kinds if len(kind[1]) > 1), kinds[0] if kinds else ("T", []))


def _element(kind: str) -> str:
    """Return NumPy's name for the elements of a type such as "seq(tensor(float))", or a map's values."""
    name = re.split(r"[(,]", kind.rstrip(")"))[-1].strip()
    return _NUMPY_NAMES.get(name) or re.sub(r"(?<=float[48])e", "_e", name)


def newest_opset(load: Callable[[bytes], object], default: int) -> int:
    try:
        load(_FUTURE_MODEL)
    except Exception as error:
        if stated := re.search(r"is till opset (\d+)", str(error)):
            return int(stated[1])
    return default


def transformers(load_with_log: Callable[[], object]) -> dict[str, bool]:
    """Load a model, and map each transformer in the log to whether it changed the graph.

    The log goes to standard error, which must be a file.
    """
    start = os.lseek(2, 0, os.SEEK_CUR)
    with suppress(Exception):  # Transformers that fired before the load failed still count.
        load_with_log()
    log = os.pread(2, 1 << 24, start).decode("utf-8", "replace")
    os.ftruncate(2, os.lseek(2, start, os.SEEK_SET))
    shared = {own: name for name, owns in _AT_TWO_LEVELS.items() for own in owns}
    changed: dict[str, bool] = {}
    for own, modified in re.findall(r"GraphTransformer (\w+) modified: (\d)", log):
        if "RuleBased" not in own:
            name = shared.get(own, own)
            changed[name] = changed.get(name, False) or modified == "1"
    return changed


def own_names(disabled: Sequence[str]) -> list[str]:
    """Return the names to pass as `disabled_optimizers`, with the aliases of those that run at two levels."""
    return [*disabled, *(own for name in disabled for own in _AT_TWO_LEVELS.get(name, ()))]
