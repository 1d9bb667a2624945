"""Export a seeded sample of the published bugs, and run the tests where onnxfuzz cannot be imported.

Each test must fail on the engine that has the bug, and pass on another engine that the judge finds right.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from click.testing import CliRunner

from onnxfuzz.cli.main import main as onnxfuzz
from onnxfuzz.engines.engine import Engine
from onnxfuzz.oracle.judge import examine
from onnxfuzz.report import catalogue
from onnxfuzz.triage.catalogue import Record

REPORTS = Path(__file__).parents[1] / "reports"
ENGINES = ("onnxruntime", "reference", "tract", "openvino", "tvm")
_SIGNS = {"mismatch": "AssertionError", "hang": "Timeout (", "error": "Traceback"}
_BROKEN = ("ImportError", "ModuleNotFoundError", "SyntaxError", "NameError: name", "FileNotFoundError")


def right_engine(record: Record, engines: dict[str, Engine]) -> str | None:
    case = record.case(REPORTS)
    assert case is not None
    others = (name for name in engines if name != record.finding.engine)
    return next((name for name in others if examine(engines[name], case).kind in ("ok", "rejected")), None)


def outcome(record: Record, form: str, engine: str, folder: Path) -> tuple[str, str]:
    """Export and run a test. Return its result and its error text. A pytest file also runs as a script."""
    arguments = [record.finding.id, "--format", form, "--engine", engine, "-o", folder / engine]
    arguments += ["--reports", REPORTS, "--json"]
    (row,) = json.loads(CliRunner().invoke(onnxfuzz, ["export", *map(str, arguments)]).stdout)
    if row["error"]:
        return "refused", row["error"]
    script = Path(row["path"], "run.py") if form == "onnx" else Path(row["path"])
    variables = os.environ | {"PYTHONPATH": str(folder / "blocked")}
    done = subprocess.run([sys.executable, script], env=variables, cwd=folder, capture_output=True, text=True)
    if not done.returncode:
        return "passes", ""
    said = done.stderr.partition("\nAssertionError: ")[2]
    as_the_bug = _SIGNS.get(record.finding.kind, "the engine died of") in said
    as_the_bug &= not any(word in said for word in _BROKEN)
    return "fails" if as_the_bug else "fails in another way", said.strip()[-300:]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="these bugs in place of a sample")
    parser.add_argument("--bugs", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    bugs = [record for record in catalogue.bugs() if record.finding.engine in ENGINES]
    sample = [x for x in bugs if x.name in given.names] or random.Random(given.seed).sample(bugs, given.bugs)
    counts: Counter[tuple[str, str, str]] = Counter()
    missed = 0
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "blocked").mkdir()
        (folder / "blocked" / "onnxfuzz.py").write_text("raise ImportError('a test must not need onnxfuzz')")
        engines = {name: stack.enter_context(Engine(name)) for name in ENGINES[:-1]}
        for record in sample:
            sides = {"fails": record.finding.engine, "passes": right_engine(record, engines)}
            for form in ("pytest", "onnx"):
                for wanted, engine in sides.items():
                    result, said = outcome(record, form, engine, folder) if engine else ("no such engine", "")
                    counts[form, "faulty engine" if wanted == "fails" else "right engine", result] += 1
                    if engine and result != wanted:
                        print(f"{record.name}, {form} on {engine}: {result}: {said!r}", flush=True)
                        missed += result != "refused"
    print(dict(Counter(record.finding.kind for record in sample)))
    for key, count in sorted(counts.items()):
        print(f"{', '.join(key)}: {count}")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
