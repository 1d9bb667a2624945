"""What a declared limit can ask of one node, beyond its operator and its traits."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from onnxfuzz.case.model import Node, Shape
from onnxfuzz.kernels.bounds import Bounds


class Unknown(Exception):
    """Our kernels cannot compute this tensor, so nothing contradicts the runtime's message."""


class NodeInCase(NamedTuple):
    node: Node
    find: Callable[[str], Bounds | None]

    def value(self, name: str) -> Bounds:
        if (found := self.find(name)) is None:
            raise Unknown
        return found

    def shape(self, position: int) -> Shape:
        """Return the shape of an operand. An omitted operand counts as a scalar."""
        names = self.node.inputs[position : position + 1]
        return self.value(names[0]).shape if any(names) else ()


def is_condition(text: str) -> bool:
    return any(re.fullmatch(pattern, text) for pattern in _CONDITIONS)


def holds(condition: str, site: NodeInCase) -> bool:
    try:
        for pattern, test in _CONDITIONS.items():
            if found := re.fullmatch(pattern, condition):
                return bool(test(site, *found.groups()))
    except Unknown:
        return True
    except (TypeError, ValueError, IndexError):  # The node lacks the operand, or an attribute is malformed.
        return False
    raise KeyError(f"a declared limit names the unknown condition {condition!r}")


def _has_wide_pad(site: NodeInCase) -> bool:
    attrs = site.node.attrs
    kernel = attrs.get("kernel_shape", ())
    dilations = attrs.get("dilations") or (1,) * len(kernel)
    windows = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    return any(pad >= window for pad, window in zip(attrs.get("pads", ()), windows * 2, strict=False))


def _is_dilated_and_same(site: NodeInCase) -> bool:
    attrs = site.node.attrs
    return str(attrs.get("auto_pad")).startswith("SAME") and any(n > 1 for n in attrs.get("dilations", ()))


def _has_empty_tensor(site: NodeInCase) -> bool:
    return any(0 in site.value(name).shape for name in (*site.node.inputs, *site.node.outputs) if name)


def _has_several(site: NodeInCase, positions: str) -> bool:
    return any(np.prod(site.shape(int(position))) != 1 for position in positions.split(" or "))


def _has_dtype(site: NodeInCase, names: str) -> bool:
    dtype = site.value(site.node.inputs[0]).dtype
    return ("string" if dtype.hasobject else dtype.name) in names.split(" or ")


def _has_nonzero(site: NodeInCase, position: str) -> bool:
    values = (site.value(name) for name in site.node.inputs[int(position) :][:1] if name)
    return any(not x.contains(np.zeros(x.shape, x.dtype)).all() or np.signbit(x.lo).any() for x in values)


def _has_unequal_channels(site: NodeInCase, position: str) -> bool:
    """Whether an operand has channels, that is a second axis, and its values are not all equal."""
    values = (site.value(name) for name in site.node.inputs[int(position) :][:1] if name)
    return any(x.ndim > 1 and x.lo.min() != x.hi.max() for x in values)


def _has_odd_heads(site: NodeInCase, multiple: str) -> bool:
    """Whether the head size is not a multiple of `multiple`.

    If the key is omitted, the first operand holds the heads of the query, the key and the value.
    """
    attrs, packed = site.node.attrs, not any(site.node.inputs[1:2])
    heads = attrs.get("num_heads", 0) + 2 * packed * attrs.get("kv_num_heads", 0)
    return bool(heads > 0 and any(width % (heads * int(multiple)) for width in site.shape(0)[-1:]))


def _may_be_nan(site: NodeInCase) -> bool:
    x = site.value(site.node.inputs[0])
    return x.dtype.kind == "f" and bool(x.contains(np.full(x.shape, np.nan, x.dtype)).any())


_CONDITIONS: dict[str, Callable[..., object]] = {
    "a pad as wide as the dilated window": _has_wide_pad,
    "dilations and SAME padding": _is_dilated_and_same,
    "an empty tensor": _has_empty_tensor,
    "statistics in bfloat16": lambda site: (
        site.node.attrs.get("stash_type") == TensorProto.BFLOAT16 and any(site.node.outputs[1:])
    ),
    "a scalar input": lambda site: not site.shape(0),
    "several outputs": lambda site: len(site.node.outputs) > 1,
    r"fewer than (\d+) named outputs": lambda site, count: (
        sum(map(bool, site.node.outputs[: int(count)])) < int(count)
    ),
    "a NaN": _may_be_nan,
    r"several values in operand (\d+(?: or \d+)*)": _has_several,
    r"a value other than zero in operand (\d+)": _has_nonzero,
    r"unequal channels in operand (\d+)": _has_unequal_channels,
    r"heads whose size is no multiple of (\d+)": _has_odd_heads,
    r"rows of operand (\d+) whose length is no multiple of (\d+)": lambda site, position, multiple: any(
        length % int(multiple) for length in site.shape(int(position))[-1:]
    ),
    r"a value for each row in operand (\d+)": lambda site, at: site.shape(int(at)) not in ((), (1,)),
    r"data of (.+)": _has_dtype,
    r"a rank other than (\d+(?: or \d+)*)": lambda site, ranks: (
        str(len(site.shape(0))) not in ranks.split(" or ")
    ),
    r"the attribute (\w+)": lambda site, name: name in site.node.attrs,
    r"no positive (\w+)": lambda site, name: site.node.attrs.get(name, 0) <= 0,
    r"a (\w+) of zero": lambda site, name: site.node.attrs.get(name) == 0,
    r"an even (\w+)": lambda site, name: site.node.attrs.get(name) % 2 == 0,
    "longer n-grams than its pool lists": lambda site: (
        site.node.attrs.get("max_gram_length") > len(site.node.attrs.get("ngram_counts"))
    ),
}
