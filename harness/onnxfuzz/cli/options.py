"""The options that several commands share."""

import re
from pathlib import Path
from typing import Any

import click


class _Duration(click.ParamType[float]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = re.sub(r"\s", "", str(value).lower())
        parts = re.findall(r"(\d+\.?\d*|\.\d+)(h|min|m|s|$)", text)
        seconds = sum(float(number) * {"h": 3600, "m": 60}.get(unit[:1], 1) for number, unit in parts)
        if "".join(map("".join, parts)) != text or seconds <= 0:
            self.fail(f"{value!r} is not a length of time, such as 45s, 30m or 1h30m", param, ctx)
        return seconds


DURATION = _Duration()
_FOLDER = click.Path(file_okay=False, path_type=Path)

engine_option = click.option(
    "--engine",
    "engines",
    multiple=True,
    default=("onnxruntime",),
    metavar="ENGINE",
    help="The runtime to test; repeat for several. `onnxfuzz doctor` lists them.  [default: onnxruntime]",
)
reports_option = click.option(
    "--reports", type=_FOLDER, default="reports", show_default=True, help="Where findings are kept."
)
corpus_option = click.option(
    "--corpus", type=_FOLDER, default="corpus", show_default=True, help="Where the corpus is kept."
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document and nothing else."
)
baseline_option = click.option(
    "--baseline",
    default="",
    metavar="ENGINE",
    help="Fail only for bugs that this engine does not share, or `none`.  [default: known.toml's]",
)
cpu_option = click.option(
    "--cpu",
    "cpus",
    multiple=True,
    type=click.Choice(["avx512", "avx2", "avx", "sse", "sve", "neon"]),
    help="Test the kernels of this instruction set; repeat for several. On x86, Arm's run under an emulator.",
)
asan_option = click.option("--asan", is_flag=True, help="Run the engine under AddressSanitizer's runtime.")
