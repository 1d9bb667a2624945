"""Kill campaigns at random moments, and check that no finding is lost and no process lingers.

python benchmarks/kills.py [--kills 50] [RUN OPTIONS...]
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from onnxfuzz.triage.store import Store

_KILLS_PER_FOLDER = 2
"""A campaign writes most while its folders are nearly empty, so they are replaced after this many kills."""
_PARTS = ("repro.py", "report.md")


def kill_one(folder: Path, options: list[str], seed: int, delay: float) -> int:
    """Kill a campaign `delay` seconds after it begins to store a finding, or to add to a corpus that has one.

    Returns how many of its processes outlived it.
    """
    watched = "corpus" if Store(folder / "reports").ids() and seed % 2 else "reports/findings"
    command = [sys.executable, "-m", "onnxfuzz", "run", *options, "--time", "5m", "--seed", str(seed)]
    environment = {**os.environ, "ONNXFUZZ_KILL_TEST": str(folder)}
    before = set((folder / watched).rglob("*"))
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as campaign:
        patience = time.monotonic() + (4 if before else 120)
        while campaign.poll() is None and time.monotonic() < patience and not _grew(folder / watched, before):
            time.sleep(0.02)
        time.sleep(delay)
        if campaign.poll() is not None:
            raise SystemExit(f"the campaign ended by itself, with status {campaign.returncode}")
        # Its fuzzers do the writing, and outlive it just long enough to finish. So usually kill them too.
        (os.kill if seed % 4 == 1 else os.killpg)(campaign.pid, signal.SIGKILL)
    patience = time.monotonic() + 10
    while (left := _processes(folder)) and time.monotonic() < patience:
        time.sleep(0.05)
    for process in left:
        with suppress(psutil.Error):
            process.kill()
    return len(left)


def _grew(folder: Path, before: set[Path]) -> bool:
    with suppress(FileNotFoundError):
        return bool(set(folder.rglob("*")) - before)
    return True


def _processes(folder: Path) -> list[psutil.Process]:
    """Return the processes that descend from our campaign, found by a marker in their environment."""
    marked = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("ONNXFUZZ_KILL_TEST") == str(folder):
                marked.append(process)
    return marked


def whole_findings(reports: Path) -> tuple[set[str], int]:
    """The ids of the findings whose every part opens, and how many others there are."""
    store, whole = Store(reports), set()
    findings = store.all()
    for stored in findings:
        if (
            stored.case()
            and stored.original()
            and all((stored.path / part).stat().st_size for part in _PARTS)
        ):
            whole.add(stored.finding.id)
    return whole, len(store.problems) + len(findings) - len(whole)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    arguments, options = parser.parse_known_args()
    chance = random.Random(0)
    stored = lost = damaged = lingering = mid_write = 0
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(arguments.kills):
            folder = Path(scratch, str(number // _KILLS_PER_FOLDER))
            folder.mkdir(exist_ok=True)
            before, _ = whole_findings(folder / "reports")
            unfinished = set(folder.glob("reports/findings/.*"))
            delay = 1.5 * chance.random() ** 3  # Mostly short, since a write is soon over.
            lingering += kill_one(folder, options or ["div", "lstm"], number, delay)
            after, broken = whole_findings(folder / "reports")
            mid_write += bool(set(folder.glob("reports/findings/.*")) - unfinished)
            stored, lost, damaged = stored + len(after - before), lost + len(before - after), damaged + broken
    print(
        f"{arguments.kills} kills, {mid_write} in the middle of writing a finding; {stored} findings stored"
    )
    print(f"{lost} lost, {damaged} damaged, {lingering} processes left")
    return int(bool(lost or damaged or lingering))


if __name__ == "__main__":
    sys.exit(main())
