"""Reading cases from a user's files: test folders, models with or without inputs, ONNX text, crash files."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from onnxfuzz.case import codec, weights
from onnxfuzz.case.feeds import Named, read_files
from onnxfuzz.case.folder import (
    Loaded,
    Reader,
    data_sets,
    files_like,
    folder_readers,
    natural,
    with_feeds,
    with_inputs,
    without_inputs,
)
from onnxfuzz.case.matching import spelt_as
from onnxfuzz.case.model import Graph
from onnxfuzz.case.modelfile import ModelFile, naming, read_model
from onnxfuzz.errors import BadInput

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


class CaseFile(NamedTuple):
    """One file or test folder.

    It is read separately from being found, so a bad one does not stop the rest.
    """

    path: Path
    label: str
    inputs: tuple[Path, ...] = ()
    """The files of input tensors that followed it on the command line."""
    lasting: bool = True
    """Whether its files stay in place for as long as its cases are in use."""

    def read(self) -> list[Loaded]:
        """Read every case, and raise `BadInput` for the first problem."""
        with naming(self.path):
            return [read() for read in self._readers()]

    def each(self, on_problem: Callable[[BadInput], None]) -> Iterator[Loaded]:
        """Yield each case. A bad set of inputs goes to `on_problem`, and the other sets are still read."""
        readers: list[Reader] = []
        with self._reporting(on_problem):
            readers = self._readers()
        for read in readers:
            loaded = None
            with self._reporting(on_problem):
                loaded = read()
            if loaded is not None:
                yield loaded

    @contextmanager
    def _reporting(self, on_problem: Callable[[BadInput], None]) -> Iterator[None]:
        try:
            with naming(self.path):
                yield
        except BadInput as error:
            on_problem(error)

    def _readers(self) -> list[Reader]:
        if not self.path.is_dir():
            if _is_tensors(self.path) and self.path.exists():
                raise BadInput("these are inputs: name their model before them")
            return self._file_readers()
        model = _model_of(self.path)
        if model is None:
            raise BadInput("the folder holds no model, test folder or crash file")
        if self.inputs or not (data_sets(self.path) or (self.path / "finding.json").exists()):
            return self._replace(path=model)._file_readers()
        return folder_readers(self.path, read_model(model, lasting=self.lasting), self.label)

    def _file_readers(self) -> list[Reader]:
        model = read_model(self.path, lasting=self.lasting)
        if isinstance(model, ModelFile) and codec.stored_options(model.proto) is not None:
            case = codec.decode(weights.whole(model.data))
            if not self.inputs:
                return [partial(Loaded, self.label, case)]
            return self._fed(case.graph, partial(with_feeds, case))
        main = self.path.stem.lower() == "model" or _model_of(self.path.parent) == self.path
        if main and not self.inputs and data_sets(self.path.parent):
            return folder_readers(self.path.parent, model, self.label)
        return self._fed(model.graph(), partial(with_inputs, model))

    def _fed(self, graph: Graph, feed: Callable[[str, list[Named]], Loaded]) -> list[Reader]:
        """Return a reader for each set of inputs.

        Each `.npz` is a set, unless single tensors are given too.
        """

        def read(label: str, *paths: Path) -> Loaded:
            return feed(label, read_files(paths, graph.inputs))

        files = self.inputs or _inputs_beside(self.path, [port.name for port in graph.inputs])
        if len(files) > 1 and all(path.suffix.lower() == ".npz" for path in files):
            return [partial(read, f"{self.label} with {path.name}", path) for path in files]
        return [partial(read, self.label, *files) if files else partial(without_inputs, self.label, graph)]


def read_cases(path: Path | str, *inputs: Path | str) -> list[Loaded]:
    """Every case at `path`. The first bad file raises `BadInput`."""
    return [loaded for source in find_sources([path, *inputs]) for loaded in source.read()]


def find_sources(arguments: Sequence[Path | str]) -> list[CaseFile]:
    """Like `named_sources`, but search each folder for models."""
    return [found for source in named_sources(arguments) for found in _within(source)]


def named_sources(arguments: Sequence[Path | str]) -> list[CaseFile]:
    """Group the arguments by model. A file of tensors goes with the model before it, or with the only one."""
    named: list[CaseFile] = []
    leading: list[CaseFile] = []
    for argument in arguments:
        source = CaseFile(Path(argument), str(argument))
        if not _is_tensors(source.path):
            named.append(source)
        elif named:
            named[-1] = named[-1]._replace(inputs=(*named[-1].inputs, source.path))
        else:
            leading.append(source)
    if len(named) == 1:
        named[0] = named[0]._replace(inputs=(*(source.path for source in leading), *named[0].inputs))
        leading = []
    return leading + named


def _within(source: CaseFile) -> list[CaseFile]:
    if source.inputs or not source.path.is_dir():
        return [source]
    if data_sets(source.path.parent) and source.path.name.lower().startswith("test_data_set"):
        return [source._replace(path=source.path.parent)]
    paths = list(_walk(source.path))
    if paths == [source.path] or not paths:
        return [source]
    return [CaseFile(path, str(path)) for path in paths]


def _walk(folder: Path) -> Iterator[Path]:
    """Yield the models and test folders under `folder`. An unreadable folder is yielded, to be reported."""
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
    """Whether a file found in a folder is a model.

    A file that the user names is read whatever it is called.
    """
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
    return suffix in _TENSOR_SUFFIXES or (suffix == ".pb" and path.name.lower().startswith("input"))


def _models_in(folder: Path) -> list[Path]:
    return [
        path for path in folder.iterdir() if path.suffix.lower() in _MODEL_SUFFIXES and path.name[0] != "."
    ]


def _model_of(folder: Path) -> Path | None:
    if (folder / "model.onnx").exists():
        return folder / "model.onnx"
    models = files_like(folder, "model.onnx") or _models_in(folder)
    return models[0] if len(models) == 1 else None


def _inputs_beside(model: Path, names: list[str]) -> tuple[Path, ...]:
    """Return the files beside a model whose names mark them as its inputs. A looser guess could be wrong."""
    folder = model.parent
    files = files_like(folder, "*.np[yz]")
    if not files or not names:
        return ()

    def called(pattern: str) -> list[Path]:
        return [path for path in files if re.fullmatch(pattern, path.stem, re.IGNORECASE)]

    own = called(rf"{re.escape(model.stem)}([._-]inputs?(_?\d+)?)?")
    if own or len(_models_in(folder)) > 1:
        return tuple(own)
    by_name = [path for path in files if path.suffix.lower() == ".npy" and spelt_as(path.stem, names)]
    lone = files if len(files) == 1 and files[0].suffix.lower() == ".npz" else ()
    return tuple(by_name or called(r"(inputs?|feeds?)([._-]?\d+)?") or lone)
