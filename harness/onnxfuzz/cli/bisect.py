"""The `bisect` command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnxfuzz.cli.options import asan_option, json_option, reports_option
from onnxfuzz.cli.output import print_json

if TYPE_CHECKING:
    from onnxfuzz.oracle.verdict import Verdict
    from onnxfuzz.triage.bisect import Bisection

_FLAKY_TRIES = 30


@click.command("bisect")
@click.argument("subject", metavar="ID|PATH")
@click.option("--engine", "spec", metavar="ENGINE", help="[default: the finding's, or onnxruntime]")
@asan_option
@reports_option
@json_option
def bisect_command(subject: str, spec: str | None, asan: bool, reports: Path, as_json: bool) -> None:
    """Find the releases that introduced and fixed a bug.

    Takes a finding's id or the path of one case. Each release that is tried is downloaded once, into its own
    environment in the cache folder.
    """
    from dataclasses import asdict

    from onnxfuzz.case.reading import read_cases
    from onnxfuzz.case.text import printable
    from onnxfuzz.engines import environments, registry
    from onnxfuzz.errors import BadInput, HarnessError
    from onnxfuzz.oracle.work import check_work
    from onnxfuzz.triage.bisect import CANNOT_LOAD, Failure, bisect, judge_release
    from onnxfuzz.triage.replay import failing_case, own_engine
    from onnxfuzz.triage.store import Store

    failure, seen_in, tries = None, "", 1
    if "/" in subject or Path(subject).exists():
        loaded = read_cases(Path(subject))
        if len(loaded) != 1:
            raise BadInput(f"{subject}: holds {len(loaded)} cases, but bisect takes only one")
        check_work(loaded[0].case)
        case, given, name = loaded[0].case, loaded[0].given, spec or "onnxruntime"
    else:
        stored = Store(reports).get(subject)
        finding = stored.finding
        failing = failing_case(stored)
        case, given, name = failing.case, failing.given, spec or own_engine(finding)
        asan, tries = asan or finding.asan, _FLAKY_TRIES if finding.flaky else 1
        if name == finding.engine:
            failure, seen_in = Failure(finding.kind, finding.symptom), finding.version
    if registry.parse(name).name != name:
        raise BadInput(f"bisect chooses the releases itself: give --engine {registry.parse(name).name}")

    def show(release: str, verdict: Verdict) -> None:
        detail = " ".join(verdict.detail.split())[:90]
        click.echo(printable(f"{name} {release:<12} {verdict.kind:<12} {detail}".rstrip()), err=True)

    found = bisect(
        environments.releases(registry.adapter_for(name)),
        lambda release: judge_release(f"{name}=={release}", case, given, asan=asan, tries=tries),
        failure=failure,
        seen_in=seen_in,
        on_judged=show,
    )
    if all(trial.result == CANNOT_LOAD for trial in found.trials):
        raise HarnessError(f"no release of {name} could load the case")
    if as_json:
        print_json({"engine": name, **asdict(found), "trials": [trial._asdict() for trial in found.trials]})
    else:
        click.echo(printable(_conclusion(name, found)))


def _conclusion(name: str, found: Bisection) -> str:
    if found.first_failing is None:
        return f"No release of {name} shows the failure ({len(found.trials)} tried)."
    came = f"It was introduced in {name} {found.first_failing}; {found.passes_before} passes."
    if found.passes_before is None:
        came = f"It already fails in {name} {found.first_failing}, the oldest release that could be tested."
    went = f"It was fixed in {found.fixed_in}; {found.last_failing} is the last to fail."
    if found.fixed_in is None:
        went = f"It still fails in {found.last_failing}, the newest release that could be tested."
    return f"{came} {went}"
