"""OpenVINO, with its ONNX frontend and its CPU plugin."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from onnxfuzz.case.model import Array, Case, Graph, Options
from onnxfuzz.engines import ort_claims
from onnxfuzz.engines.adapter import (
    Adapter,
    Runner,
    Support,
    Unsupported,
    beside_script,
    path_or_bytes,
    repeated,
)

_PLAIN_TYPES = {
    "boolean",
    "f16",
    "f32",
    "f64",
    *(f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)),
}


class OpenVino(Adapter):
    name = "openvino"
    distribution = "openvino"
    extra = "openvino"
    timeout = 20.0
    reads_files = True
    _caller: ThreadPoolExecutor | None = None
    profiles = ("openvino",)

    def environment(self) -> dict[str, str]:
        """By default oneTBB loads libraries with RTLD_DEEPBIND, on which AddressSanitizer aborts."""
        return {"TBB_ENABLE_SANITIZERS": "1"} if self.asan else {}

    def lower(self, graph: Graph) -> bytes:
        """Serialise with the fields in the usual order, as OpenVINO recognises ONNX by the first three."""
        import onnx

        return bytes(onnx.ModelProto.FromString(super().lower(graph)).SerializeToString())

    def reproducer(self, case: Case) -> tuple[str, str]:
        imports = (
            'import sys\nsys.modules["openvino_telemetry"] = None  # sends nothing\nimport openvino as ov'
        )
        read = {name for node in case.graph.nodes for name in node.inputs} | {
            o.name for o in case.graph.outputs
        }
        every_input_is_used = all(port.name in read for port in case.graph.inputs)
        inputs = (
            "list(feeds.values())" if every_input_is_used else "[feeds[i.any_name] for i in compiled.inputs]"
        )
        lines = [
            *beside_script(case),
            "core = ov.Core()",
            f'compiled = core.compile_model(core.read_model(model), "CPU", {_config(case.options)!r})',
            repeated(f"result = compiled({inputs}, share_inputs=False)", case),
            "outputs = [result[output] for output in compiled.outputs]",
        ]
        return imports, "\n".join(lines)

    def start(self) -> str:
        # Importing the converter, as the package does, sends a telemetry event.
        blocked: Any = None
        sys.modules["openvino_telemetry"] = sys.modules["openvino.tools.ovc"] = blocked
        import openvino

        self._folder = os.path.join(os.path.dirname(openvino.__file__), "libs")
        self._core = openvino.Core()
        # These load the frontend and the plugin once for all workers. Compiling would start threads.
        self._core.read_model(ort_claims.SMALL_MODEL)
        self._core.get_versions("CPU")
        return str(openvino.__version__).partition("-")[0]

    def support(self) -> Support:
        return Support(threads=True, max_nodes=8, slow_load=True)

    def libraries(self) -> list[str]:
        patterns = ("libopenvino_onnx_frontend.so*", "libopenvino.so*", "libopenvino_intel_cpu_plugin.so")
        return [
            path for pattern in patterns for path in glob.glob(f"{glob.escape(self._folder)}/{pattern}")[:1]
        ]

    def load(self, model: bytes, inputs: Sequence[str], options: Options) -> Runner:
        # With one inference thread, a run that fails stays queued on the calling thread, and the next model's
        # run on that thread calls into the freed request. So each model gets its own calling thread.
        if self._caller is not None:
            self._caller.shutdown()
        caller = self._caller = ThreadPoolExecutor(1)
        self.enter("import")
        imported = self._core.read_model(path_or_bytes(model))
        self.enter("compile")
        compiled = self._core.compile_model(imported, "CPU", _config(options))
        elements = {port.element_type.get_type_name() for port in (*compiled.inputs, *compiled.outputs)}
        if odd := elements - _PLAIN_TYPES:
            raise Unsupported(f"OpenVINO's Python API does not pass {min(odd)} tensors as ONNX holds them")
        request = compiled.create_infer_request()
        # OpenVINO may rename inputs, so match them by position, unless it has dropped unused ones.
        positions: Sequence[int] = range(len(inputs))
        if len(compiled.inputs) != len(inputs):
            positions = [next(i for i, n in enumerate(inputs) if n in port.names) for port in compiled.inputs]

        def run(feeds: Sequence[Array]) -> list[Array]:
            ordered = [feeds[position] for position in positions]
            result = caller.submit(request.infer, ordered, share_inputs=False).result()
            return [result[output] for output in compiled.outputs]

        return run


def _config(options: Options) -> dict[str, object]:
    """Return a full-precision configuration.

    By default OpenVINO may compute in bfloat16, and rounds to 8 bits what it multiplies by quantised weights.
    """
    return {
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        "INFERENCE_NUM_THREADS": options.threads,
    }
