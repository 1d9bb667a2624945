"""Ways of using an onnxruntime session, for a worker and for a reproducer alike.

A use is an entry of `Options.settings`, so it is stored, minimised and reported as any setting is. Its name
is the stage that it replaces: how the `weights` are held in the model's file, whether the optimised model is
saved for a `reload`, and the `call` that runs the session. A case has at most one use of each stage.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from onnxfuzz.case import uses
from onnxfuzz.case.model import DType, Graph, Options
from onnxfuzz.engines import ort_use_steps as steps
from onnxfuzz.engines.adapter import as_tensor

_NUMERIC = re.compile(r"tensor\((bool|float|float16|double|u?int(8|16|32|64))\)")


def _is_number(dtype: DType) -> bool:
    return dtype.isbuiltin == 1 and dtype.kind in "biuf"


def _constants(graph: Graph) -> list[str]:
    return list(graph.constants)


def _data_inputs(graph: Graph) -> list[str]:
    """The inputs for which ones are a valid default: those of a fixed shape that are not sizes or axes."""
    from onnxfuzz.ops.registry import OPS

    known = [node for node in graph.all_nodes() if node.key in OPS]
    steering = {name for n in known for i, name in enumerate(n.inputs) if i in OPS[n.key].structural}
    fixed = [p for p in graph.inputs if p.shape is not None and all(isinstance(n, int) for n in p.shape)]
    return [p.name for p in fixed if _is_number(p.dtype) and p.name not in steering]


_WEIGHTS = {
    uses.WEIGHTS_AS_INPUTS: (steps.list_as_inputs, _constants),
    uses.WEIGHTS_OVERRIDDEN: (steps.give_defaults, _data_inputs),
    uses.WEIGHTS_EXTERNAL: (steps.store_externally, _constants),
}
"""The step that edits the model's file, and the function that names the tensors which it applies to."""
_SUFFIXES = {uses.RELOAD_ONNX: ".saved.onnx", uses.RELOAD_ORT: ".saved.ort"}
_CALLS = {
    uses.CALLED_BOUND: steps.run_bound,
    uses.CALLED_STRIDED: steps.run_strided,
    uses.CALLED_KEEPING: steps.run_and_keep,
    uses.CALLED_CONCURRENTLY: steps.run_concurrently,
}
OFFERED = (*_WEIGHTS, *_SUFFIXES, *_CALLS)


class Usage(NamedTuple):
    """A case's use at each stage. A stage that is done in the plain way is None or empty."""

    weights: tuple[Callable[[str, list[str]], Any], Callable[[Graph], list[str]]] | None
    suffix: str
    call: Callable[[Any, dict[str, Any]], Any] | None

    @classmethod
    def of(cls, options: Options) -> Usage:
        def last(table: dict[str, Any]) -> Any:
            return next((table[text] for text in reversed(options.settings) if text in table), None)

        return cls(last(_WEIGHTS), last(_SUFFIXES) or "", last(_CALLS))

    @property
    def needs_file(self) -> bool:
        return bool(self.weights or self.suffix)

    def write(self, model: bytes, graph: Graph, folder: Path) -> Path:
        """Write the model into an empty folder, with its weights held as the case says."""
        path = folder / "model.onnx"
        path.write_bytes(model)
        if self.weights:
            edit, names = self.weights
            edit(str(path), names(graph))
        return path

    def session_source(self, graph: Graph, plain: list[str]) -> list[str]:
        """A reproducer's lines that make `session`, given the `plain` ones that make it from `model`."""
        if not self.needs_file:
            return plain
        lines = [
            "folder = tempfile.TemporaryDirectory()",
            'path = os.path.join(folder.name, "model.onnx")',
            'with open(path, "wb") as file:',
            "    file.write(model)",
        ]
        if self.weights:
            edit, names = self.weights
            lines += [*_source(edit), f"{edit.__name__}(path, {names(graph)!a})"]
        lines += ["", "def load(model):", *(f"    {line}" for line in plain), "    return session", ""]
        if self.suffix:
            return [
                *lines,
                *_source(steps.load_saved),
                f"session = load_saved(load, path, options, {self.suffix!r})",
            ]
        return [*lines, "session = load(path)"]

    def call_source(self, graph: Graph) -> tuple[list[str], str] | None:
        """A reproducer's definitions, and its statement that sets `outputs`. None if the call is plain."""
        if not self.call or not all(_is_number(port.dtype) for port in (*graph.inputs, *graph.outputs)):
            return None
        helper = _source(steps.other_feeds) if "other_feeds" in self.call.__code__.co_names else []
        return [*helper, *_source(self.call)], f"outputs = {self.call.__name__}(session, feeds)"


class PublicSession:
    """The part of `InferenceSession` that the steps need, around the native session that a worker opens.

    The real class makes further calls, which would change the error message of some models.
    """

    def __init__(self, ort: Any, inner: Any) -> None:
        self._ort, self._sess, self._outputs = ort, inner, inner.outputs_meta
        self.get_providers = inner.get_providers  # `IOBinding` reads this and `_sess`.

    def get_outputs(self) -> Any:
        return self._outputs

    def run(self, names: None, feeds: dict[str, Any]) -> Any:
        outputs = self._sess.run([port.name for port in self._outputs], feeds, None)
        return [as_tensor(output) for output in outputs]

    def io_binding(self) -> Any:
        return self._ort.IOBinding(self)

    def run_with_iobinding(self, binding: Any) -> None:
        self._sess.run_with_iobinding(binding._iobinding, None)


@contextmanager
def without_folder(path: str) -> Iterator[None]:
    """Remove the folder of our scratch file from an error, because its name differs in every run."""
    try:
        yield
    except Exception as error:
        error.args = (str(error).replace(f"{Path(path).parent}/", ""),)
        raise


def is_numeric(types: Iterable[str]) -> bool:
    """Whether all these types are tensors of NumPy's numeric dtypes, which a `call` use requires."""
    return all(map(_NUMERIC.fullmatch, types))


def _source(step: Callable[..., Any]) -> list[str]:
    return ["", *re.sub(r": Any| -> Any|  # noqa.*", "", inspect.getsource(step)).split("\n")]
