"""ONNX's backend-test layout: `model.onnx` beside `test_data_set_N/input_N.pb` and `output_N.pb`.

The inputs of the runs that come before it on the same session are in a data set's folders `earlier_N`.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from onnxfuzz.case import codec
from onnxfuzz.case.documents import FINDING_FORMAT, build, read_document
from onnxfuzz.case.feeds import Named, fitted, made_up, match, read_files
from onnxfuzz.case.model import Array, Case, Options, Port
from onnxfuzz.case.modelfile import ModelFile, TfliteFile, naming, read_model
from onnxfuzz.case.protos import value_proto
from onnxfuzz.errors import BadInput


class Loaded(NamedTuple):
    label: str
    """The path as the user gave it, with more where it holds several cases."""
    case: Case
    given: tuple[Array, ...] | None = None
    """The outputs that the user expects."""
    made_up: bool = False
    """No inputs were given, so the feeds are ours."""

    def qualified(self, detail: str) -> str:
        return f"{detail} (on made-up inputs)".strip() if self.made_up else detail


def write_folder(case: Case, path: Path, outputs: Sequence[Array] | None = None) -> None:
    data_set = path / "test_data_set_0"
    data_set.mkdir(parents=True, exist_ok=True)
    (path / "model.onnx").write_bytes(codec.model_bytes(case.graph))
    _write_values(data_set, "input", case.graph.inputs, case.feeds)
    if outputs is not None:
        _write_values(data_set, "output", case.graph.outputs, outputs)
    for index, feeds in enumerate(case.earlier):
        (data_set / f"earlier_{index}").mkdir(exist_ok=True)
        _write_values(data_set / f"earlier_{index}", "input", case.graph.inputs, feeds)


def _write_values(folder: Path, side: str, ports: Sequence[Port], values: Sequence[Array]) -> None:
    for index, (port, value) in enumerate(zip(ports, values, strict=True)):
        (folder / f"{side}_{index}.pb").write_bytes(value_proto(value, port.name).SerializeToString())


def _read_values(folder: Path, side: str, ports: Sequence[Port]) -> list[Named]:
    return read_files(sorted(folder.glob(f"{side}_*.pb"), key=natural), ports)


def data_sets(folder: Path) -> list[Path]:
    return sorted((path for path in folder.glob("test_data_set*") if path.is_dir()), key=natural)


def natural(path: Path) -> list[int | str]:
    """Sorts `input_2` before `input_10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", path.name))]


def read_folder(folder: Path, model_path: Path | None = None, label: str = "") -> list[Loaded]:
    """One case per data set, under the run options of a `finding.json` if there is one."""
    label = label or str(folder)
    options = _options(folder / "finding.json")
    model_path = model_path or folder / "model.onnx"
    model = read_model(model_path)
    sets = data_sets(folder)
    with naming(model_path):
        graph = model.graph()
        if not sets:
            return [Loaded(label, Case(graph, made_up(graph), options), made_up=bool(graph.inputs))]
    loaded = []
    for data_set in sets:
        inputs = _read_values(data_set, "input", graph.inputs)
        outputs = _read_values(data_set, "output", graph.outputs)
        before = sorted(data_set.glob("earlier_*"), key=natural)
        with naming(folder):
            case = with_inputs(model, inputs)
            ports = case.graph.inputs
            earlier = tuple(fitted(ports, _read_values(run, "input", ports)) for run in before)
            case = case._replace(options=options, earlier=earlier)
            given = tuple(t.value for t in match(case.graph.outputs, outputs, "output")) if outputs else None
        loaded.append(Loaded(label if len(sets) == 1 else str(Path(label, data_set.name)), case, given))
    return loaded


def with_inputs(model: ModelFile | TfliteFile, inputs: Sequence[Named]) -> Case:
    graph = model.graph(frozenset(tensor.name for tensor in inputs))
    return Case(graph, fitted(graph.inputs, inputs))


def _options(path: Path) -> Options:
    if not path.exists():
        return Options()
    options = build(Options, read_document(path, FINDING_FORMAT).get("options", {}), path)
    if not (1 <= options.threads <= 64 and 1 <= options.runs <= 64):
        raise BadInput(f"{path}: damaged: threads and runs must be from 1 to 64")
    return options
