"""Why a worker died."""

import signal

from onnxfuzz.native.crash import Crash


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def examine(ending: int, phase: str, stderr: str) -> Crash:
    """`ending` is the exit status, or minus the signal."""
    if ending >= 0:
        return Crash("exit", phase, code=str(ending), stderr=stderr[-2000:])
    return Crash(signal_name(-ending), phase, stderr=stderr[-2000:])
