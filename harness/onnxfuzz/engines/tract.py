"""tract, through its Python package. A panic inside it aborts the process."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from onnxfuzz.case.model import Array, Case, Options, Shape
from onnxfuzz.engines.adapter import (
    Adapter,
    Runner,
    Unsupported,
    beside_script,
    path_or_bytes,
    repeated,
)
from onnxfuzz.engines.memory_file import memory_file

_NEEDS_SHAPES = r"\bSym\(|Undetermined symbol|square of symbols|Expect concrete shape|constant input shape"
"""Matches tract's errors about symbolic dimensions. It refuses a model that fits only some sizes."""


class Tract(Adapter):
    name = "tract"
    distribution = "tract"
    oldest = "0.23"
    extra = "tract"
    warms_up = True
    reads_files = True
    cpuid_readers = ("tract/*.so",)
    profiles = ("tract",)

    def environment(self) -> dict[str, str]:
        return {"RUST_BACKTRACE": "0"}

    def reproducer(self, case: Case) -> tuple[str, str]:
        symbolic = any(port.shape != x.shape for port, x in zip(case.graph.inputs, case.feeds, strict=True))
        shaped = [
            "    for position, x in enumerate(feeds.values() if shaped else ()):",
            '        kind = str(read.input_fact(position)).rpartition(",")[2]',
            '        read.set_input_fact(position, ",".join([*map(str, x.shape), kind]))',
            "    for position in range(read.output_count() if shaped else 0):",
            "        read.set_output_fact(position, None)",
        ]
        from_bytes = [
            '    with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:',
            "        file.write(model)",
            "        read = tract.onnx().load(file.name)",
        ]
        lines = [
            *(path := beside_script(case)),
            f"def load({'shaped' * symbolic}):",
            *(["    read = tract.onnx().load(model)"] if path else from_bytes),
            *shaped * symbolic,
            "    return read.into_model().into_runnable()",
            "",
            "def run(runnable):",
            "    tensors = runnable.run(list(feeds.values()))",
            '    sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]',
            "    tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]",
            "    return [tensor.to_numpy() for tensor in tensors]",
            "",
        ]
        run = [
            f"runnable = load({'False' * symbolic})",
            *repeated("outputs = run(runnable)", case).split("\n"),
        ]
        if symbolic:
            run = [
                "try:",
                *(f"    {line}" for line in run),
                "except tract.TractError as error:  # if it asks for the shapes, it gets them",
                f"    if not re.search({_NEEDS_SHAPES!r}, str(error)):",
                "        raise",
                "    outputs = run(load(True))",
            ]
        imports = f"import {'re, ' * symbolic}tempfile\nimport tract"
        return self.at_level(imports, case.options), "\n".join([*lines, *run])

    def start(self) -> str:
        import tract

        self._tract, self._reader = tract, tract.onnx()
        self._file = memory_file()  # tract reads models only from paths.
        return str(tract.version())

    def libraries(self) -> list[str]:
        return [str(self._tract.bindings.dylib_path)]

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        """Compile the model as declared if tract can, or else once for each set of fed shapes."""
        path = path_or_bytes(model)
        if isinstance(path, bytes):
            with open(path := f"/proc/self/fd/{self._file}", "wb") as file:
                file.write(model)
        declared, shaped = None, dict[tuple[Shape, ...], Runner]()
        try:
            declared = self._compile(path, ())
        except self._tract.TractError as error:
            if not re.search(_NEEDS_SHAPES, str(error)):
                raise

        def run(feeds: Sequence[Array]) -> Sequence[Array]:
            for feed in feeds:
                if (
                    getattr(feed, "dtype", None) is None
                    or feed.dtype.kind not in "biuf"
                    or feed.dtype.isbuiltin == 2
                ):
                    raise Unsupported("tract's Python API takes only tensors of NumPy's own numbers")
            try:
                if declared is not None:
                    return declared(feeds)
            except self._tract.TractError as error:
                if not re.search(_NEEDS_SHAPES, str(error)):
                    raise
            shapes = tuple(feed.shape for feed in feeds)
            if shapes not in shaped:
                shaped[shapes] = self._compile(path, shapes)
                self.enter("run")
            return shaped[shapes](feeds)

        return run

    def _compile(self, path: str, shapes: Sequence[Shape]) -> Runner:
        self.enter("import")
        read: Any = self._reader.load(path)
        for position, shape in enumerate(shapes):
            kind = str(read.input_fact(position)).rpartition(",")[2]
            read.set_input_fact(position, ",".join([*map(str, shape), kind]))
        for position in range(read.output_count() if shapes else 0):
            read.set_output_fact(position, None)
        typed = read.into_model()
        self.enter("compile")
        runnable = typed.into_runnable()
        # tract keeps values derived from shapes in its TDim type, which its Python API cannot read.
        sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
        int64 = self._tract.DatumType.I64

        def run(feeds: Sequence[Array]) -> list[Array]:
            tensors = zip(runnable.run(list(feeds)), sizes, strict=True)
            return [(tensor.convert_to(int64) if size else tensor).to_numpy() for tensor, size in tensors]

        return run
