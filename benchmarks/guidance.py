"""Guided against blind fuzzing at equal CPU: the native blocks that each reaches.

Blind fuzzing generates every case afresh. Both start from an empty corpus, and know the bugs
of a first campaign, so that neither spends its time on triage.
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import median

import matplotlib.pyplot as plt
import numpy as np
from campaigns import scratch
from matplotlib.axes import Axes

from onnxfuzz.campaign.campaign import run_campaign
from onnxfuzz.campaign.settings import Settings, Summary


def compare(target: str, seconds: float, seeds: int) -> dict[str, list[Summary]]:
    runs: dict[str, list[Summary]] = {"guided": [], "blind": []}
    with scratch(Settings((target,), seconds=seconds), published=True) as settings:
        run_campaign(replace(settings, seconds=seconds / 2))
        for seed in range(1, seeds + 1):
            for mode, summaries in runs.items():
                shutil.rmtree(settings.corpus, ignore_errors=True)
                summaries.append(run_campaign(replace(settings, seed=seed, guided=mode == "guided")))
    return runs


def plot(axes: Axes, target: str, runs: dict[str, list[Summary]]) -> None:
    end = min(summary.cpu_seconds for summaries in runs.values() for summary in summaries)
    grid = np.linspace(end / 3, end, 60)
    for mode, summaries in runs.items():
        curves = [blocks_at(summary, grid) for summary in summaries]
        axes.plot(grid, np.median(curves, axis=0), label=mode)
        axes.fill_between(grid, np.min(curves, axis=0), np.max(curves, axis=0), alpha=0.2)
    axes.set(title=target, xlabel="CPU-seconds", ylabel="blocks of onnxruntime")
    axes.legend(loc="lower right")


def blocks_at(
    summary: Summary, cpu_seconds: np.ndarray[tuple[int, ...], np.dtype[np.float64]]
) -> list[float]:
    spent = [point["seconds"] * summary.cpu_seconds / summary.seconds for point in summary.timeline]
    return list(np.interp(cpu_seconds, spent, [point["blocks"] for point in summary.timeline]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["lstm", "div"])
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", type=Path, default=Path("reports/guidance.png"))
    arguments = parser.parse_args()
    count = len(arguments.targets)
    figure, panels = plt.subplots(1, count, figsize=(5 * count, 3.4), squeeze=False, layout="constrained")
    for target, axes in zip(arguments.targets, panels[0], strict=True):
        runs = compare(target, arguments.seconds, arguments.seeds)
        cpu = min(summary.cpu_seconds for summaries in runs.values() for summary in summaries)
        for mode, summaries in runs.items():
            blocks = [blocks_at(summary, np.array([cpu]))[0] for summary in summaries]
            spread = f"median {median(blocks):,.0f}, range {min(blocks):,.0f} to {max(blocks):,.0f}"
            print(f"{target}, {mode}, at {cpu:.0f} CPU-seconds: {spread}")
        plot(axes, target, runs)
    arguments.plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.plot, dpi=90)


if __name__ == "__main__":
    main()
