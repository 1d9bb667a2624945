"""Harsh values in float attributes. An operator's description draws only those that are usual for it."""

import numpy as np

from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.source import Source
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature

_MAGNITUDES = (
    *(0.0, 1.0, 1 + 2.0**-23, 1 - 2.0**-24, 7.5, 100.0),
    *(1e-8, 1e5),  # float16 holds neither.
    *(1e-30, 1e30),  # float32 does not hold their squares.
    *(float(np.finfo(np.float32).smallest_normal), float(np.finfo(np.float32).max)),
)
HARSH_FLOATS = tuple(float(np.float32(sign * size)) for size in _MAGNITUDES for sign in (1, -1))


def harsh_attribute(source: Source, editor: Editor) -> bool:
    """Give one float attribute, or one element of a list of floats, a harsh value. False if there is none.

    The schema says which attributes are floats, so one that was left at its default can be chosen too. The
    operator may not allow the value, so the caller evaluates the case again.
    """
    places = [
        (index, name)
        for index, node in enumerate(editor.nodes)
        if node.key in OPS and (sig := signature(OPS[node.key], editor.opset))
        for name, kind in sig.kinds.items()
        if kind == "FLOAT" or (kind == "FLOATS" and node.attrs.get(name))
    ]
    if not places:
        return False
    rng = source.rng
    index, name = rng.choice(places)
    node, number = editor.nodes[index], rng.choice(HARSH_FLOATS)
    value: float | tuple[float, ...] = number
    if type(old := node.attrs.get(name)) is tuple:
        at = rng.randrange(len(old))
        value = (*old[:at], number, *old[at + 1 :])
    editor.nodes[index] = node._replace(attrs={**node.attrs, name: value})
    return True
