"""Measure how exactly findings point at the source, by running each published bug's case once.

python benchmarks/source_lines.py [--sample 30] [--seed 0]
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import HarnessError
from onnxfuzz.native.location import Location
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.located import location_to_report
from onnxfuzz.triage import catalogue
from onnxfuzz.triage.naming import OPTIMISER_ON

REPORTS = Path(__file__).parents[1] / "reports"


def located(records: Sequence[catalogue.Record]) -> Iterator[tuple[catalogue.Record, Location | None]]:
    """Yield each record whose engine is installed and whose case still fails, with the failure's location."""
    ordered = sorted(records, key=lambda record: record.finding.engine)
    for name, group in groupby(ordered, lambda record: record.finding.engine):
        try:
            with Engine(name) as engine:
                for record in group:
                    case, finding = record.case(REPORTS), record.finding
                    if case is not None and (verdict := examine(engine, case)).is_finding:
                        optimiser = finding.optimiser or ("" if OPTIMISER_ON in finding.needs else None)
                        yield record, location_to_report(engine, case, verdict, optimiser)
        except HarnessError as error:
            print(f"{name} is left out: {error}")


def precision(place: Location | None) -> str:
    if place is None:
        return "nothing"
    return "a line" if place.line else "a file" if place.file else "only a kernel or optimiser"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    records = catalogue.records()
    sample = random.Random(arguments.seed).sample(records, min(arguments.sample, len(records)))
    counts = Counter[str]()
    for record, place in located(sample):
        counts[precision(place)] += 1
        print(f"{record.folder}/{record.name} ({record.finding.kind}): {place.words() if place else '-'}")
    print(f"\n{counts.total()} of {len(sample)} cases ran and failed. They name:")
    for words, count in counts.most_common():
        print(f"{count:5}  {words}")


if __name__ == "__main__":
    main()
