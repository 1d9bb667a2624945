"""What the benchmarks of whole campaigns share."""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from onnxfuzz.campaign.campaign import run_campaign
from onnxfuzz.campaign.settings import Settings, Summary
from onnxfuzz.files import write_atomic
from onnxfuzz.triage.known import WITH_CATALOGUE

_NO_WALL_LIMIT = 1e6


@contextmanager
def scratch(settings: Settings, published: bool = False) -> Iterator[Settings]:
    """Yield the settings with an empty corpus and no seeds.

    With `published`, published bugs count as known.
    """
    with tempfile.TemporaryDirectory() as folder:
        if published:
            write_atomic(Path(folder, "reports", "known.toml"), WITH_CATALOGUE)
        yield replace(settings, corpus=Path(folder, "corpus"), reports=Path(folder, "reports"), seeds=False)


@contextmanager
def project(keep: Path | None, name: str) -> Iterator[Path]:
    """An empty folder for one campaign. With `keep` it is `keep/name`, which stays and must not exist yet."""
    if keep is None:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
        return
    try:
        (keep / name).mkdir(parents=True)
    except FileExistsError:
        sys.exit(f"{keep / name} exists already, and the campaign must start in an empty folder")
    yield (keep / name).resolve()


def cpu_seconds() -> float:
    """The CPU time of this process and of all its descendants, running or ended."""
    total, own = 0.0, psutil.Process()
    for process in [own, *own.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def run_for(settings: Settings, budget: float) -> tuple[Summary, dict[str, float]]:
    """Run a campaign until its processes have used `budget` CPU seconds, however busy the machine is.

    Gives the CPU second at which each finding was first met. One that comes after the budget is left out.
    """
    start, met = cpu_seconds(), dict[str, float]()
    used = next_look = 0.0

    def watch(summary: Summary) -> None:
        nonlocal used, next_look
        if summary.interrupted or time.monotonic() < next_look:
            return
        used, next_look = cpu_seconds() - start, time.monotonic() + 0.5
        if used > budget:
            summary.interrupt()
            return
        for finding_id in summary.finding_ids:
            met.setdefault(finding_id, used)

    summary = run_campaign(replace(settings, seconds=_NO_WALL_LIMIT), watch)
    if used <= budget:
        sys.exit(f"the campaign was stopped after {used:.0f} of {budget:g} CPU seconds")
    return summary, met
