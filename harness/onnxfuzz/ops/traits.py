"""Short names for what is notable about a node, such as "LSTM layout=1" or "LSTM input P".

Features, the names of findings and what an engine lacks all use this one spelling.
"""

from functools import cache

from onnxfuzz.case.model import Node, Reference
from onnxfuzz.ops.description import plain_traits
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature


def main_name(node: Node, opset: int) -> str:
    """The name of the input or output whose dtype counts as the node's, or "" if the node leaves it out."""
    is_output, position = _main_position(node.key, opset)
    return next(filter(None, (node.outputs if is_output else node.inputs)[position:]), "")


@cache
def _main_position(key: str, opset: int) -> tuple[bool, int]:
    sig = signature(OPS[key], opset) if key in OPS else None
    if sig is None:
        return False, 0
    return (True, sig.outputs.index(sig.main)) if sig.data is None else (False, sig.data)


def attribute_traits(node: Node, opset: int) -> list[str]:
    """The attributes that differ from their defaults, without the operator's name."""
    op = OPS.get(node.key)
    attrs = {name: value for name, value in node.attrs.items() if not isinstance(value, Reference)}
    if op is not None and op.traits is not None:
        return list(op.traits(attrs))
    sig = None if op is None else signature(op, opset)
    defaults = (sig and sig.defaults) or {}
    return list(plain_traits(attrs, defaults))


def operand_traits(node: Node, opset: int) -> list[str]:
    """The optional inputs that are given."""
    op = OPS.get(node.key)
    sig = None if op is None else signature(op, opset)
    if sig is None:
        return []
    return [
        f"input {o.name}" for o, name in zip(sig.inputs, node.inputs, strict=False) if name and o.optional
    ]
