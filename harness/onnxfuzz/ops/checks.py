"""Checking a node against its operator's schema, and against what its kernel covers."""

import inspect
from functools import cache, lru_cache

from onnxfuzz.case.model import DType, Node
from onnxfuzz.kernels.errors import CannotJudge, InvalidOperands, NoKernel, require
from onnxfuzz.ops.description import Op
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import NEWEST_OPSET, Signature, attribute_kind, signature, violation
from onnxfuzz.ops.versions import moved


def check_schema(
    node: Node, opset: int, dtypes: tuple[DType | None, ...], version: int | None = None
) -> tuple[str, ...]:
    """Check a call against its schema, and return the extra arguments that its kernel takes.

    Those are `opset`, the number of `outputs`, and the attributes that are graphs. `version` is that of the
    node's own domain.
    """
    kinds = tuple(map(attribute_kind, node.attrs.values()))
    return _checked(node.key, opset, dtypes, tuple(node.attrs), kinds, version)


def check_result(op: Op, opset: int, dtype: DType) -> None:
    """Check a result's type by opset 9 or later.

    Exporters ignored the earlier rule that a Constant holds floats.
    """
    sig = signature(op, max(opset, 9))
    allowed = sig is None or sig.outputs[0].allows(dtype)
    require(allowed, f"opset {opset} does not have it for the type of its result")


def check_named(node: Node, sig: Signature | None) -> None:
    """Check that the node names each output that is not optional."""
    for name, output in zip(node.outputs, sig.outputs if sig else (), strict=False):
        require(name or output.optional, f"output {output.name} is not optional, so it needs a name")


def repeats_output(op: Op, opset: int) -> bool:
    """Whether the schema has a single output, which a node with several outputs must be repeating."""
    sig = signature(op, opset)
    return sig is not None and len(sig.outputs) == 1


@lru_cache(maxsize=1 << 14)
def _checked(
    name: str,
    opset: int,
    dtypes: tuple[DType | None, ...],
    attributes: tuple[str, ...],
    kinds: tuple[str, ...],
    version: int | None,
) -> tuple[str, ...]:
    op = OPS[name]
    if not op.domain and not op.since <= opset <= NEWEST_OPSET:
        raise NoKernel(f"the kernel does not cover opset {opset}")
    sig = signature(op, opset, version)
    if sig is None:
        raise InvalidOperands(f"opset {opset} does not have it")
    if "OPAQUE" in kinds:
        raise CannotJudge("an attribute is not understood")
    # A vendor adds to its operators without a new version.
    surplus = len(dtypes) > len(sig.inputs) and not sig.variadic
    if op.schema is not None and (surplus or set(attributes) - set(sig.kinds)):
        raise NoKernel("the kernel does not cover all of its inputs and attributes")
    typed = ((sig.input(position), dtype) for position, dtype in enumerate(dtypes) if dtype is not None)
    if op.schema is not None and not all(operand.allows(dtype) for operand, dtype in typed):
        raise NoKernel("the kernel does not cover the types of its inputs")
    if problem := violation(sig, dtypes, dict(zip(attributes, kinds, strict=True))):
        raise InvalidOperands(problem)
    parameters, open_ended = _parameters(name)
    if not open_ended and (unknown := set(attributes) - parameters - moved(name, opset).keys()):
        raise CannotJudge(f"the kernel does not know the attribute {min(unknown)}")
    graphs = [key for key, kind in zip(attributes, kinds, strict=True) if kind == "GRAPH"]
    wanted = (key for key in ("opset", "version", "outputs") if key in parameters and key not in attributes)
    return (*graphs, *wanted)


@cache
def _parameters(name: str) -> tuple[frozenset[str], bool]:
    parameters = inspect.signature(OPS[name].kernel).parameters
    return frozenset(parameters), any(p.kind is p.VAR_KEYWORD for p in parameters.values())
