"""Reducers that simplify values: to 1 where a value does not matter, and to a short number where it does."""

from collections.abc import Iterator

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.kernels.dtypes import FORMATS, NAMES
from onnxfuzz.oracle.specials import SPECIALS, without
from onnxfuzz.triage.reducers.step import Step

_PER_ELEMENT = 12


def ordinary_values(example: Example) -> Iterator[Step]:
    """Replace special and extreme values first, as they would hide what else the failure needs."""
    data = _data(example)
    for words, change in (
        *((f"no {kind}", lambda x, kind=kind: without(x, [kind])) for kind in SPECIALS),
        ("no extreme value", tamed),
        ("no zero", lambda x: np.where(x == 0, x.dtype.type(1), x)),
    ):
        changed = {name: new for name, old in data.items() if not _same(old, new := change(old))}
        for names in [list(changed), *([name] for name in changed if len(changed) > 1)] if changed else ():
            editor = Editor.of(example.case)
            editor.tensors |= {name: changed[name] for name in names}
            yield f"{words} in {', '.join(names)}", editor


def positive_steering(example: Example) -> Iterator[Step]:
    """Make pads, shapes and the like positive. A tensor may be empty only because one is negative or zero."""
    if all(x.size for x in example.expected.values.values()):
        return
    steers = steering(example.case.graph.nodes)
    for name, values in example.case.tensors().items():
        if name in steers and values.dtype.kind == "i" and (values <= 0).any():
            editor = Editor.of(example.case)
            editor.tensors[name] = np.asarray(np.maximum(values, 1))
            yield f"{name} is positive", editor


def plainer_values(example: Example) -> Iterator[Step]:
    for name, values in _data(example).items():
        for words, simpler in _simpler(values):
            if not _same(values, simpler):
                editor = Editor.of(example.case)
                editor.tensors[name] = np.asarray(simpler)
                yield f"{name} {words}", editor


def _data(example: Example) -> dict[str, Array]:
    steers = steering(example.case.graph.nodes)
    return {
        name: x
        for name, x in example.case.tensors().items()
        if name not in steers and x.dtype in NAMES and x.size
    }


def _simpler(values: Array) -> Iterator[tuple[str, Array]]:
    yield "is all ones", np.ones_like(values)
    if values.dtype.kind == "b":
        return
    pieces = values.size if values.size <= _PER_ELEMENT else 4
    for piece in np.array_split(np.arange(values.size), pieces) if values.size > 1 else ():
        changed = values.copy()
        changed.reshape(-1)[piece] = 1
        yield f"has ones at {piece[0]}" + (f" to {piece[-1]}" if len(piece) > 1 else ""), changed
    if values.dtype in FORMATS:
        wide = values.astype(np.float64)
        for digits in (0, 1, 2):
            rounded = np.where(np.abs(wide) < 1e6, wide.round(digits) + 0.0, wide).astype(values.dtype)
            if _same(values, rounded):
                break
            # Never round to zero: a zero scale or divisor would be mistaken for the cause.
            yield f"is rounded to {digits} decimals", np.where((rounded == 0) & (wide != 0), values, rounded)
    elif values.dtype.kind == "i":
        yield "is not negative", np.where(values < 0, ~values + (values == -1), values)
    if values.dtype not in FORMATS:
        yield "is within ±9", np.clip(values, max(-9, np.iinfo(values.dtype).min), 9)
        yield "is within ±99", np.clip(values, max(-99, np.iinfo(values.dtype).min), 99)


def tamed(values: Array) -> Array:
    """Move very large and very small elements near to 1 in magnitude, keeping their sign and some variety."""
    if values.dtype.kind == "b":
        return values
    if values.dtype not in FORMATS:
        return np.where((values > 100) | (values < -100), np.fmod(values, 47) * 2 + 1, values)
    wide = values.astype(np.float64)
    extreme = np.isfinite(wide) & ((np.abs(wide) > 8) | (np.abs(wide) < 1e-6))
    return np.where(extreme, np.frexp(wide)[0] * 2, wide).astype(values.dtype)


def _same(a: Array, b: Array) -> bool:
    return np.asarray(a).tobytes() == np.asarray(b).tobytes()
