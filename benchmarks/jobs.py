"""Measure how many more cases two jobs run than one, and a long campaign's memory."""

import argparse
from contextlib import suppress
from dataclasses import replace
from statistics import median_high

import psutil
from campaigns import scratch

from onnxfuzz.campaign.campaign import run_campaign
from onnxfuzz.campaign.settings import Settings, Summary


def scaling(target: str, seconds: float) -> None:
    cases = []
    for jobs in (1, 2):
        with scratch(Settings((target,), seconds=seconds, seed=1, jobs=jobs), published=True) as settings:
            cases.append(run_campaign(settings).cases)
    print(
        f"{target}: {cases[0]:,} cases with one job, {cases[1]:,} with two: {cases[1] / cases[0]:.2f} times"
    )


def memory(settings: Settings) -> None:
    """Print the campaign's memory over time, as proportional set size so that shared pages count once."""
    assert settings.seconds is not None
    samples: list[int] = []

    def sample(summary: Summary) -> None:
        if summary.seconds >= len(samples) + 1:
            total = 0
            for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    total += process.memory_full_info().pss
            samples.append(total >> 20)

    run_campaign(settings, sample)
    tenths = [samples[len(samples) * part // 10 : len(samples) * (part + 1) // 10] for part in range(10)]
    medians = ", ".join(str(median_high(part)) for part in tenths)
    print(f"MiB of one job over {settings.seconds:g} s: medians by tenth {medians}; peak {max(samples)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40, help="of each run that compares jobs")
    parser.add_argument("--memory-seconds", type=float, default=120)
    arguments = parser.parse_args()
    scaling("div", arguments.seconds)
    if arguments.memory_seconds:
        with scratch(Settings(), published=True) as settings:
            memory(replace(settings, seconds=arguments.memory_seconds))


if __name__ == "__main__":
    main()
