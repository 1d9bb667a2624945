"""The entry point of the `onnxfuzz` command."""

import os
import signal
import sys
from types import FrameType


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Handle an interrupt.

    During an import, exit at once, because the library could otherwise print a confusing traceback or ignore
    the interrupt.
    """
    while frame is not None:
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            os.write(sys.stderr.fileno(), b"onnxfuzz: interrupted\n")
            os._exit(2)
        frame = frame.f_back
    raise KeyboardInterrupt


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    from onnxfuzz.cli.main import main as command

    command(prog_name="onnxfuzz")


if __name__ == "__main__":
    main()
