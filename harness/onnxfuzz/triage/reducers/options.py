"""Plainer run options, operand sources, opsets and dtypes."""

from collections.abc import Iterator

import numpy as np

from onnxfuzz.generate.draft import Draft, Trial, steering
from onnxfuzz.generate.retype import data_dtypes, retype
from onnxfuzz.kernels.dtypes import BOOL, FLOAT32, FLOAT64, FORMATS, NAMES
from onnxfuzz.triage.reducers.step import Step

_OPSETS = (17, 14, 13, 18, 19, 20, 21, 22, 23, 24)
"""In order of preference: the first has every operator, and old runtimes load it."""


def plainer_options(trial: Trial) -> Iterator[Step]:
    case, options = trial.case, trial.case.options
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
    }
    for words, changed in changes.items():
        if changed != options:
            yield words, Draft.of(case._replace(options=changed))
    draft = Draft.of(case)
    if draft.symbolic:
        draft.symbolic.clear()
        yield "no symbolic dimension", draft
    steers = steering(case.graph.nodes)
    for name in case.tensors():
        if (name in case.graph.constants) != (name in steers):
            draft = Draft.of(case)
            draft.fed ^= {name}
            draft.symbolic.pop(name, None)
            yield f"{name} is {'fed' if name in draft.fed else 'a constant'}", draft


def default_rewrites(trial: Trial) -> Iterator[Step]:
    """A bug that shows under a runtime's default options is stored under them."""
    if not trial.case.options.lossy:
        yield (
            "the lossy rewrites on",
            Draft.of(trial.case._replace(options=trial.case.options._replace(lossy=True))),
        )


def usual_opset(trial: Trial) -> Iterator[Step]:
    present = trial.case.graph.opset
    for opset in _OPSETS if not trial.expected.unknown else ():
        if opset == present:
            return
        draft = Draft.of(trial.case)
        draft.opset = opset
        yield f"opset {opset}", draft


def unsigned_quantisation(trial: Trial) -> Iterator[Step]:
    """uint8 is the default. A QuantizeLinear may be needed only for an optimiser to turn int8 into that."""
    draft = Draft.of(trial.case)
    quantised = {name for node in draft.nodes if node.op == "QuantizeLinear" for name in node.outputs}
    if any(not quantised.isdisjoint(node.inputs) for node in draft.nodes):
        retype(draft, np.dtype(np.int8), np.dtype(np.uint8))
        yield "uint8 in place of int8", draft


def simpler_dtypes(trial: Trial) -> Iterator[Step]:
    """float64 is nobody's simpler dtype: an engine that computes it in float32 would fail for that."""
    order = [dtype for dtype in NAMES if dtype != BOOL]
    for old in data_dtypes(Draft.of(trial.case)) if not trial.expected.unknown else ():
        for new in order[: order.index(old)]:
            if new == FLOAT64 or (new in FORMATS and new != FLOAT32 and old not in FORMATS):
                continue
            draft = Draft.of(trial.case)
            retype(draft, old, new)
            yield f"{NAMES[new]} in place of {NAMES[old]}", draft
