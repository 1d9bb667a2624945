"""Plants a 1% error in one operator at a time, and lists the cells of the conformance table that it changes.

The engine is `skewed.py`, which changes only the models that hold the operator. So each run sweeps the
operator itself and every operator that has it in some case, as a loop has in its body.

Usage: conformance_errors.py [OPERATOR...]
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from onnxfuzz.case.model import Node
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.sweep import Sweep

PLANTED = [
    *("Add", "Sub", "Mul", "Div", "Identity", "Sqrt", "Exp", "Tanh", "Erf", "Sigmoid", "Softmax", "MatMul"),
    *("Gemm", "Conv", "GlobalAveragePool", "ReduceSum", "LayerNormalization"),
    *("Transpose", "Concat", "Gather"),
]
DTYPES = ("float32", "int32")
"""The error is planted in the first dtype. The cells of the second must not change."""

Table = dict[tuple[str, str], str]


def _ops_in(nodes: Iterable[Node]) -> Iterator[str]:
    for node in nodes:
        yield node.op
        for graph in node.graphs.values():
            yield from _ops_in(graph.nodes)


def hosts(ops: Sequence[str] = ()) -> dict[str, set[str]]:
    """Map each operator to the swept operators whose cases contain it."""
    found = defaultdict(set)
    for swept in Sweep(Support(), ops, DTYPES):
        for op in _ops_in(swept.example.case.graph.nodes):
            found[op].add(swept.op)
    return found


def table(planted: str, ops: Iterable[str]) -> Table:
    with tempfile.TemporaryDirectory() as reports:
        command = [sys.executable, "-m", "onnxfuzz", "conformance", "--engine", "backend:skewed", "--json"]
        command += [f"--reports={reports}", *(f"--op={op}" for op in ops), *(f"--dtype={d}" for d in DTYPES)]
        done = subprocess.run(
            command, cwd=Path(__file__).parent, env={**os.environ, "SKEWED": planted}, stdout=subprocess.PIPE
        )
    return {(cell["op"], cell["dtype"]): cell["result"] for cell in json.loads(done.stdout)}


def changes(planted: str, ops: Iterable[str], before: Table) -> Table:
    return {cell: result for cell, result in table(planted, ops).items() if result != before[cell]}


def main(planted: Sequence[str]) -> None:
    held_by = hosts()
    before = table("", {host for op in planted for host in held_by[op]})
    exact = 0
    for op in planted:
        changed = changes(op, held_by[op], before)
        exact += changed == {(op, "float32"): "wrong"}
        print(f"{op}: swept {' '.join(sorted(held_by[op]))}; changed {changed}", flush=True)
    print(f"{exact} of {len(planted)} errors made their own cell wrong and changed no other")


if __name__ == "__main__":
    main(sys.argv[1:] or PLANTED)
