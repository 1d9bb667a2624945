"""Does a known bug hide a new one? Two flaws are planted in one operator, and the second must fail the run.

    python benchmarks/pairs.py [--way known|baseline] [PAIR...]

The first flaw is either triaged and marked known, or it is in the build that `--baseline` names. A pair
counts as caught only if `triage` exits 1 with a finding whose stored case sets off the second flaw, and if
the same command exits 0 while only the first flaw is there. The flaws are in paired_flaws.py.
"""

import argparse
import contextlib
import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import paired_flaws
from click.testing import CliRunner, Result
from paired_flaws import BY_NAME, Array, Call, Flaw, Pair, Prepared

from onnxfuzz.case import codec
from onnxfuzz.case.model import Case, Graph, Node, Options, Port
from onnxfuzz.cli.main import main as onnxfuzz
from onnxfuzz.triage.store import Store

WAYS = ("known", "baseline")
CAUGHT, MISSED, FALSE_ALARM = "caught", "MISSED", "FALSE ALARM"
_OPSET = 17
_BUILD = """
import ctypes, functools
import onnx.reference.ops
import paired_flaws

onnx.reference.ops.load_op("", "Abs")  # The first use builds a table, which each worker would build again.
libraries = [ctypes.CDLL("./debug.so"), ctypes.CDLL("./stripped.so")]
pair = paired_flaws.BY_NAME[{name!r}]
prepare = functools.partial(paired_flaws.Prepared, pair.op, pair.flaws[:{flaws}])
"""


@contextlib.contextmanager
def workshop() -> Iterator[None]:
    """Work in a fresh folder that holds the backend and its native libraries."""
    with tempfile.TemporaryDirectory(prefix="onnxfuzz-pairs-") as folder, contextlib.chdir(folder):
        shutil.copy(paired_flaws.__file__, folder)
        Path("kernels.c").write_text(paired_flaws.NATIVE_SOURCE)
        for name, flag in (("debug", "-g"), ("stripped", "-s")):
            subprocess.run(["cc", flag, "-shared", "-fPIC", "kernels.c", "-o", f"{name}.so"], check=True)
        yield


def plant(pair: Pair) -> None:
    """Write the two cases, and two builds that have only the first flaw."""
    shutil.rmtree("reports", ignore_errors=True)
    for name, call in zip(("first", "second"), pair.calls, strict=True):
        Path(name).write_bytes(codec.encode(_case(pair.op, call)))
    for module in ("accepted", "candidate"):
        _build(module, pair, flaws=1)


def outcome(pair: Pair, way: str) -> str:
    """Run the commands for one pair, and return how it went. Call this inside `workshop`."""
    plant(pair)
    options = ["--engine", "backend:candidate", *["--baseline", "backend:accepted"] * (way == "baseline")]
    if way == "known":
        _expect(1, "triage", "first", *options)
        _expect(0, "mark", "--all-new", "known")
    # The run with the first flaw alone keeps what it stores, as the night before a regression would.
    if _command("triage", "second", *options).exit_code:
        return FALSE_ALARM
    _build("candidate", pair, flaws=2)
    result = _command("triage", "second", *options, "--json")
    failing = [row["id"] for row in json.loads(result.stdout) if row["state"] in ("new", "regressed")]
    shown = any(_sets_off(pair, Store(Path("reports")).get(name).case()) for name in failing)
    return CAUGHT if result.exit_code == 1 and shown else MISSED


def _build(module: str, pair: Pair, flaws: int) -> None:
    Path(f"{module}.py").write_text(_BUILD.format(name=pair.name, flaws=flaws))


def _command(*arguments: str) -> Result:
    return CliRunner().invoke(onnxfuzz, arguments, catch_exceptions=False)


def _expect(status: int, *arguments: str) -> None:
    if (result := _command(*arguments)).exit_code != status:
        raise RuntimeError(f"`{' '.join(arguments)}` exited {result.exit_code}:\n{result.output}")


def _case(op: str, call: Call) -> Case:
    inputs = tuple(Port(f"x{index}", x.dtype, x.shape) for index, x in enumerate(call.x))
    names, dtype = tuple(port.name for port in inputs), call.x[0].dtype

    def graph(node: Node, ports: tuple[Port, ...]) -> Graph:
        return Graph((node,), ports, {}, (Port(node.outputs[0], dtype, None),), _OPSET)

    if not call.nested:
        return Case(graph(Node(op, names, ("y",), call.attrs), inputs), tuple(call.x), Options())
    branches = {
        f"{side}_branch": graph(Node(op, names, (side,), call.attrs), ()) for side in ("then", "else")
    }
    condition = np.array(True)
    ports = (*inputs, Port("condition", condition.dtype, ()))
    return Case(graph(Node("If", ("condition",), ("y",), branches), ports), (*call.x, condition), Options())


def _sets_off(pair: Pair, case: Case) -> bool:
    """Whether the case meets the second flaw's trigger."""
    met = []

    def note(call: Call, y: Array) -> Array:
        met.append(call)
        return y

    model = onnx.load_from_string(codec.model_bytes(case.graph))
    Prepared(pair.op, [Flaw(pair.flaws[1].when, note)], model).run(case.feeds)
    return bool(met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="*", metavar="PAIR", help="the default is all of them")
    parser.add_argument("--way", choices=WAYS, action="append")
    arguments = parser.parse_args()
    if unknown := set(arguments.pairs) - set(BY_NAME):
        parser.error(f"there is no pair {min(unknown)}; the pairs are {', '.join(BY_NAME)}")
    pairs, ways = [BY_NAME[name] for name in arguments.pairs or BY_NAME], arguments.way or WAYS
    caught, failed = dict.fromkeys(ways, 0), False
    with workshop():
        for pair in pairs:
            results = {way: outcome(pair, way) for way in ways}
            print(
                f"{pair.name:48}{pair.differs_in:9}",
                *(f"{w}: {r:12}" for w, r in results.items()),
                flush=True,
            )
            for way, result in results.items():
                caught[way] += result == CAUGHT
                failed |= result != CAUGHT and (result, way, pair.needs_baseline) != (MISSED, "known", True)
    for way, count in caught.items():
        print(f"{way}: the second flaw fails the run in {count} of {len(pairs)} pairs")
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
