"""Measure how soon an empty corpus leads to each finding, and whether every seed gives it the same id."""

import argparse
from collections import defaultdict
from statistics import median

from campaigns import scratch

from onnxfuzz.campaign.campaign import run_campaign
from onnxfuzz.campaign.settings import Settings, Summary
from onnxfuzz.triage.store import Store


def discover(settings: Settings) -> tuple[dict[tuple[str, str], float], Summary]:
    """The seconds to each finding, by its id and title."""
    seconds: dict[str, float] = {}

    def note(summary: Summary) -> None:
        for finding_id in summary.finding_ids:
            seconds.setdefault(finding_id, summary.seconds)

    with scratch(settings) as empty:
        summary = run_campaign(empty, note)
        note(summary)
        findings = [stored.finding for stored in Store(empty.reports).all()]
    return {(f.id, f.title): seconds[f.id] for f in findings if f.id in seconds}, summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["div", "lstm", "graph"])
    parser.add_argument("--engine", default="onnxruntime")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for target in arguments.targets:
        times: dict[str, list[float]] = defaultdict(list)
        titles, blocks, fusions = {}, [], []
        for seed in range(1, arguments.seeds + 1):
            found, summary = discover(Settings((target,), (arguments.engine,), arguments.seconds, seed=seed))
            for (finding_id, title), seconds in found.items():
                titles[finding_id] = title
                times[finding_id].append(seconds)
            blocks.append(sum(summary.blocks.values()))
            fusions.append(len({title.rpartition(" after ")[2] for _, title in found if " after " in title}))
        print(f"{target}, {arguments.seconds:g} s a seed: blocks {blocks}, optimisers at fault {fusions}")
        print("  seeds  median  slowest")
        for finding_id, seen in sorted(times.items(), key=lambda item: (-len(item[1]), median(item[1]))):
            print(
                f"  {len(seen):>5}{median(seen):>7.1f}s{max(seen):>8.1f}s  {finding_id}  {titles[finding_id]}"
            )


if __name__ == "__main__":
    main()
