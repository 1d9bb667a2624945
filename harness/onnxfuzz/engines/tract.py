"""tract, through its Python package. A panic inside it aborts the process."""

from __future__ import annotations

import os
from collections.abc import Sequence

from onnxfuzz.case.model import Array, Case, Options
from onnxfuzz.engines.adapter import DTYPES, Adapter, Runner, Support, Unsupported, repeated


class Tract(Adapter):
    name = "tract"
    distribution = "tract"
    extra = "tract"
    warms_up = True
    lacking = (
        r"Unimplemented\(",
        r"unimplemented operation",
        r"Unknown DatumType",
        r"Non constant seq_len is not supported",
    )

    def environment(self) -> dict[str, str]:
        return {"RUST_BACKTRACE": "0"}

    def reproducer(self, case: Case) -> tuple[str, str]:
        lines = [
            'with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:',
            "    file.write(model)",
            "    runnable = tract.onnx().load(file.name).into_model().into_runnable()",
            repeated("outputs = [t.to_numpy() for t in runnable.run(list(feeds.values()))]", case.options),
        ]
        return "import tempfile\nimport tract", "\n".join(lines)

    def start(self) -> str:
        import tract

        self._tract, self._reader = tract, tract.onnx()
        self._file = os.memfd_create("model")  # It reads models only from paths.
        return str(tract.version())

    def support(self) -> Support:
        return Support(dtypes=DTYPES - {"bfloat16"})

    def libraries(self) -> list[str]:
        return [str(self._tract.bindings.dylib_path)]

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        with open(path := f"/proc/self/fd/{self._file}", "wb") as file:
            file.write(model)
        self.enter("import")
        typed = self._reader.load(path).into_model()
        self.enter("compile")
        runnable = typed.into_runnable()

        def run(feeds: Sequence[Array]) -> list[Array]:
            for feed in feeds:
                if feed.dtype.kind not in "biuf" or feed.dtype.isbuiltin == 2:
                    raise Unsupported(f"tract's Python API takes no {feed.dtype.name} tensors")
            return [tensor.to_numpy() for tensor in runnable.run(list(feeds))]

        return run
