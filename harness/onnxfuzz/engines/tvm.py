"""Apache TVM: the Relax importer for ONNX, LLVM, and the virtual machine."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxfuzz.case.containers import is_container
from onnxfuzz.case.model import Array, Case, Options
from onnxfuzz.engines.adapter import DTYPES, Adapter, Runner, Support, repeated


class Tvm(Adapter):
    name = "tvm"
    distribution = "apache-tvm"
    extra = "tvm"
    timeout = 30.0
    warms_up = True
    profiles = ("tvm",)

    def companions(self, release: str) -> list[str]:
        return ["numpy", "onnx"]

    def environment(self) -> dict[str, str]:
        # With one thread, TVM's pool starts no threads, so the parent can warm up and still fork.
        return {"TVM_NUM_THREADS": "1", "TVM_BACKTRACE": "0", "TVM_TRACEBACK_LIMIT": "0"}

    def reproducer(self, case: Case) -> tuple[str, str]:
        other = "np.array(r, np.int64)"
        if any(is_container(port.dtype) for port in case.graph.outputs):
            other = f"[x.numpy() for x in r] if isinstance(r, tvm.ir.Array) else {other}"
        lines = [
            "module = from_onnx(onnx.load_from_string(model))",
            'machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())',
            repeated('result = machine["main"](*map(tvm.runtime.tensor, feeds.values()))', case),
            f"results = {'[result]' if len(case.graph.outputs) == 1 else 'result'}",
            f'outputs = [r.numpy() if hasattr(r, "numpy") else {other} for r in results]',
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
        """Take coverage from the runtime only.

        The compiler is mostly LLVM: large, and not about operators.
        """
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
        # The importer returns shapes and their elements as special types. Anything else is a sequence.
        if isinstance(output, int) or type(output).__name__.startswith("Shape"):
            return np.array(output, np.int64)
        return [self._array(item) for item in output]
