"""Models and cases per CPU-second, beside a bare loop that opens a session on the same models and runs it.

A campaign from an empty corpus is measured whole, with its start-up and triage. It knows the published bugs,
as one in a clone does, unless `--unpublished` has it minimise and store each of them anew.
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from campaigns import scratch

from onnxfuzz.campaign.campaign import run_campaign
from onnxfuzz.campaign.settings import Settings, Summary
from onnxfuzz.case import codec
from onnxfuzz.case.model import Array, Case, Options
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

    def run(model: bytes, feeds: dict[str, Array], wanted: Options) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = wanted.threads
        options.graph_optimization_level = levels[wanted.optimise]
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        ort.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, feeds)

    runnable = []
    for job in work:
        with suppress(Exception):  # A rewrite that the adapter turns off may refuse the model.
            run(*job)
            runnable.append(job)
    done, began = 0, time.process_time()
    while time.process_time() - began < 5:
        for job in runnable:
            run(*job)
        done += len(runnable)
    return done / (time.process_time() - began)


def measure(target: str, seconds: float, seed: int, published: bool) -> tuple[Summary, float]:
    with scratch(Settings((target,), seconds=seconds, seed=seed), published) as settings:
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
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--unpublished", action="store_true")
    arguments = parser.parse_args()
    print("per CPU-second   bare loop   models  ratio     cases  ratio")
    for target in arguments.targets:
        summary, bare = measure(target, arguments.seconds, arguments.seed, not arguments.unpublished)
        models, cases = summary.models / summary.cpu_seconds, summary.cases / summary.cpu_seconds
        ratios = f"{models:>9,.0f}{models / bare:>7.2f}{cases:>10,.0f}{cases / bare:>7.2f}"
        print(f"{target:<15}{bare:>11,.0f}{ratios}")
    start_up()


if __name__ == "__main__":
    main()
