"""The public entry point of the plain atheris scripts."""

import sys
from collections.abc import Sequence
from typing import NoReturn

from onnxfuzz.native import x86_tools

__all__ = ["fuzz_main"]


def fuzz_main(target: str, argv: Sequence[str] | None = None) -> NoReturn:
    """Fuzz `target`. Besides libFuzzer's arguments, it takes `--engine=E`, `--profile=FILE` and
    `--reports=DIR`.

    Given files in place of folders, it replays them, and fails for a known finding too.
    """
    if not x86_tools.installed(x86_tools.ATHERIS):
        need = x86_tools.why_missing(x86_tools.ATHERIS)
        print(
            f"onnxfuzz: this script needs {need}. `onnxfuzz run {target}` works without it.", file=sys.stderr
        )
        raise SystemExit(2)
    from onnxfuzz.campaign.script import run_script

    run_script(target, sys.argv if argv is None else argv)
