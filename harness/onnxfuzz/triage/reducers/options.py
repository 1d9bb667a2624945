"""Reducers that simplify run options, operand sources, opsets and dtypes."""

from collections.abc import Iterator

import numpy as np

from onnxfuzz.case.processors import emulated
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.generate.retype import data_dtypes, retype
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32, FLOAT64, FORMATS, NAMES
from onnxfuzz.triage.reducers.step import Step

_OPSETS = (17, 14, 13, 18, 19, 20, 21, 22, 23, 24)
"""The opsets in order of preference. The first has every operator, and old runtimes load it."""


def plainer_options(example: Example) -> Iterator[Step]:
    case, options = example.case, example.case.options
    changes = {
        "one thread": options._replace(threads=1),
        "two threads": options._replace(threads=min(options.threads, 2)),
        "one run": options._replace(runs=1),
        "the optimiser on": options._replace(optimise=True),
        "no session setting": options._replace(settings=()),
        **{
            f"without {s}": options._replace(settings=tuple(x for x in options.settings if x != s))
            for s in options.settings
        },
        "the machine's own instruction set": options._replace(cpu=""),
        "NEON without SVE": options._replace(cpu="neon") if emulated(options.cpu) else options,
    }
    for words, changed in changes.items():
        if changed != options:
            yield words, Editor.of(case._replace(options=changed))
    editor = Editor.of(case)
    if editor.symbolic:
        editor.symbolic.clear()
        yield "no symbolic dimension", editor
    steers = steering(case.graph.nodes)
    for name in case.tensors():
        if (name in case.graph.constants) != (name in steers):
            editor = Editor.of(case)
            editor.fed ^= {name}
            editor.symbolic.pop(name, None)
            yield f"{name} is {'fed' if name in editor.fed else 'a constant'}", editor


def no_lossy_rewrites(example: Example) -> Iterator[Step]:
    """Turn lossy rewrites off, so that no smaller case fails because of them when the original did not."""
    if example.case.options.lossy:
        editor = Editor.of(example.case)
        editor.options = editor.options._replace(lossy=False)
        yield "no lossy rewrites", editor


def default_rewrites(example: Example) -> Iterator[Step]:
    """Turn lossy rewrites back on, so that a bug that shows under default options is stored under them."""
    if not example.case.options.lossy:
        yield (
            "the lossy rewrites on",
            Editor.of(example.case._replace(options=example.case.options._replace(lossy=True))),
        )


def usual_opset(example: Example) -> Iterator[Step]:
    present = example.case.graph.opset
    for opset in _OPSETS if not example.expected.unknown else ():
        if opset == present:
            return
        editor = Editor.of(example.case)
        editor.opset = opset
        yield f"opset {opset}", editor


def unsigned_quantisation(example: Example) -> Iterator[Step]:
    """Replace int8 by uint8, the default.

    A QuantizeLinear may be needed only so that an optimiser does that.
    """
    editor = Editor.of(example.case)
    quantised = {name for node in editor.nodes if node.op == "QuantizeLinear" for name in node.outputs}
    if any(not quantised.isdisjoint(node.inputs) for node in editor.nodes):
        retype(editor, np.dtype(np.int8), np.dtype(np.uint8))
        yield "uint8 in place of int8", editor


def simpler_dtypes(example: Example) -> Iterator[Step]:
    """Try simpler dtypes.

    Never try float64, since an engine that computes it in float32 would fail for that reason.
    """
    order = [dtype for dtype in NAMES if dtype != BOOL]
    for old in data_dtypes(Editor.of(example.case)) if not example.expected.unknown else ():
        for new in order[: order.index(old)]:
            if new == FLOAT64 or (new in FORMATS and new != FLOAT32 and old not in FORMATS):
                continue
            editor = Editor.of(example.case)
            retype(editor, old, new)
            yield f"{NAMES[new]} in place of {NAMES[old]}", editor
