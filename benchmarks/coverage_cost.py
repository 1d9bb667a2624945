"""What native coverage costs onnxruntime: the ratio of warm throughput, and the CPU of a cached start."""

import json
import statistics
import time
from pathlib import Path

from onnxfuzz.case.model import Case
from onnxfuzz.case.reading import read_cases
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned

PAIRS, ROUNDS, REPEATS, STARTS = 5, 30, 3, 5
MIN_THROUGHPUT, MAX_START_SECONDS = 0.9, 1.0


def start_cost(coverage: bool) -> float:
    before = time.process_time()
    with Engine("onnxruntime", coverage=coverage) as engine:
        if coverage and engine.coverage is None:
            raise SystemExit(f"native coverage is off: {engine.coverage_note}")
        engine.self_test()
        return engine.cpu_seconds() + time.process_time() - before


def run_all(engine: Engine, cases: list[Case]) -> float:
    """Run the cases, and return the CPU time of this process alone."""
    before = time.process_time()
    for case in cases * REPEATS:
        engine.run(case)
    return time.process_time() - before


def run_costs(cases: list[Case]) -> list[float]:
    """The CPU time of the same work without and with coverage."""
    with Engine("onnxruntime") as plain, Engine("onnxruntime", coverage=True) as covered:
        cases = [case for case in cases if all(isinstance(e.run(case), Returned) for e in (plain, covered))]
        costs = {engine: -engine.cpu_seconds() for engine in (plain, covered)}
        for _ in range(ROUNDS):  # Short turns, so that the machine's load falls on both alike.
            for engine in costs:
                costs[engine] += run_all(engine, cases)
        return [cost + engine.cpu_seconds() for engine, cost in costs.items()]


def measure() -> dict[str, float]:
    start_cost(coverage=True)  # Fills the cache.
    added = statistics.median(start_cost(True) - start_cost(False) for _ in range(STARTS))
    folders = sorted(Path(__file__).parents[1].glob("corpus/regressions/*/model.onnx"))
    cases = [loaded.case for model in folders for loaded in read_cases(model.parent)]
    # Where a process's pages happen to lie moves its speed by several per cent, so there are several pairs.
    without, with_coverage = map(sum, zip(*(run_costs(cases) for _ in range(PAIRS)), strict=True))
    return {"warm_throughput_ratio": without / with_coverage, "cached_start_added_cpu_seconds": added}


def main() -> int:
    figures = measure()
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}, indent=2))
    ratio, added = figures.values()
    return int(ratio < MIN_THROUGHPUT or added > MAX_START_SECONDS)


if __name__ == "__main__":
    raise SystemExit(main())
