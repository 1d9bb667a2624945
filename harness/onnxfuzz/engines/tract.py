"""tract, through its Python package. A panic inside it aborts the process."""

from __future__ import annotations

import os
from collections.abc import Sequence

from onnxfuzz.case.model import Array, Case, Options
from onnxfuzz.engines.adapter import DTYPES, Adapter, Runner, Support, Unsupported, repeated


class Tract(Adapter):
    name = "tract"
    distribution = "tract"
    oldest = "0.23"
    extra = "tract"
    warms_up = True
    cpuid_readers = ("tract/*.so",)
    lacking = (
        r"Unimplemented\(|unimplemented operation|Unknown DatumType",
        # Dtypes that an operator lacks. TDim, its type for sizes, is its own choice and so no excuse.
        r"does not support (F\d+|[IU]\d+|Bool)\b|only supports f32 and f16|\b(Bool|U\d+) is not a number",
        r"Applying rule \w+\[\d\]\.datum_type == F32\s+\d: Impossible to unify F\d+ with F32",
        r"seq_len is not supported|seq_len only supported",
        # Operands that it takes only as constants, and sizes that it takes only as numbers.
        r"(Expect \w+|Need \w+|expected) to be (a )?const|must be (a )?const|Params are not const",
        r"typable only if \w+ is a const|shape input is variable|Expect constant integer",
        r"Can not compute (a shape with square of symbols|output shape\. inputs are .*\bSym\()",
        r"ToTypedTranslator\s+Caused by:\s+Undetermined symbol in expression",
        # A symbolic dimension stands for every size, so a model that fits only some sizes is refused.
        r"(Impossible to unify|Reshape volume mismatch:) .*\bSym\(",
        # Without a node's name, this is the conversion of an output that it has left as a formula.
        r"^TractError: Undetermined symbol in expression",
    )

    def environment(self) -> dict[str, str]:
        return {"RUST_BACKTRACE": "0"}

    def reproducer(self, case: Case) -> tuple[str, str]:
        lines = [
            'with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:',
            "    file.write(model)",
            "    runnable = tract.onnx().load(file.name).into_model().into_runnable()",
            repeated("tensors = runnable.run(list(feeds.values()))", case.options),
            'sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]',
            "tensors = [t.convert_to(tract.DatumType.I64) if s else t for t, s in zip(tensors, sizes)]",
            "outputs = [tensor.to_numpy() for tensor in tensors]",
        ]
        return self.at_level("import tempfile\nimport tract", case.options), "\n".join(lines)

    def start(self) -> str:
        import tract

        self._tract, self._reader = tract, tract.onnx()
        self._file = os.memfd_create("model")  # It reads models only from paths.
        return str(tract.version())

    def support(self) -> Support:
        lacks = frozenset(f"{op} input sequence_lens" for op in ("LSTM", "GRU", "RNN"))
        return Support(dtypes=DTYPES - {"bfloat16"}, lacks=lacks)

    def libraries(self) -> list[str]:
        return [str(self._tract.bindings.dylib_path)]

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        with open(path := f"/proc/self/fd/{self._file}", "wb") as file:
            file.write(model)
        self.enter("import")
        typed = self._reader.load(path).into_model()
        self.enter("compile")
        runnable = typed.into_runnable()
        # It keeps what derives from shapes in a type of its own, which its Python API cannot read.
        sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
        int64 = self._tract.DatumType.I64

        def run(feeds: Sequence[Array]) -> list[Array]:
            for feed in feeds:
                if feed.dtype.kind not in "biuf" or feed.dtype.isbuiltin == 2:
                    raise Unsupported(f"tract's Python API takes no {feed.dtype.name} tensors")
            tensors = zip(runnable.run(list(feeds)), sizes, strict=True)
            return [(tensor.convert_to(int64) if size else tensor).to_numpy() for tensor, size in tensors]

        return run
