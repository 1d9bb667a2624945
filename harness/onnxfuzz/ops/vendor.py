"""Declaring an operator that has no schema in ONNX, because only onnxruntime defines it."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from onnx import defs, helper
from onnx.defs import OpSchema

from onnxfuzz.case.model import Attrs
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.ops.description import Call, Op, Site

FLOATS = "float float16 bfloat16"
BYTES = "int8 uint8"

_TEXT = "onnxruntime's ContribOperators.md"
_SOURCE = " No standard defines this operator: the rule is from onnxruntime's own description of it."
_OPTIONS = {"?": OpSchema.FormalParameterOption.Optional, "*": OpSchema.FormalParameterOption.Variadic}
_KINDS: dict[object, OpSchema.AttrType] = {
    annotation: kind
    for python, kind in (
        (int, OpSchema.AttrType.INT),
        (float, OpSchema.AttrType.FLOAT),
        (str, OpSchema.AttrType.STRING),
        (Sequence[int], OpSchema.AttrType.INTS),
        (Sequence[float], OpSchema.AttrType.FLOATS),
        (Sequence[str], OpSchema.AttrType.STRINGS),
    )
    for annotation in (python, python | None)
}


def vendor(
    name: str,
    kernel: Callable[..., Bounds | Sequence[Bounds]],
    draw: Callable[[Site], Call],
    rule: str,
    operands: str,
    types: Mapping[str, str],
    *,
    like: tuple[str, int] | None = None,
    integers: Sequence[str] = (),
    domain: str = "com.microsoft",
    **fields: Any,
) -> Op:
    """Declare an operator of onnxruntime's.

    `operands` reads "X:T bias?:T scale:float more*:U -> Y:T", and `types` lists the choices for T and U. The
    attributes are the kernel's keyword parameters, those that the standard operator `like` has in the given
    opset, and the required `integers`.
    """
    inputs, outputs = ([_operand(text, types) for text in side.split()] for side in operands.split("->"))
    attributes = list(defs.get_schema(*like).attributes.values()) if like else []
    attributes += [OpSchema.Attribute(key, OpSchema.AttrType.INT) for key in integers]
    attributes += [
        _attribute(parameter)
        for parameter in inspect.signature(kernel).parameters.values()
        if parameter.kind is parameter.KEYWORD_ONLY and parameter.name not in ("opset", "outputs")
    ]
    constraints = [(key, [f"tensor({each})" for each in listed.split()], "") for key, listed in types.items()]
    schema = OpSchema(
        name, domain, 1, inputs=inputs, outputs=outputs, type_constraints=constraints, attributes=attributes
    )
    fields["hazards"] = partial(_hazards, fields.get("hazards"))
    return Op(name, kernel, draw, rule + _SOURCE, domain=domain, schema=schema, defined_by=_TEXT, **fields)


def _hazards(
    own: Callable[[Sequence[Any], Attrs], Iterable[str]] | None, inputs: Sequence[Any], attrs: Attrs
) -> list[str]:
    """Treat an empty operand as a hazard. The vendor never says that one is allowed, and so may refuse it."""
    empty = any(x is not None and not x.size for x in inputs)
    return [*(own(inputs, attrs) if own else ())] or ["an empty tensor"] * empty


def _operand(text: str, types: Mapping[str, str]) -> OpSchema.FormalParameter:
    name, kind = text.split(":")
    return OpSchema.FormalParameter(
        name.rstrip("?*"),
        kind if kind in types else f"tensor({kind})",
        param_option=_OPTIONS.get(name[-1], OpSchema.FormalParameterOption.Single),
        is_homogeneous=not name.endswith("*"),
    )


def _attribute(parameter: inspect.Parameter) -> OpSchema.Attribute:
    name, default = parameter.name, parameter.default
    if default in (None, (), parameter.empty):
        return OpSchema.Attribute(name, _KINDS[parameter.annotation], required=default is parameter.empty)
    return OpSchema.Attribute(name, helper.make_attribute(name, default))
