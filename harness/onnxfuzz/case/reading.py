"""Cases from whatever people have: test folders, models with or without inputs, ONNX text, crash files."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from onnxfuzz.case import codec
from onnxfuzz.case.feeds import Named, fitted, made_up, read_tensors
from onnxfuzz.case.folder import Loaded, data_sets, natural, read_folder, with_inputs
from onnxfuzz.case.model import Case, Graph
from onnxfuzz.case.modelfile import ModelFile, naming, read_model
from onnxfuzz.errors import BadInput

__all__ = ["Loaded", "Source", "find_sources", "read_cases"]

_MODEL_SUFFIXES = (
    ".onnx",
    ".onnxtxt",
    ".onnxtext",
    ".onnxjson",
    ".textproto",
    ".pbtxt",
    ".prototxt",
    ".txtpb",
    ".tflite",
)
_TENSOR_SUFFIXES = (".npz", ".npy")
# libFuzzer names its artifacts and corpus entries by their hash.
_FUZZER_FILE = re.compile(r"(crash|timeout|oom|leak|slow-unit)-.*|[0-9a-f]{16,64}")


class Source(NamedTuple):
    """One file or test folder. Reading comes apart from finding, so that a bad one does not stop the rest."""

    path: Path
    label: str
    inputs: tuple[Path, ...] = ()
    """Files of input tensors that were named after it."""

    def read(self) -> list[Loaded]:
        with naming(self.path):
            if self.path.is_dir():
                return self._read_folder()
            if _is_tensors(self.path) and self.path.exists():
                raise BadInput("these are inputs: name their model before them")
            return self._read_file()

    def _read_folder(self) -> list[Loaded]:
        model = _model_of(self.path)
        if model is None:
            raise BadInput("the folder holds no model, test folder or crash file")
        if self.inputs or not (data_sets(self.path) or (self.path / "finding.json").exists()):
            return self._replace(path=model)._read_file()
        return read_folder(self.path, model, self.label)

    def _read_file(self) -> list[Loaded]:
        model = read_model(self.path)
        if isinstance(model, ModelFile) and codec.stored_options(model.proto) is not None:
            case = codec.decode(model.data)
            if not self.inputs:
                return [Loaded(self.label, case)]
            return self._fed(
                case.graph, lambda tensors: case._replace(feeds=fitted(case.graph.inputs, tensors))
            )
        main = self.path.stem == "model" or _model_of(self.path.parent) == self.path
        if main and not self.inputs and data_sets(self.path.parent):
            return read_folder(self.path.parent, self.path, self.label)
        return self._fed(model.graph(), lambda tensors: with_inputs(model, tensors))

    def _fed(self, graph: Graph, feed: Callable[[list[Named]], Case]) -> list[Loaded]:
        sets = self._input_sets([port.name for port in graph.inputs])
        if not sets:
            return [Loaded(self.label, Case(graph, made_up(graph)), made_up=bool(graph.inputs))]
        return [Loaded(label, feed(tensors)) for label, tensors in sets]

    def _input_sets(self, names: list[str]) -> list[tuple[str, list[Named]]]:
        """Each `.npz` is a whole set of inputs, unless single tensors are given as well."""
        files = self.inputs or _inputs_beside(self.path, names)
        if len(files) > 1 and all(path.suffix.lower() == ".npz" for path in files):
            return [(f"{self.label} with {path.name}", read_tensors(path)) for path in files]
        return [(self.label, [tensor for path in files for tensor in read_tensors(path)])] if files else []


def read_cases(path: Path | str, *inputs: Path | str) -> list[Loaded]:
    """Every case at `path`. The first bad file raises `BadInput`."""
    return [loaded for source in find_sources([path, *inputs]) for loaded in source.read()]


def find_sources(arguments: Sequence[Path | str]) -> list[Source]:
    """Folders are searched. Files of tensors go with the model named before them, or with the only one."""
    named: list[Source] = []
    leading: list[Source] = []
    for argument in arguments:
        source = Source(Path(argument), str(argument))
        if not _is_tensors(source.path):
            named.append(source)
        elif named:
            named[-1] = named[-1]._replace(inputs=(*named[-1].inputs, source.path))
        else:
            leading.append(source)
    if len(named) == 1:
        named[0] = named[0]._replace(inputs=(*(source.path for source in leading), *named[0].inputs))
        leading = []
    return leading + [found for source in named for found in _within(source)]


def _within(source: Source) -> list[Source]:
    if source.inputs or not source.path.is_dir():
        return [source]
    if data_sets(source.path.parent) and source.path.name.startswith("test_data_set"):
        return [source._replace(path=source.path.parent)]
    paths = list(_walk(source.path))
    if paths == [source.path] or not paths:
        return [source]
    return [Source(path, str(path)) for path in paths]


def _walk(folder: Path) -> Iterator[Path]:
    """What may not be read is given too, so that reading it says so."""
    unreadable = not os.access(folder, os.R_OK | os.X_OK)
    if unreadable or ((data_sets(folder) or (folder / "finding.json").exists()) and _model_of(folder)):
        yield folder
        return
    for path in sorted(folder.iterdir(), key=natural):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.is_dir():
            if not path.is_symlink():
                yield from _walk(path)
        elif _is_model(path):
            yield path


def _is_model(path: Path) -> bool:
    """Within a folder, that is: a file that the user names is read whatever it is called."""
    if path.suffix.lower() in _MODEL_SUFFIXES or _FUZZER_FILE.fullmatch(path.name):
        return True
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    # A stored case ends with its metadata.
    with path.open("rb") as handle:
        handle.seek(max(path.stat().st_size - 2048, 0))
        return re.search(rb'\n\x08onnxfuzz\x12.{1,2}\{"format"', handle.read(), re.DOTALL) is not None


def _is_tensors(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in _TENSOR_SUFFIXES or (suffix == ".pb" and path.name.startswith("input"))


def _models_in(folder: Path) -> list[Path]:
    return [
        path for path in folder.iterdir() if path.suffix.lower() in _MODEL_SUFFIXES and path.name[0] != "."
    ]


def _model_of(folder: Path) -> Path | None:
    if (folder / "model.onnx").exists():
        return folder / "model.onnx"
    models = _models_in(folder)
    return models[0] if len(models) == 1 else None


def _inputs_beside(model: Path, names: list[str]) -> tuple[Path, ...]:
    """Files whose names say that they are this model's inputs. A guess might judge the wrong values."""
    folder = model.parent
    files = sorted((path for path in folder.glob("*.np[yz]") if path.name[0] != "."), key=natural)
    if not files or not names:
        return ()
    own = [
        path for path in files if re.fullmatch(rf"{re.escape(model.stem)}([._-]inputs?(_?\d+)?)?", path.stem)
    ]
    by_name = [path for path in files if path.suffix == ".npy" and path.stem in names]
    general = [path for path in files if re.fullmatch(r"(inputs?|feeds?)([._-]?\d+)?", path.stem)]
    if own or len(_models_in(folder)) > 1:
        return tuple(own)
    return tuple(by_name or general or (files if len(files) == 1 and files[0].suffix == ".npz" else ()))
