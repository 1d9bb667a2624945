"""`onnxfuzz.check` and `onnxfuzz.diff`: those commands as functions, for a user's own tests."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx

from onnxfuzz.case.feeds import Named
from onnxfuzz.case.folder import Loaded, with_inputs, without_inputs
from onnxfuzz.case.reading import read_cases
from onnxfuzz.diffing.request import Other, compare_cases, model_file
from onnxfuzz.diffing.result import Comparison
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.user_profiles import using
from onnxfuzz.oracle.survey import moved, survey
from onnxfuzz.oracle.verdict import FINDING_KINDS, Culprit, Deviation
from onnxfuzz.oracle.work import check_work
from onnxfuzz.report.published import PublishedBug, published_bugs
from onnxfuzz.triage.profile_choice import chosen_profiles

Model = str | os.PathLike[str] | onnx.ModelProto
Feeds = Mapping[str, npt.ArrayLike] | Sequence[npt.ArrayLike]
_WORST_FIRST = (*FINDING_KINDS, "unsupported", "rejected", "unchecked", "ok")


@dataclass(frozen=True)
class Result:
    verdict: str
    detail: str
    judged: float
    """The share of elements that had a tight bound, averaged over the nodes."""
    node: Culprit | None
    """The first wrong node, with its `name`, `op` and `index`."""
    nodes: list[Culprit]
    """Every wrong node, in the order of the graph."""
    errors: list[Deviation]
    """The size of the error of each of `nodes`."""
    not_finite: Culprit | None
    """The first node that made NaN or infinity. A node whose values spoil the result is preferred."""
    moved: dict[str, Deviation]
    """For a mismatch, how far each output lies from what correct kernels give."""
    published: list[PublishedBug]
    """The published bugs that the model meets on this release, each with its node, link and workaround."""


def check(
    model: Model,
    feeds: Feeds | None = None,
    *,
    engine: str = "onnxruntime",
    profile: str | os.PathLike[str] | None = None,
) -> Result:
    """Judge a model node by node, as `onnxfuzz check` does. Of a folder's several cases, the worst counts.

    `feeds` are by name or in the order of the inputs. Without them, those beside the model are used, or else
    made-up ones. A model or feeds that cannot be used raise an error that says why.
    """
    results = []
    cases = _cases(model, feeds)
    for loaded in cases:
        check_work(loaded.case)
    profiles = chosen_profiles([os.fspath(profile)] if profile else [], [engine], None)
    with using(profiles), Engine(engine) as running:
        for loaded in cases:
            surveyed = survey(running, loaded.case, loaded.given)
            verdict = surveyed.verdict
            results.append(
                Result(
                    verdict.kind,
                    loaded.qualified(verdict.detail),
                    verdict.judged,
                    verdict.node,
                    nodes=[one.node for one in surveyed.wrong],
                    errors=[one.error for one in surveyed.wrong],
                    not_finite=surveyed.not_finite.node if surveyed.not_finite else None,
                    moved=moved(loaded.case, verdict),
                    published=published_bugs(running, loaded.case, surveyed),
                )
            )
    return min(results, key=lambda result: (_WORST_FIRST.index(result.verdict), result.judged))


def diff(
    a: Model,
    b: Model | Feeds | None = None,
    feeds: Feeds | None = None,
    *,
    engine: str = "onnxruntime",
    baseline: str | None = None,
    tolerance: float = 0.01,
) -> Comparison:
    """Compare two models, or one model on two engines, as `onnxfuzz diff` does. No page is written.

    `baseline` runs `a`, and `engine` runs `b`. With one model, its feeds may stand in the place of `b`.
    Models that cannot be compared raise an error that says why.
    """
    other = None
    if isinstance(b, str | os.PathLike | onnx.ModelProto):
        other = Other("the second model" if isinstance(b, onnx.ModelProto) else os.fspath(b), model_file(b))
    elif b is not None:
        if feeds is not None:
            raise TypeError("the second argument must be a model when feeds are given too")
        feeds = b
    cases = _cases(a, feeds)
    if feeds is not None and not isinstance(a, onnx.ModelProto):
        cases = [loaded._replace(label=os.fspath(a)) for loaded in cases]
    return compare_cases(cases, other, [baseline, engine] if baseline else [engine], (), tolerance)


def _cases(model: Model, feeds: Feeds | None) -> list[Loaded]:
    if feeds is None and not isinstance(model, onnx.ModelProto):
        return read_cases(Path(model))
    file = model_file(model)
    if feeds is None:
        return [without_inputs("the model", file.graph())]
    named = feeds.items() if isinstance(feeds, Mapping) else [(f"arr_{i}", x) for i, x in enumerate(feeds)]
    tensors = [Named(name, np.asarray(value), Path("feeds")) for name, value in named]
    return [with_inputs(file, "the model", tensors)]
