"""ONNX's backend-test layout: `model.onnx` beside `test_data_set_N/input_N.pb` and `output_N.pb`.

A data set's subfolders `earlier_N` hold the inputs of the runs that precede it on the same session.
"""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple

from onnxfuzz.case import codec
from onnxfuzz.case.documents import FINDING_FORMAT, build, read_document
from onnxfuzz.case.examples import made_up
from onnxfuzz.case.external import copy_model
from onnxfuzz.case.feeds import Named, read_files
from onnxfuzz.case.matching import fitted, match, spelt_as
from onnxfuzz.case.model import Array, Case, Graph, Options, Port
from onnxfuzz.case.modelfile import ModelFile, TfliteFile, naming, read_model
from onnxfuzz.case.protos import value_proto


class Loaded(NamedTuple):
    label: str
    """The path as the user gave it, followed by the data set's name if the path holds several cases."""
    case: Case
    given: tuple[Array, ...] | None = None
    """The outputs that the user expects."""
    made_up: bool = False
    """Whether we made up the feeds, because no inputs were given."""
    notes: tuple[str, ...] = ()
    """What was done to the user's inputs to make them fit the model."""

    def qualified(self, detail: str) -> str:
        """A verdict's detail, followed by what the user should know about the inputs."""
        notes = ("on made-up inputs",) if self.made_up else self.notes
        return f"{detail} ({'; '.join(notes)})".strip() if notes else detail


Reader = Callable[[], Loaded]
"""Reads one case of a model that may have several, so that a bad one does not stop the others."""

USERS_OPTIONS = Options(threads=2, lossy=True)
"""The options for a model that states none. They are the runtime's defaults, as its user would run it."""


def write_folder(
    case: Case, path: Path, outputs: Sequence[Array] | None = None, *, external: bool = False
) -> None:
    """Write a case as a test folder. With `external`, the external data of a user's model stays external."""
    data_set = path / "test_data_set_0"
    data_set.mkdir(parents=True, exist_ok=True)
    origin = case.graph.origin
    if external and origin is not None and origin.locations and origin.is_intact():
        copy_model(origin, path / "model.onnx")
    else:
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
    return read_files(files_like(folder, f"{side}_*.pb"), ports)


def data_sets(folder: Path) -> list[Path]:
    return [path for path in files_like(folder, "test_data_set*") if path.is_dir()]


def files_like(folder: Path, pattern: str) -> list[Path]:
    """Return the files that match `pattern` in natural order, ignoring letter case and hidden files."""
    found = (path for path in folder.glob("[!.]*") if fnmatchcase(path.name.lower(), pattern))
    return sorted(found, key=natural)


def natural(path: Path) -> list[int | str]:
    """Sorts `input_2` before `input_10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", path.name))]


def read_folder(folder: Path, model_path: Path | None = None, label: str = "") -> list[Loaded]:
    """One case per data set, under the run options of a `finding.json` if there is one."""
    model = read_model(model_path or folder / "model.onnx", lasting=False)
    with naming(model_path or folder):
        return [read() for read in folder_readers(folder, model, label or str(folder))]


def folder_readers(folder: Path, model: ModelFile | TfliteFile, label: str) -> list[Reader]:
    options, graph, sets = _options(folder / "finding.json"), model.graph(), data_sets(folder)

    def read(data_set: Path) -> Loaded:
        outputs = _read_values(data_set, "output", graph.outputs)
        with naming(data_set):
            name = label if len(sets) == 1 else str(Path(label, data_set.name))
            loaded = with_inputs(model, name, _read_values(data_set, "input", graph.inputs))
            ports = loaded.case.graph.inputs
            runs = [_read_values(run, "input", ports) for run in files_like(data_set, "earlier_*")]
            earlier = tuple(fitted(ports, run).feeds for run in runs)
            given = tuple(t.value for t in match(graph.outputs, outputs, "output")) if outputs else None
        return loaded._replace(case=loaded.case._replace(options=options, earlier=earlier), given=given)

    return [partial(read, data_set) for data_set in sets] or [partial(without_inputs, label, graph, options)]


def with_inputs(model: ModelFile | TfliteFile, label: str, inputs: Sequence[Named]) -> Loaded:
    declared = [value.name for value in model.proto.graph.input] if isinstance(model, ModelFile) else []
    graph = model.graph(frozenset(spelt_as(tensor.label, declared) or "" for tensor in inputs))
    return with_feeds(Case(graph, (), USERS_OPTIONS), label, inputs)


def with_feeds(case: Case, label: str, inputs: Sequence[Named]) -> Loaded:
    """Return the case with the user's tensors as its feeds."""
    feeds, notes = fitted(case.graph.inputs, inputs)
    return Loaded(label, case._replace(feeds=feeds), notes=notes)


def without_inputs(label: str, graph: Graph, options: Options = USERS_OPTIONS) -> Loaded:
    return Loaded(label, Case(graph, made_up(graph), options), made_up=bool(graph.inputs))


def _options(path: Path) -> Options:
    if not path.exists():
        return USERS_OPTIONS
    return Options(**build(codec.OptionFields, read_document(path, FINDING_FORMAT).get("options", {}), path))
