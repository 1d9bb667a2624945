"""What coverage guidance is worth on onnxruntime. It exits 1 if an aim is missed.

    python benchmarks/guidance.py [race] [corpus] [--seconds 150] [--seeds 3]

race:   `graph`, guided for the seconds and blind for twice as long: the blocks of each, and the causes that
        each had found at equal CPU. Both start from an empty corpus, and know the published bugs.
corpus: the default targets for twice the seconds; what a replay of that corpus reaches; and the blocks that
        it adds under `--cpu sse`.

The needles are planted bugs: `planted.py '*needle*' --tool onnxfuzz --tool blind`.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from campaigns import scratch

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.campaign import run_campaign
from onnxfuzz.campaign.census import take_census
from onnxfuzz.campaign.settings import Settings, Summary
from onnxfuzz.engines.engine import Engine

BLOCKS, KERNELS, OPTIMISERS = 165_000, 215, 64


class Curve(NamedTuple):
    """The progress of a campaign against the CPU-seconds of all its processes."""

    cpu: list[float]
    blocks: list[int]
    causes: list[int]

    def causes_at(self, cpu: float) -> int:
        return int(np.interp(cpu, self.cpu, self.causes))


def follow(settings: Settings) -> Curve:
    seconds, blocks, causes = [], [], []

    def note(summary: Summary) -> None:
        seconds.append(summary.seconds)
        blocks.append(sum(summary.blocks.values()))
        causes.append(len(summary.finding_ids))

    with scratch(settings, published=True) as empty:
        note(summary := run_campaign(empty, note))
    return Curve([passed * summary.cpu_seconds / summary.seconds for passed in seconds], blocks, causes)


def race(seconds: float, seeds: range, plot: Path) -> bool:
    figure, axes = plt.subplots(figsize=(6, 3.4), layout="constrained")
    won = []
    for seed in seeds:
        guided = follow(Settings(("graph",), seconds=seconds, seed=seed))
        blind = follow(Settings(("graph",), seconds=2 * seconds, seed=seed, guided=False))
        cpu = min(guided.cpu[-1], blind.cpu[-1])
        for name, curve, colour in (("guided", guided, "C0"), ("blind", blind, "C1")):
            blocks = np.interp(cpu, curve.cpu, curve.blocks)
            print(
                f"seed {seed}, {name}: {curve.blocks[-1]:,} blocks in {curve.cpu[-1]:.0f} CPU-seconds; at"
                f" {cpu:.0f}, {blocks:,.0f} blocks and {curve.causes_at(cpu)} causes",
                flush=True,
            )
            axes.plot(curve.cpu, curve.blocks, colour, label=name if seed == seeds[0] else None)
        won.append(guided.blocks[-1] > blind.blocks[-1] and guided.causes_at(cpu) >= blind.causes_at(cpu))
    axes.set(xlabel="CPU-seconds", ylabel="blocks of onnxruntime", ylim=(blind.blocks[-1] / 2, None))
    axes.legend(loc="lower right")
    plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(plot, dpi=90)
    return all(won)


def only_under_sse(folder: Path) -> int:
    """Count the blocks that only `--cpu sse` reaches.

    The corpus first runs twice at the machine's own level, since a few blocks come and go by chance.
    """
    cases = [case for _, case in corpus.read(corpus.stored(folder), {})]
    with Engine("onnxruntime", coverage=True) as engine:
        assert engine.coverage is not None
        counts = []
        for level in ("", "", "sse"):
            for case in cases:
                engine.run(case._replace(options=case.options._replace(cpu=level)))
            counts.append(engine.coverage.blocks)
    return counts[2] - counts[1]


def breadth(seconds: float, seed: int) -> bool:
    with scratch(Settings(seconds=seconds, seed=seed), published=True) as empty:
        summary = run_campaign(replace(empty, seeds=True))
        census, sse = take_census("onnxruntime", empty.corpus), only_under_sse(empty.corpus)
    kernels, optimisers = sum(census.kernels.values()), sum(census.optimisers.values())
    movable, trapping = sum(site.movable for site in census.sites), sum(site.traps for site in census.sites)
    print(
        f"seed {seed}: the {census.cases:,} entries of {summary.cpu_seconds:.0f} CPU-seconds reach"
        f" {census.blocks:,} blocks, {kernels} of {len(census.kernels)} kernels, {optimisers} of"
        f" {len(census.optimisers)} optimisers and {len(census.sites):,} divisions, of which {movable} are"
        f" movable and {trapping} trap; --cpu sse adds {sse:,} blocks",
        flush=True,
    )
    return census.blocks >= BLOCKS and kernels >= KERNELS and optimisers >= OPTIMISERS and sse > 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["race", "corpus"], metavar="race|corpus")
    parser.add_argument("--seconds", type=float, default=150)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--plot", type=Path, default=Path("reports/guidance.png"))
    arguments = parser.parse_args()
    if not set(arguments.parts) <= {"race", "corpus"}:
        parser.error("the parts are race and corpus")
    seeds, met = range(arguments.first_seed, arguments.first_seed + arguments.seeds), []
    if "race" in arguments.parts:
        met.append(race(arguments.seconds, seeds, arguments.plot))
    if "corpus" in arguments.parts:
        met += [breadth(2 * arguments.seconds, seed) for seed in seeds]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
