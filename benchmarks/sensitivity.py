"""How many errors planted in a correct runtime's results does the judge catch?

docs/benchmarks.md defines the count.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from random import Random
from typing import NamedTuple

import numpy as np
from sensitivity_cases import data_dtypes, examples

from onnxfuzz.case import containers
from onnxfuzz.case.model import Array, Case, DType
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Outcome, Returned
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.judge import assess

SPOILS = ("all", "one", "nan", "last")
SKEW = {"float32": 0.001, "float16": 0.02, "integer": 0.001}
"""For each kind of result, how far "all" moves every element."""
KINDS = (*SKEW, "string")
SIZES = ("small", "real")
_SPARE_DRAWS = 4
"""For each case that is wanted, this many may be drawn, since some have no result of the wanted kind."""


class Spoil(NamedTuple):
    name: str
    kind: str
    output: str
    seed: int


class Cell(NamedTuple):
    op: str
    kind: str
    size: str


def kind_of(dtype: DType) -> str:
    return "integer" if dtype.kind in "biu" else "string" if dtype.kind == "O" else dtype.name


def spoilt(values: Array, spoil: Spoil) -> Array | None:
    """The result with the error in it, or None if the error would change no value."""
    if containers.is_container(values.dtype):
        parts = containers.parts(values) if containers.kind_of(values.dtype) != "map" else []
        last = spoilt(parts[-1], spoil) if parts else None
        return None if last is None else containers.container(values.dtype, [*parts[:-1], last])
    whole = spoil.kind == "integer"
    if kind_of(values.dtype) != spoil.kind or not values.size or (whole and spoil.name == "nan"):
        return None
    right = values.ravel()
    if spoil.kind == "string":
        return _spoilt_text(values, spoil)
    factor = {"all": 1 + SKEW[spoil.kind], "one": 1.05, "nan": np.nan, "last": 0.0}[spoil.name]
    with np.errstate(all="ignore"):
        scaled: Array = right.astype("longdouble" if whole else "float64") * factor
        wrong = (np.rint(scaled) if whole else scaled).astype(values.dtype)
    if spoil.name == "last":
        wrong = np.concatenate([right[:-1], np.zeros(1, values.dtype)])
    changed = np.flatnonzero((wrong != right) & ((wrong == wrong) | (right == right)))
    if not changed.size:
        return None
    if spoil.name != "all":
        changed = changed[[Random(spoil.seed).randrange(changed.size)]]
    result = right.copy()
    result[changed] = wrong[changed]
    return result.reshape(values.shape)


def _spoilt_text(values: Array, spoil: Spoil) -> Array | None:
    """Every string or one of them gains a letter, or the last one is emptied."""
    result = values.flatten()
    if spoil.name == "last":
        result[-1] = ""
    elif spoil.name != "nan":
        result[slice(None) if spoil.name == "all" else Random(spoil.seed).randrange(result.size)] += "x"
    return None if (result == values.ravel()).all() else result.reshape(values.shape)


class SpoilingEngine(Engine):
    """onnxruntime, with `spoil` applied to every result.

    If it cannot run, the middle of our bounds is used.
    """

    spoil: Spoil | None = None

    def run(self, case: Case, *, timeout: float | None = None) -> Outcome:
        outcome = super().run(case, timeout=timeout)
        if not isinstance(outcome, Returned) and (bounds := evaluate(case).outputs) is not None:
            outcome = Returned([x.pick() for x in bounds])
        return (self.spoilt(case, outcome) or outcome) if isinstance(outcome, Returned) else outcome

    def spoilt(self, case: Case, outcome: Returned) -> Returned | None:
        outputs = list(outcome.outputs)
        for position, (port, values) in enumerate(zip(case.graph.outputs, outputs, strict=False)):
            if self.spoil and port.name == self.spoil.output:
                wrong = spoilt(values, self.spoil)
                if wrong is not None:
                    outputs[position] = wrong
                    return outcome._replace(outputs=outputs)
        return None


@dataclass
class Counts:
    planted: Counter[Cell] = field(default_factory=Counter)
    missed: list[tuple[Cell, str, str]] = field(default_factory=list)
    """The errors that were missed, each with the spoil's name and a description of the case."""
    alarms: list[tuple[Cell, str]] = field(default_factory=list)
    """The unspoilt cases that are a mismatch."""
    unreached: list[Cell] = field(default_factory=list)
    """The cells whose operator has small cases, but no real-sized case that a spoil changes."""

    def caught(self, kind: str, size: str) -> tuple[int, int]:
        """Return how many errors were caught, and how many were planted."""
        planted = sum(count for cell, count in self.planted.items() if cell[1:] == (kind, size))
        return planted - sum(cell[1:] == (kind, size) for cell, _, _ in self.missed), planted


def described(case: Case) -> str:
    node, tensors = case.graph.nodes[-1], case.tensors()
    shapes = " ".join(str(list(tensors[name].shape)) if name in tensors else "-" for name in node.inputs)
    attrs = {name: value for name, value in node.attrs.items() if name not in node.graphs}
    return f"{shapes} {attrs}"[:240]


def try_spoils(engine: SpoilingEngine, cell: Cell, example: Example, rng: Random, counts: Counts) -> bool:
    """Count the spoils of one case, and return whether it had any."""
    case, expected = example
    engine.spoil = None
    right = engine.run(case)
    if not isinstance(right, Returned):
        return False
    planted = []
    # A random operator may return any value in its range, so only NaN is an error there.
    for name in ("nan",) if OPS[cell.op].random else SPOILS:
        for port in rng.sample(case.graph.outputs, len(case.graph.outputs)):
            engine.spoil = Spoil(name, cell.kind, port.name, rng.getrandbits(32))
            if wrong := engine.spoilt(case, right):
                planted.append((engine.spoil, wrong))
                break
    engine.spoil = None
    if planted and (verdict := assess(engine, case, expected, right)).is_finding:
        counts.alarms.append((cell, f"{verdict.detail}: {described(case)}"))
        return False
    for spoil, wrong in planted:
        engine.spoil = spoil
        counts.planted[cell] += 1
        if (verdict := assess(engine, case, expected, wrong)).kind != "mismatch":
            position = [port.name for port in case.graph.outputs].index(spoil.output)
            why = f"{verdict.kind} ({verdict.detail[:60]})" if verdict.detail else verdict.kind
            counts.missed.append((cell, spoil.name, f"{why}, output {position}: {described(case)}"))
    return bool(planted)


def candidates(cell: Cell, newest_opset: int, seed: int) -> Iterator[Example]:
    """Cases with data of the cell's kind. If the operator takes none, its other dtypes take turns."""
    dtypes = data_dtypes(cell.op)
    chosen = [dtype for dtype in dtypes if kind_of(dtype) == cell.kind]
    if cell.kind == "integer":
        chosen += [dtype for dtype in dtypes if dtype not in chosen]
    elif not chosen and cell.kind != "string":
        held = [dtype for dtype in dtypes if dtype.names and containers.held_by(dtype)[-1].name == cell.kind]
        chosen = held or [dtype for dtype in dtypes if kind_of(dtype) not in ("float32", "float64")]
    streams = [examples(cell.op, dtype, cell.size == "real", newest_opset, seed) for dtype in chosen]
    while streams:
        stream = streams.pop(0)
        if (example := next(stream, None)) is not None:
            yield example
            streams.append(stream)


def measure(ops: Sequence[str], cases: int, seed: int = 0) -> Counts:
    """Spoil `cases` cases of each operator, for each kind of result and each size."""
    counts = Counts()
    with SpoilingEngine("onnxruntime") as engine:

        def fill(cell: Cell) -> bool:
            rng = Random(f"{cell} {seed}")
            drawn = islice(candidates(cell, max(engine.support.opsets), seed), cases * _SPARE_DRAWS)
            counted = (example for example in drawn if try_spoils(engine, cell, example, rng, counts))
            return bool(list(islice(counted, cases)))

        for op in ops:
            kinds = [kind for kind in ("float32", "float16") if fill(Cell(op, kind, "small"))]
            for other in ("integer", "string"):
                if not kinds and fill(Cell(op, other, "small")):
                    kinds = [other]
            counts.unreached += [cell for kind in kinds if not fill(cell := Cell(op, kind, "real"))]
    return counts


def report(ops: Sequence[str], counts: Counts, verbose: bool) -> None:
    for cell in counts.planted:
        misses = [(name, case) for where, name, case in counts.missed if where == cell]
        if misses:
            names = ", ".join(f"{name} x{n}" for name, n in Counter(name for name, _ in misses).items())
            print(f"{' '.join(cell)}: missed {len(misses)} of {counts.planted[cell]} ({names})")
        for name, case in misses if verbose else ():
            print(f"    {name}: {case}")
    for cell, detail in counts.alarms:
        print(f"Unspoilt, {' '.join(cell)} is a mismatch: {detail}")
    print("Nothing to spoil at a real size:", *sorted({cell.op for cell in counts.unreached}))
    print("Nothing to spoil:", *sorted(set(ops) - {cell.op for cell in counts.planted}))
    for kind in KINDS:
        for size in SIZES:
            caught, planted = counts.caught(kind, size)
            if planted:
                print(f"{kind} {size}: caught {caught} of {planted} ({caught / planted:.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--op", nargs="+", action="extend", help="only these operators, with each missed case"
    )
    parser.add_argument("--cases", type=int, default=2, help="for each operator, dtype and size")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if unknown := set(args.op or ()) - {*OPS, *(op.name for op in OPS.values())}:
        parser.error(f"there is no operator named {', '.join(sorted(unknown))}")
    ops = [key for key, op in sorted(OPS.items()) if not args.op or key in args.op or op.name in args.op]
    report(ops, measure(ops, args.cases, args.seed), verbose=bool(args.op))
    print(f"{time.process_time():.0f} CPU-seconds, without the runtime's")


if __name__ == "__main__":
    main()
