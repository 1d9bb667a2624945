"""The checks of `doctor`: an engine runs a model, its crashes are noticed, and its coverage is measured."""

from typing import NamedTuple

import numpy as np

from onnxfuzz.case.processors import emulated
from onnxfuzz.engines import npm, webgpu
from onnxfuzz.engines.adapter import NotInstalled
from onnxfuzz.engines.engine import Engine, small_case
from onnxfuzz.engines.onnxruntime_web import RELEASE
from onnxfuzz.engines.outcome import Died, Refused, Returned
from onnxfuzz.engines.registry import FROM_NPM
from onnxfuzz.errors import HarnessError, OnnxfuzzError


class Health(NamedTuple):
    engine: str
    state: str
    """One of "ok", "missing" and "broken"."""
    version: str
    detail: str
    coverage: bool = False


def check(spec: str, *, install: bool = True, level: str = "") -> Health:
    """Test an engine. Without `install`, one that would need a download is only reported as missing."""
    version = ""
    try:
        if not install and spec in FROM_NPM and not npm.is_cached(spec, RELEASE):
            npm.require_node(spec)
            raise NotInstalled(f"its first use installs it with npm: run `onnxfuzz doctor --engine {spec}`")
        if not install and spec == webgpu.ENGINE:
            webgpu.require_installed()
        with Engine(spec, coverage=True) as engine:
            version = engine.version
            if level:
                engine.require_cpu(level)
            ran = _run(engine, level)
            engine.self_test()  # The self-test runs at the CPU level of the last case.
            coverage, note = None if emulated(level) else engine.coverage, engine.coverage_note
            reached = coverage.blocks if coverage else 0
            covered = f"reached {reached:,} of {coverage.total:,} blocks" if coverage else ""
            if device := engine.adapter.device():
                ran += f" on {device}"
            if level:
                ran += f" at {level}{', under qemu' if emulated(level) else ''}"
            parts = [ran, "a crash is seen", covered, note and f"native coverage is off: {note}"]
            return Health(spec, "ok", version, "; ".join(filter(None, parts)), reached > 0)
    except OnnxfuzzError as error:
        state = "missing" if isinstance(error, NotInstalled) else "broken"
        return Health(spec, state, version, " ".join(str(error).split()))


def _run(engine: Engine, level: str) -> str:
    case = small_case()
    outcome = engine.run(case._replace(options=case.options._replace(cpu=level)))
    if isinstance(outcome, Refused) and outcome.unsupported:
        return "starts, and lacks Div"
    if isinstance(outcome, Died):
        raise HarnessError(f"it died of {outcome.crash.signal} on a plain Div")
    if not isinstance(outcome, Returned):
        raise HarnessError(
            f"a plain Div failed: {outcome.message if isinstance(outcome, Refused) else 'no answer'}"
        )
    expected = np.divide(*case.feeds)
    if [o.shape for o in outcome.outputs] != [expected.shape] or not np.allclose(
        outcome.outputs[0], expected
    ):
        raise HarnessError(f"a plain Div gave {outcome.outputs}, not {expected}")
    return "runs"
