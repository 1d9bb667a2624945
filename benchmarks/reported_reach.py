"""From an empty corpus, how many bugs that people have reported a campaign meets.

Each CASES holds a test folder for each bug, whose `expect.json` says under "observed" what each release does.
The campaign never sees them. Afterwards each is triaged against the campaign's findings. Its bug counts as
met only if it comes down to a finding that a case of the campaign had. Each CASES gets its own score.
"""

import argparse
import json
from pathlib import Path

from campaigns import project, run_for

from onnxfuzz.campaign.settings import Settings
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput
from onnxfuzz.report.publish import publish
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.ingest import each_case
from onnxfuzz.triage.pipeline import Pipeline
from onnxfuzz.triage.probe import after
from onnxfuzz.triage.regions import starting_points
from onnxfuzz.triage.store import Store

_TRIAGE_SECONDS = 120


def present_in(engine: str, cases: Path) -> list[Path]:
    """The folders of the bugs that this release has."""
    seen = {path.parent: json.loads(path.read_bytes())["observed"] for path in cases.glob("*/expect.json")}
    return sorted(
        folder for folder, by in seen.items() if by.get(engine, "clean") not in ("clean", "unsupported")
    )


def finding_of(folder: Path, engine: Engine, reports: Path) -> Finding | None:
    """The first cause of a case, by our own judge alone. Nothing is stored. None if the case passes."""

    def refuse(problem: BadInput) -> None:
        raise problem

    pipeline = Pipeline(engine, Store(reports), publish)
    probe = pipeline.probe(next(each_case([folder], refuse)).case, None, after(_TRIAGE_SECONDS))
    causes = (evidence for start in starting_points(probe) for evidence in pipeline.causes(probe, start))
    return next((evidence.finding for evidence in causes), None)


def score(folders: list[Path], engine: Engine, reports: Path, found: dict[str, float]) -> int:
    """Print whether each bug was met, and return how many were. `found` has the campaign's findings."""
    met = 0
    for folder in folders:
        finding = finding_of(folder, engine, reports)
        second = found.get(finding.id) if finding else None
        met += second is not None
        result = "not met" if second is None else f"met at {second:.0f} s"
        about = f"{finding.id} {finding.title}" if finding else "the judge passes its case"
        print(f"  {result:<13}{folder.name}: {about}", flush=True)
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="+", metavar="CASES")
    parser.add_argument("--engine", default="onnxruntime==1.23.2")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="the seed of each campaign")
    parser.add_argument("--cpu-seconds", type=float, default=480)
    parser.add_argument("--keep", type=Path, help="keep each campaign's folder in this one")
    arguments = parser.parse_args()
    sets = {cases: present_in(arguments.engine, cases) for cases in arguments.cases}
    for cases, folders in sets.items():
        if not folders:
            parser.error(f"no expect.json under {cases} says that {arguments.engine} has its bug")
    for seed in arguments.seeds:
        with project(arguments.keep, f"reported-{seed}") as root:
            corpus, reports = root / "corpus", root / "reports"
            settings = Settings(
                (), (arguments.engine,), seed=seed, corpus=corpus, reports=reports, seeds=False
            )
            summary, found = run_for(settings, arguments.cpu_seconds)
            print(
                f"seed {seed}: {len(found)} findings from {summary.models:,} models in "
                f"{arguments.cpu_seconds:g} CPU seconds. {summary.waiting} failures still waited, "
                f"{summary.dropped} were dropped, and onnxfuzz failed on {summary.faults} cases.",
                flush=True,
            )
            (root / "met.json").write_text(json.dumps(found, indent=1))
            with Engine(arguments.engine) as engine:
                for cases, folders in sets.items():
                    met = score(folders, engine, reports, found)
                    print(f"seed {seed}: met {met} of {len(folders)} reported bugs in {cases}", flush=True)


if __name__ == "__main__":
    main()
