"""`onnxfuzz.check`: the judge as a function, for a user's own tests."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx

from onnxfuzz.case.feeds import Named
from onnxfuzz.case.folder import Loaded, with_inputs, without_inputs
from onnxfuzz.case.modelfile import ModelFile, TfliteFile, check_structure, read_model
from onnxfuzz.case.reading import read_cases
from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle.survey import moved, survey
from onnxfuzz.oracle.verdict import FINDING_KINDS, Culprit, Deviation
from onnxfuzz.oracle.work import check_work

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
    """The first node that made NaN or infinity. One whose values do harm goes before one whose do not."""
    moved: dict[str, Deviation]
    """For a mismatch, how far each output lies from what correct kernels give."""


def check(
    model: str | os.PathLike[str] | onnx.ModelProto,
    feeds: Feeds | None = None,
    *,
    engine: str = "onnxruntime",
) -> Result:
    """Judge a model node by node, as `onnxfuzz check` does. Of a folder's several cases, the worst counts.

    `feeds` are by name or in the order of the inputs. Without them, those beside the model are used, or else
    made-up ones. A model or feeds that cannot be used raise an error that says why.
    """
    results = []
    cases = _cases(model, feeds)
    for loaded in cases:
        check_work(loaded.case)
    with Engine(engine) as running:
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
                    not_finite=surveyed.not_finite and surveyed.not_finite.node,
                    moved=moved(loaded.case, verdict),
                )
            )
    return min(results, key=lambda result: (_WORST_FIRST.index(result.verdict), result.judged))


def _cases(model: str | os.PathLike[str] | onnx.ModelProto, feeds: Feeds | None) -> list[Loaded]:
    file: ModelFile | TfliteFile
    if isinstance(model, onnx.ModelProto):
        check_structure(model)
        file = ModelFile(model, model.SerializeToString())
        if feeds is None:
            return [without_inputs("the model", file.graph())]
    elif feeds is None:
        return read_cases(Path(model))
    else:
        file = read_model(Path(model, "model.onnx") if Path(model).is_dir() else Path(model))
    named = feeds.items() if isinstance(feeds, Mapping) else [(f"arr_{i}", x) for i, x in enumerate(feeds)]
    tensors = [Named(name, np.asarray(value), Path("feeds")) for name, value in named]
    return [with_inputs(file, "the model", tensors)]
