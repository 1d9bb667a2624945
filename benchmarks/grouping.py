"""Measure how well the rule of sameness assigns failures to causes, given one case of each published bug.

A variant should join its own bug and no other, and a bug's own case should belong to no other bug. The
variants are those that format 1 gave ids of their own, in two halves by the last digit of that id.
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from onnxfuzz.case import codec
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import HarnessError
from onnxfuzz.triage import catalogue
from onnxfuzz.triage.catalogue import Record
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.index import Index, Wanted, remainder
from onnxfuzz.triage.known import read_known
from onnxfuzz.triage.probe import failure_of

ROOT = Path(__file__).parents[1]
REPORTS, VARIANTS = ROOT / "reports", ROOT / "tests" / "variants"
FORMAT_1 = read_known(ROOT / "tests" / "format1" / "known.toml")


def put_down_to(known: Index, failure: Experiment) -> list[str]:
    """The ids that a campaign would assign: the first cause, then those of what still fails without it."""
    ids: list[str] = []
    rest: Experiment | None = failure
    while rest and len(ids) < 4 and (found := known.find(rest)):
        ids.append(found.finding.id)
        rest = remainder(rest, found.cause)
    return ids


def score_variants(engine: Engine, records: list[Record], known: Index, tally: Counter[str]) -> None:
    """Only the even half's misses are named, so that the rule cannot be tuned on the odd half."""
    names = {record.finding.id: record.name for record in records}
    for record in records:
        for path in sorted((VARIANTS / record.folder / record.name).glob("*.onnx")):
            if path.stem in FORMAT_1 and (failure := failure_of(engine, codec.decode(path.read_bytes()))):
                found = [names[name] for name in put_down_to(known, failure)]
                half = "odd" if int(path.stem, 16) % 2 else "even"
                result = "own" if record.name in found else "other" if found else "apart"
                tally.update([half, f"{half} {result}"])
                if result != "own" and half == "even":
                    print(f"  {path.relative_to(VARIANTS)} joins {found[0] if found else 'nothing'}")


def score_bugs(engine: Engine, records: list[Record], known: Index, tally: Counter[str]) -> None:
    names = {record.finding.id: record.name for record in records}
    for record in records:
        own, case = record.finding.id, record.case(REPORTS)
        if case and (failure := failure_of(engine, case)):
            tally["bugs"] += 1
            if known.find(failure, _only(own, True)):
                tally["recognised"] += 1
            else:
                print(f"  {record.folder}/{record.name} does not belong to its own cause")
            if other := known.find(failure, _only(own, False)):
                tally["merged"] += 1
                print(f"  {record.folder}/{record.name} merges with {names[other.finding.id]}")


def _only(name: str, wanted: bool) -> Wanted:
    return lambda finding: (finding.id == name) == wanted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", help="only these")
    parser.add_argument("--variants-only", action="store_true", help="leave out the bugs' own cases")
    options, tally = parser.parse_args(), Counter[str]()
    np.seterr(all="ignore")
    for name, group in groupby(catalogue.records(), lambda record: record.finding.engine):
        if not options.engines or name in options.engines:
            records = list(group)
            known = Index(replace(one.finding, aliases=(), causes=one.finding.causes[:1]) for one in records)
            try:
                with Engine(name) as engine:
                    score_variants(engine, records, known, tally)
                    if not options.variants_only:
                        score_bugs(engine, records, known, tally)
            except HarnessError as error:
                print(f"  {name} is left out: {error}")
    for half in ("even", "odd"):
        own, other = tally[f"{half} own"], tally[f"{half} other"]
        print(f"{half} half: of {tally[half]} variants, {own} join their bug and {other} join another")
    print(f"of {tally['bugs']} bugs, {tally['recognised']} belong to their own cause", end=" ")
    print(f"and {tally['merged']} to that of another")


if __name__ == "__main__":
    main()
