"""Apache TVM: the Relax importer for ONNX, LLVM, and the virtual machine."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from onnxfuzz.case.model import Array, Case, Options
from onnxfuzz.engines.adapter import ANYTHING, DTYPES, INTEGERS, NAMED, Adapter, Runner, Support, repeated

_NO_FLOATS = f"{INTEGERS} | bool | bfloat16"
_UNSIZED = "symbolic | fed operand"


class Tvm(Adapter):
    name = "tvm"
    distribution = "apache-tvm"
    extra = "tvm"
    timeout = 30.0
    warms_up = True
    lacking: ClassVar = {
        r"^(OpNotImplemented|NotImplementedError)": ANYTHING,
        r"^\w+: (?P<op>[A-Z]\w+)(-\d+)? .*(is not supported yet|is unsupported|only supports)": NAMED,
        r"Only .* reductions are supported": "ScatterND reduction | ScatterElements reduction",
        r"Scatter with .* is unsupported": "ScatterElements",
        r"Only resize1d|for (scale|size) is currently unsupported": "Resize",
        r"only 1D/2D/3D/ pooling": "AveragePool | MaxPool | LpPool with a rank other than 3 or 4 or 5",
        r"is not currently supported": "Attention | com.microsoft.Attention",
        r"TopK sorted must be 1": "TopK sorted=0",
        r"Unsupported PRelu slope shape": "PRelu",
        r"Empty optional graph outputs are not supported": "container",
        # Dtypes that an operator lacks.
        r"unknown dtype `object`": "string",
        r"Unsupported input dtype": "TopK",
        r"Types .* are supported only": "Exp",
        r"only support float32 and float16": "float64 | bfloat16",
        r"only applies to float|to have float dtype|only supports floating-point": _NO_FLOATS,
        r"Data type \S+ not supported": "bfloat16",
        r"BatchNormalization requires \w+ and \w+ to have the same dtype": "BatchNormalization",
        # Operands that it takes only as constants, and sizes that it takes only as numbers.
        r"Only constant \w+ (currently )?supported": "fed operand",
        r"Dynamic (pads|axes) are not supported": "Pad fed operand",
        r"Dynamic Split not yet supported": "Split fed operand",
        r"TopK k must be a constant": "TopK fed operand",
        r"cannot handle ShapeExpr inputs|does not support ShapeExpr input": "Shape",
        r"requires a statically known|Dynamic Tile requires known": _UNSIZED,
        r"Only support (known|static) (ndim|shape)": _UNSIZED,
        r"Cannot broadcast symbolic dimension|has a symbolic extent that cannot be proven": _UNSIZED,
    }

    def companions(self, release: str) -> list[str]:
        return ["numpy", "onnx"]

    def environment(self) -> dict[str, str]:
        # With one thread its pool starts none, so the parent can warm up and still fork.
        return {"TVM_NUM_THREADS": "1", "TVM_BACKTRACE": "0", "TVM_TRACEBACK_LIMIT": "0"}

    def reproducer(self, case: Case) -> tuple[str, str]:
        lines = [
            "module = from_onnx(onnx.load_from_string(model))",
            'machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())',
            repeated('result = machine["main"](*map(tvm.runtime.tensor, feeds.values()))', case),
            f"results = {'[result]' if len(case.graph.outputs) == 1 else 'result'}",
            'outputs = [r.numpy() if hasattr(r, "numpy") else np.array(r, np.int64) for r in results]',
        ]
        return "import onnx\nimport tvm\nfrom tvm.relax.frontend.onnx import from_onnx", "\n".join(lines)

    def start(self) -> str:
        import onnx
        import tvm
        from tvm.relax.frontend.onnx import onnx_frontend

        self._parse, self._tvm, self._importer = onnx.load_from_string, tvm, onnx_frontend
        return str(tvm.__version__)

    def support(self) -> Support:
        return Support(
            dict.fromkeys([*self._importer._get_convert_map(), "Constant"], DTYPES),
            max_nodes=6,
            slow_load=True,
        )

    def libraries(self) -> list[str]:
        """Not the compiler, which is mostly LLVM: too large, and its blocks say little about an operator."""
        runtime = os.path.join(os.path.dirname(self._tvm.__file__), "lib", "libtvm_runtime.so")
        return [runtime] if os.path.exists(runtime) else []

    def scripts(self) -> list[str]:
        return [self._importer.__file__]

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        tvm = self._tvm
        self.enter("import")
        proto = self._parse(model)
        module = self._importer.from_onnx(proto)
        self.enter("compile")
        main = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())["main"]
        single = len(proto.graph.output) == 1

        def run(feeds: Sequence[Array]) -> list[Any]:
            result = main(*map(tvm.runtime.tensor, feeds))
            return [self._array(output) for output in ([result] if single else result)]

        return run

    def _array(self, output: Any) -> Any:
        if hasattr(output, "numpy"):
            return output.numpy()
        # The importer makes shapes and their elements values of their own kinds. Anything else is a sequence.
        if isinstance(output, int) or type(output).__name__.startswith("Shape"):
            return np.array(output, np.int64)
        return list(output)
