"""Models and cases per CPU-second, beside a bare loop that opens a session on the same models and runs it.

A first campaign stores the findings. The second starts from an empty corpus again, and is measured whole.
"""

import argparse
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from campaigns import scratch

from onnxfuzz.campaign.campaign import run_campaign
from onnxfuzz.campaign.settings import Settings, Summary
from onnxfuzz.case import codec
from onnxfuzz.case.model import Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned


def bare_rate(cases: list[Case]) -> float:
    """Models per CPU-second, in this process and with each case's own options."""
    import onnxruntime as ort

    ort.set_default_logger_severity(4)
    levels = (ort.GraphOptimizationLevel.ORT_DISABLE_ALL, ort.GraphOptimizationLevel.ORT_ENABLE_ALL)
    work = [
        (
            codec.model_bytes(c.graph),
            {p.name: x for p, x in zip(c.graph.inputs, c.feeds, strict=True)},
            c.options,
        )
        for c in cases
    ]
    done, began = 0, time.process_time()
    while time.process_time() - began < 3:
        for model, feeds, wanted in work:
            options = ort.SessionOptions()
            options.intra_op_num_threads = wanted.threads
            options.graph_optimization_level = levels[wanted.optimise]
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            ort.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, feeds)
        done += len(work)
    return done / (time.process_time() - began)


def measure(target: str, seconds: float) -> tuple[Summary, float]:
    with scratch(Settings((target,), seconds=seconds, seed=1), published=True) as settings:
        run_campaign(replace(settings, seconds=seconds / 2, seed=2))
        shutil.rmtree(settings.corpus)
        sample = settings.corpus / "sample"
        summary = run_campaign(replace(settings, sample=str(sample)))
        cases = [codec.decode(path.read_bytes()) for path in sorted(sample.iterdir())]
    with Engine("onnxruntime") as engine:
        # The bare loop would not survive a crash, and an early refusal would flatter it.
        cases = [case for case in cases if isinstance(engine.run(case), Returned)]
    return summary, bare_rate(cases)


def start_up() -> None:
    with scratch(Settings()) as settings:
        for arguments in (["--help"], ["list"], ["run", "div", "--runs", "1"]):
            times = []
            for _ in range(5):
                began = time.monotonic()
                command = [str(Path(sys.executable).with_name("onnxfuzz")), *arguments]
                subprocess.run(command, cwd=settings.corpus.parent, capture_output=True, check=True)
                times.append(time.monotonic() - began)
            print(f"onnxfuzz {' '.join(arguments)}: {sorted(times)[2]:.2f} s from start to exit, median of 5")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["div", "lstm", "graph"])
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    print("per CPU-second   bare loop   models  ratio     cases  ratio")
    for target in arguments.targets:
        summary, bare = measure(target, arguments.seconds)
        models, cases = summary.models / summary.cpu_seconds, summary.cases / summary.cpu_seconds
        ratios = f"{models:>9,.0f}{models / bare:>7.2f}{cases:>10,.0f}{cases / bare:>7.2f}"
        print(f"{target:<15}{bare:>11,.0f}{ratios}")
    start_up()


if __name__ == "__main__":
    main()
