"""How well failures are put down to their causes, starting from one case for each published bug.

A variant should join its own bug, and a bug's own case should belong to no other. The variants are those that
format 1 gave ids of their own, in two halves by the last digit of that id.
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from onnxfuzz.case import codec
from onnxfuzz.engines.engine import Engine
from onnxfuzz.triage import attribution, catalogue
from onnxfuzz.triage.catalogue import Record
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.known import read_known
from onnxfuzz.triage.probe import Probe, failure_of
from onnxfuzz.triage.recognise import Recogniser

ROOT = Path(__file__).parents[1]
REPORTS, VARIANTS = ROOT / "reports", ROOT / "tests" / "variants"
FORMAT_1 = read_known(ROOT / "tests" / "format1" / "known.toml")


def put_down_to(known: Recogniser, failure: Experiment, like: Finding, but: str = "") -> list[str]:
    """As a campaign decides: by the known causes, or else by the cause that it works out from the case."""
    if found := known.recognise(failure, lambda one: one.id != but).causes:
        return [one.finding.id for one in found]
    assert isinstance(failure.bench, Probe)
    passes = attribution.passes_at_fault(failure.bench, failure.example, failure.verdict)
    new = replace(like, id="", aliases=(), causes=(), optimiser="+".join(passes), minimal=True)
    return list(filter(None, [known.identify(failure, new, lambda one: one.id != but).id]))


def score(engine: Engine, records: list[Record], tally: Counter[str]) -> None:
    known, names = Recogniser(), {record.finding.id: record.name for record in records}
    for record in records:
        known.learn(
            replace(record.finding, aliases=(), causes=record.finding.causes[:1]), record.case(REPORTS)
        )
    for record in records:
        own, case = record.finding.id, record.case(REPORTS)
        if case and (failure := failure_of(engine, case)):
            others = put_down_to(known, failure, record.finding, but=own)
            tally.update(["bugs", "merged"] if others else ["bugs"])
            if others:
                print(f"  {record.folder}/{record.name} merges with {names[others[0]]}")
        for path in sorted((VARIANTS / record.folder / record.name).glob("*.onnx")):
            if path.stem in FORMAT_1 and (failure := failure_of(engine, codec.decode(path.read_bytes()))):
                found = put_down_to(known, failure, record.finding)
                half = "odd" if int(path.stem, 16) % 2 else "even"
                tally.update([half, f"{half} joined"] if own in found else [half])
                if own not in found and half == "even":
                    print(f"  {path.relative_to(VARIANTS)} joins {names[found[0]] if found else 'nothing'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", help="only these")
    wanted, tally = parser.parse_args().engines, Counter[str]()
    np.seterr(all="ignore")
    for name, records in groupby(catalogue.records(), lambda record: record.finding.engine):
        if not wanted or name in wanted:
            with Engine(name) as engine:
                score(engine, list(records), tally)
    for half in ("even", "odd"):
        joined = tally[f"{half} joined"]
        print(f"{half} half: {joined} of {tally[half]} variants join their bug ({joined / tally[half]:.0%})")
    print(f"{tally['merged']} of {tally['bugs']} bugs merge with another")


if __name__ == "__main__":
    main()
