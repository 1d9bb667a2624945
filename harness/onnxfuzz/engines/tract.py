"""tract, through its Python package. A panic inside it aborts the process."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, ClassVar

from onnxfuzz.case.model import Array, Case, Options, Shape
from onnxfuzz.engines.adapter import (
    DTYPES,
    INTEGERS,
    NAMED,
    Adapter,
    Runner,
    Support,
    Unsupported,
    beside_script,
    path_or_bytes,
    repeated,
)
from onnxfuzz.engines.memory_file import memory_file

_FLOATS = "float16 | float64"
_SEQUENCE_LENS = tuple(f"{op} input sequence_lens" for op in ("LSTM", "GRU", "RNN"))
_NEEDS_SHAPES = r"\bSym\(|Undetermined symbol|square of symbols|Expect concrete shape|constant input shape"
"""A symbolic dimension stands for every size there, so a model that fits only some is refused."""


class Tract(Adapter):
    name = "tract"
    distribution = "tract"
    oldest = "0.23"
    extra = "tract"
    warms_up = True
    reads_files = True
    cpuid_readers = ("tract/*.so",)
    lacking: ClassVar = {
        r"Unimplemented\((?P<op>\w+)\)": NAMED,
        r"unimplemented operation: (?P<op>\w+)": NAMED,
        r"blocked quantization is not supported": "DequantizeLinear block_size | QuantizeLinear block_size",
        r"Unsupported input datum type for Multinomial": "Multinomial & float16",
        r"Unsupported mode wrap": "Pad mode=wrap",
        r"Dropout in training mode with a non-zero ratio": "Dropout input training_mode",
        r"has no type value": "container",
        r"Unsupported DatumType in the public API String": "string",
        r"Compress can not be typed": "Compress",
        r"Invalid axis geometry for SAME padding": "ConvTranspose auto_pad",
        r"then_body.output_fact": "If",
        # Dtypes that an operator lacks. TDim, its type for sizes, is its own choice and so no excuse.
        r"Unknown DatumType": "small dtype",
        r"does not support F64|only supports f32 and f16": "float64",
        r"does not support F16": "float16",
        r"does not support [IU]\d+|\bU\d+ is not a number|only supports f32 and f16": INTEGERS,
        r"does not support Bool|Bool is not a number": "bool",
        r"Applying rule \w+\[\d\]\.datum_type == F32\s+\d: Impossible to unify F\d+ with F32": _FLOATS,
        r"Applying rule \w+\[\d\]\.datum_type == F32\s+\d: Impossible to unify I32": "QuantizeLinear & int32",
        r"seq_len is not supported|seq_len only supported": " | ".join(_SEQUENCE_LENS),
        # Operands that it takes only as constants, and sizes that it takes only as numbers.
        r"(Expect \w+|Need \w+|expected) to be (a )?const|must be (a )?const": "fed operand",
        r"Params are not const|expected axes as a constant": "fed operand",
        r"typable only if \w+ is a const|Expect constant integer": "fed operand",
        r"Expect all inputs to be constants": "MelWeightMatrix fed operand",
        r"Axis input must be a known scalar": "DFT fed operand",
        r"Expect constant input size": "HammingWindow | HannWindow | BlackmanWindow",
        r"Expected dim and value to be determined": "OneHot fed operand",
        r"Neither sizes nor scales makes sense": "Resize fed operand | Upsample fed operand",
        r"shape input is variable": "fed operand | ConstantOfShape",
        r"Can not compute (a shape with square of symbols|output shape\..*\bSym\()": "fed operand",
        r"ToTypedTranslator\s+Caused by:\s+Undetermined symbol in expression": "fed operand",
        r"(Impossible to unify|Reshape volume mismatch:) .*\bSym\(": "fed operand",
        # Without a node's name, this is the conversion of an output that it has left as a formula.
        r"^TractError: Undetermined symbol in expression": "fed operand",
    }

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
        self._file = memory_file()  # It reads models only from paths.
        return str(tract.version())

    def support(self) -> Support:
        return Support(dtypes=DTYPES - {"bfloat16"}, lacks=frozenset(_SEQUENCE_LENS))

    def libraries(self) -> list[str]:
        return [str(self._tract.bindings.dylib_path)]

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        """As the model is declared if tract can, and else once for each set of shapes that it is fed."""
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
        # It keeps what derives from shapes in a type of its own, which its Python API cannot read.
        sizes = ["tdim" in str(fact).lower() for fact in runnable.output_facts()]
        int64 = self._tract.DatumType.I64

        def run(feeds: Sequence[Array]) -> list[Array]:
            tensors = zip(runnable.run(list(feeds)), sizes, strict=True)
            return [(tensor.convert_to(int64) if size else tensor).to_numpy() for tensor, size in tensors]

        return run
