"""onnxruntime's WebAssembly build from npm, which Node runs as a server of the fast `exec:` protocol."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxfuzz.case.model import Case, Options
from onnxfuzz.case.uses import USES
from onnxfuzz.engines import ort_claims, ort_settings, ort_web_script
from onnxfuzz.engines.adapter import Support, Unsupported
from onnxfuzz.engines.exec import Exec
from onnxfuzz.engines.onnxruntime import OnnxRuntime
from onnxfuzz.errors import BadInput

if TYPE_CHECKING:
    from onnxfuzz.engines.trades import Trades

RELEASE = "1.31.1"
"""The release that the engine's plain name means."""

_SERVER = Path(__file__).with_name("ort_web_server.js")
_FIELDS = {
    "graph_optimization_level=ORT_DISABLE_ALL": {"graphOptimizationLevel": "disabled"},
    "graph_optimization_level=ORT_ENABLE_BASIC": {"graphOptimizationLevel": "basic"},
    "graph_optimization_level=ORT_ENABLE_EXTENDED": {"graphOptimizationLevel": "extended"},
    "execution_mode=ORT_PARALLEL": {"executionMode": "parallel"},
}
"""The settings that are fields of the JavaScript API's options. A name with a dot goes in `extra`."""
_NOT_OFFERED = ("execution_order=PRIORITY_BASED", ort_settings.FIXED_DIMENSIONS, *USES)
_NOT_PASSED = ("bfloat16", "float8", "float6", "float4", "int2", "uint2", "complex")
"""Prefixes of the dtype names for which the JavaScript API has no tensors."""


class OnnxRuntimeWeb(Exec):
    """The adapter for onnxruntime-web. Its `argument` is the release after `==`."""

    name = "onnxruntime-web"
    profiles = ("onnxruntime-web", "onnxruntime", "onnxruntime-kernels")
    timeout = 10.0  # The first load of a new process compiles WebAssembly.

    def prepare(self) -> str:
        from onnxfuzz.engines import npm

        if self.asan:
            raise BadInput(f"--asan cannot look inside the WebAssembly memory of engine {self.name}")
        return str(npm.installed(self.name, self.argument or RELEASE))

    def environment(self) -> dict[str, str]:
        return {"NODE_PATH": self.prepared}

    def as_default(self, options: Options) -> Options:
        return Options(runs=options.runs, lossy=True)

    def trades(self, case: Case) -> Trades:
        return OnnxRuntime().trades(case)

    def reproducer(self, case: Case) -> tuple[str, str]:
        options = session_options(ort_settings.plainest(case))
        return ort_web_script.IMPORTS, ort_web_script.lines(case, options, self.argument or RELEASE)

    def command(self) -> list[str]:
        return ["node", str(_SERVER), "-"]

    def load_options(self, options: Options) -> dict[str, str]:
        return {"options": json.dumps(session_options(options))}

    def start(self) -> str:
        """This build cannot list its kernels or optimisers, so those of the Python package stand in."""
        self._native = OnnxRuntime()
        self._native.start()
        return super().start()

    def support(self) -> Support:
        native = self._native.support()
        passed = {
            op: frozenset(dtype for dtype in dtypes if not dtype.startswith(_NOT_PASSED))
            for op, dtypes in (native.ops or {}).items()
        }
        with self.running() as program:
            newest = ort_claims.newest_opset(program.load, 21)
        return replace(
            native,
            ops={op: dtypes for op, dtypes in passed.items() if dtypes},
            opsets=range(native.opsets.start, newest + 1),
            threads=False,
            uses=(),
            settings=tuple(setting for setting in native.settings if setting not in _NOT_OFFERED),
        )

    def optimisers(self) -> list[str]:
        return self._native.optimisers()


def session_options(options: Options) -> dict[str, Any]:
    """Return the second argument of `InferenceSession.create` for these options."""
    if missing := [setting for setting in options.settings if setting in _NOT_OFFERED]:
        raise Unsupported(f"onnxfuzz does not set the session option {missing[0]!r} in JavaScript")
    fields: dict[str, Any] = {}
    extra = {}
    for name, value, _ in ort_settings.settings_of(options):
        if "." in name:
            extra[name] = value
        else:
            fields |= _FIELDS[f"{name}={value}"]
    if disabled := ort_settings.disabled_by(options):
        extra["optimization.disable_specified_optimizers"] = ";".join(disabled)
    return {**fields, "extra": extra} if extra else fields
