"""How `list`, `report` and a campaign's start-up grow with ten times the findings and the corpus.

The figures are CPU seconds of all processes. The start-up is a whole campaign of one case.
"""

import dataclasses
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from onnxfuzz.campaign import corpus
from onnxfuzz.case import codec
from onnxfuzz.case.model import Case, Graph, Node, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.report.publish import publish
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.store import Store, finding_text

_SIZES = ((100, 5_000), (1_000, 50_000))
_COMMANDS = {
    "--help": ["--help"],
    "list": ["list"],
    "report": ["report"],
    "start-up": ["run", "div", "--runs", "1", "--seed", "0"],
}
_MOST_GROWTH = 12


def division(number: int) -> Case:
    size = 1 + number % 32
    a, b, y = (Port(name, np.dtype(np.int32), (size,)) for name in "aby")
    graph = Graph((Node("Div", ("a", "b"), ("y",), {}),), (a, b), {}, (y,), 14)
    return Case(graph, (np.arange(size, dtype=np.int32) + number, np.full(size, 3, np.int32)))


def fill(folder: Path, findings: int, entries: int) -> None:
    """Fill a folder with known copies of one made-up finding under other ids, and distinct corpus entries."""
    store, case = Store(folder / "reports"), division(7)
    quotient = case.feeds[0] // case.feeds[1]
    first = Finding("0" * 12, "mismatch", "onnxruntime", ("Div",), "Div: made up", "wrong value", (), "")
    with Engine("onnxruntime") as engine:
        evidence = Evidence(first, case, case, (Bounds.exactly(quotient),), (quotient + 1,), True)
        original = publish(store, evidence, engine).path
    for number in range(1, findings):
        finding = dataclasses.replace(first, id=f"{number:012x}")
        copy = shutil.copytree(original, store.folder / finding.id)
        (copy / "finding.json").write_text(finding_text(finding, case.options._asdict(), True))
    store.known_path.write_text("".join(f'[findings.{name}]\nstate = "known"\n' for name in store.ids()))
    work = corpus.folders(folder / "corpus", "onnxruntime", "div")[0]
    for number in range(entries):
        corpus.put(work, codec.encode(division(number)))


def cpu_seconds(folder: Path, arguments: list[str]) -> float:
    before = sum(os.times()[2:4])
    subprocess.run(
        [sys.executable, "-m", "onnxfuzz", *arguments], cwd=folder, capture_output=True, check=True
    )
    return sum(os.times()[2:4]) - before


def main() -> int:
    times: dict[str, list[float]] = {name: [] for name in _COMMANDS}
    for findings, entries in _SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            fill(Path(scratch), findings, entries)
            for name, arguments in _COMMANDS.items():
                times[name].append(cpu_seconds(Path(scratch), arguments))
    print(f"{'findings, entries':18}", *(f"{f'{a:,}, {b:,}':>14}" for a, b in _SIZES), f"{'growth':>8}")
    for name, (small, large) in times.items():
        print(f"{name:18} {small:12.2f} s {large:12.2f} s {large / small:7.1f}x")
    return int(any(large > _MOST_GROWTH * small for small, large in times.values()))


if __name__ == "__main__":
    sys.exit(main())
