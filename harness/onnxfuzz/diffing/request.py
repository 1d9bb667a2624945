"""Turns the models and engines that a user names into the two sides of a comparison."""

import math
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import onnx

from onnxfuzz.case.folder import Loaded
from onnxfuzz.case.model import Case
from onnxfuzz.case.modelfile import ModelFile, TfliteFile, check_structure, read_model
from onnxfuzz.diffing.comparing import compare_sides
from onnxfuzz.diffing.result import Comparison
from onnxfuzz.diffing.sides import Side, fed_alike
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput
from onnxfuzz.oracle.regions import Progress
from onnxfuzz.oracle.work import check_work


class Other(NamedTuple):
    """A second model."""

    label: str
    file: ModelFile | TfliteFile


def compare_cases(
    cases: Sequence[Loaded],
    other: Other | None,
    engines: Sequence[str],
    cpus: Sequence[str],
    tolerance: float,
    progress: Progress | None = None,
) -> Comparison:
    """Compare the two sides on each set of inputs, and return the comparison whose outputs differ most.

    The first side uses the first of `engines` and of `cpus`, and the second side uses the last of each.
    """
    if not 0 <= tolerance < math.inf:
        raise BadInput(f"the tolerance must be a finite number that is not negative, and is {tolerance}")
    if len(engines) > 2 or len(cpus) > 2:
        raise BadInput("a comparison has two sides, so name at most two engines and two instruction sets")
    if other is None and len(engines) < 2 and len(cpus) < 2:
        raise BadInput(
            "there is nothing to compare with: name a second model, or a second engine as baseline"
        )
    results = []
    with ExitStack() as stack:
        running = {spec: stack.enter_context(Engine(spec)) for spec in dict.fromkeys(engines)}

        def side(name: str, case: Case, which: int) -> Side:
            engine = running[engines[which]]
            if cpus:
                engine.require_cpu(cpus[which])
                case = case._replace(options=case.options._replace(cpu=cpus[which]))
            check_work(case)
            return Side(name, engine, engine.loadable(case) if len(running) > 1 else case)

        for loaded in cases:
            name, case, notes = loaded.label, loaded.case, list[str]()
            if other is not None:
                graph = other.file.graph(frozenset(port.name for port in case.graph.inputs))
                name, (case, notes) = other.label, fed_alike(case, graph)
            result = compare_sides(
                side(loaded.label, loaded.case, 0), side(name, case, -1), tolerance, progress
            )
            given = ("the inputs are made up",) if loaded.made_up else loaded.notes
            results.append(replace(result, notes=(*given, *notes, *result.notes)))
    return max(results, key=lambda result: (result.differs, max(output.error for output in result.outputs)))


def model_file(model: str | os.PathLike[str] | onnx.ModelProto) -> ModelFile | TfliteFile:
    if isinstance(model, onnx.ModelProto):
        check_structure(model)
        return ModelFile(model, model.SerializeToString())
    return read_model(Path(model, "model.onnx") if Path(model).is_dir() else Path(model))
