"""How soon each planted bug is found, by onnxfuzz, by onnxfuzz with no feedback, and by two baselines.

    python benchmarks/planted.py [BUG...] [--seeds 5] [--limit 60] [--tool NAME]...

Each bug is a patch in `planted/` against one of the clean kernels. Every run starts from an empty corpus and
ends at its first detection. Times are CPU seconds of all its processes, with start-up and without compiling.
"""

import argparse
import fnmatch
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import psutil

from onnxfuzz.campaign.campaign import run_campaign
from onnxfuzz.campaign.settings import Settings, Summary
from onnxfuzz.engines.native import Native
from onnxfuzz.native import build
from onnxfuzz.oracle.verdict import FINDING_KINDS

PATCHES = Path(__file__).with_name("planted")
BASELINES = Path(__file__).with_name("planted_baselines.py")
OURS = ("onnxfuzz", "blind")
TOOLS = (*OURS, "bytes", "normal")
DETECTED = 77
"""The exit status of a baseline that saw a wrong result. A sanitizer's report ends it too."""


class Result(NamedTuple):
    seconds: float | None
    """The CPU seconds to the first detection, or None for a miss."""
    remark: str = ""


class _Over(Exception):
    pass


def bugs() -> list[str]:
    return sorted(path.stem for path in PATCHES.glob("*.patch"))


def target_of(bug: str) -> str:
    return bug.partition("-")[0]


def plant(bug: str, folder: Path) -> Path:
    """A copy of the clean kernel in `folder`, with the bug in it."""
    source = Path(shutil.copy(build.KERNELS / f"{target_of(bug)}.c", folder))
    # Inside a repository, git would take the patch's paths from its root.
    outside = {**os.environ, "GIT_CEILING_DIRECTORIES": str(folder.resolve().parent)}
    outside.pop("GIT_DIR", None)
    subprocess.run(["git", "apply", PATCHES.resolve() / f"{bug}.patch"], cwd=folder, env=outside, check=True)
    return source


def _cpu(processes: Iterable[psutil.Process]) -> float:
    """Return the CPU seconds of these processes and of the children that they have waited for."""
    total = 0.0
    for process in processes:
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def run_onnxfuzz(tool: str, bug: str, source: Path, seed: int, limit: float) -> Result:
    ourselves = psutil.Process()
    before = _cpu([ourselves])
    results = []

    def watch(summary: Summary) -> None:
        spent = _cpu([ourselves, *ourselves.children(recursive=True)]) - before
        kinds = [kind for kind in FINDING_KINDS if summary.verdicts.get(kind)]
        if kinds or spent > limit:
            results.append(
                Result(spent, f"{kinds[0]}@{summary.cases}")
                if kinds
                else Result(None, f"none@{summary.cases}")
            )
            raise _Over

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, suppress(_Over):
        settings = Settings((target_of(bug),), (f"native:{source}",), 100 * limit, seed=seed, seeds=False)
        places = replace(settings, corpus=Path(folder, "corpus"), reports=Path(folder, "reports"))
        run_campaign(replace(places, guided=tool != "blind"), watch)
    if not results:
        raise KeyboardInterrupt
    return results[0]


def run_baseline(tool: str, bug: str, source: Path, seed: int, limit: float) -> Result:
    libraries = [build.build([path]) for path in (source, build.KERNELS / source.name)]
    command = [sys.executable, BASELINES.resolve(), tool, target_of(bug), *libraries, str(seed), str(limit)]
    before = sum(os.times()[2:4])
    environment = {**os.environ, **Native().environment(), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, cwd=source.parent, capture_output=True, text=True)  # type: ignore[arg-type]
    if done.returncode == 0:
        return Result(None)
    if done.returncode != DETECTED and "Sanitizer" not in done.stderr:
        raise RuntimeError(f"the baseline {tool} broke:\n{done.stderr[-2000:]}")
    return Result(sum(os.times()[2:4]) - before)


def _cell(results: list[Result]) -> str:
    times = [result.seconds for result in results if result.seconds is not None]
    found = f"{len(times)}/{len(results)}"
    return f"{found} {statistics.median(times):5.1f} {max(times):5.1f}" if times else f"{found}     -     -"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "bugs", nargs="*", default=["*"], metavar="BUG", help="names or patterns, such as 'lstm-*'"
    )
    parser.add_argument("--seeds", type=int, default=5, help="runs per bug and tool")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--limit", type=float, default=60, help="CPU seconds per run")
    parser.add_argument("--tool", action="append", choices=TOOLS, help="all unless given")
    arguments = parser.parse_args()
    chosen = [bug for bug in bugs() if any(fnmatch.fnmatch(bug, pattern) for pattern in arguments.bugs)]
    if not chosen:
        parser.error(f"there is no such bug; choose from {', '.join(bugs())}")
    tools, seeds = (
        arguments.tool or TOOLS,
        range(arguments.first_seed, arguments.first_seed + arguments.seeds),
    )

    print(
        f"Per tool: runs that found it within {arguments.limit:g} CPU seconds, their median and their worst."
    )
    print(
        f"{'bug':32}"
        + "".join(f"{tool:18}" for tool in tools)
        + "onnxfuzz's verdict@cases" * ("onnxfuzz" in tools)
    )
    reliable = dict.fromkeys(tools, 0)
    for bug in chosen:
        row, remarks = f"{bug:32}", []
        with tempfile.TemporaryDirectory() as folder:
            source = plant(bug, Path(folder))
            build.build([source])
            for tool in tools:
                run = run_onnxfuzz if tool in OURS else run_baseline
                results = [run(tool, bug, source, seed, arguments.limit) for seed in seeds]
                reliable[tool] += sum(result.seconds is not None for result in results) >= 0.8 * len(seeds)
                row += f"{_cell(results):18}"
                remarks += [result.remark for result in results if tool == "onnxfuzz"]
        print(row + " ".join(remarks), flush=True)
    print(
        f"{'found in 4 runs of 5':32}" + "".join(f"{f'{reliable[tool]}/{len(chosen)}':18}" for tool in tools)
    )


if __name__ == "__main__":
    main()
