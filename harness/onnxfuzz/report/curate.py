"""Editing the catalogue, in a clone: `python -m onnxfuzz.report.curate`. Run `make catalogue` afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import click
import numpy as np

from onnxfuzz.case import codec
from onnxfuzz.case.model import Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.errors import BadInput
from onnxfuzz.files import write_atomic
from onnxfuzz.generate.draft import Trial
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.triage import attribution, catalogue
from onnxfuzz.triage.bisect import judge_release
from onnxfuzz.triage.catalogue import Record
from onnxfuzz.triage.derive import cause_of
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.replay import own_engine
from onnxfuzz.triage.store import Store, Stored

REPORTS, VARIANTS = Path("reports"), Path("tests", "variants")
_TRIES = 12


def publish(stored: Stored, record: Record) -> None:
    """Save a stored finding's case, and what its engine returns, with the record."""
    if any(one.name == record.name for one in catalogue.records(record.finding.engine)):
        raise BadInput(f"{record.finding.engine} has a bug named {record.name} already")
    case = stored.case()
    if stored.finding.kind == "mismatch":
        with Engine(own_engine(stored.finding), asan=stored.finding.asan) as engine:
            outcome = engine.run(case)
            if isinstance(outcome, Returned):
                record = replace(record, actual=catalogue.encoded(outcome.outputs))
    catalogue.save(record, case, REPORTS)


def join(stored: Stored, name: str) -> None:
    """Make a stored finding a variant of a published bug."""
    finding = stored.finding
    record = next((one for one in catalogue.records(finding.engine) if one.name == name), None)
    if record is None:
        raise BadInput(f"{finding.engine} has no bug named {name}")
    write_atomic(VARIANTS / record.folder / name / f"{finding.id}.onnx", codec.encode(stored.case()))
    catalogue.save(replace(record, finding=record.finding.joined(finding.ids, finding.causes)), None, REPORTS)


def variants_of(record: Record) -> list[Path]:
    return sorted((VARIANTS / record.folder / record.name).glob("*.onnx"))


def failing(engine: Engine, case: Case) -> Experiment | None:
    """In a fresh process, with several tries for a failure that is partly chance."""
    probe, evaluated = Probe(engine, case), Trial(case, evaluate(case))
    for _ in range(_TRIES):
        if (verdict := probe.verdict(evaluated, fresh=True)).is_finding:
            probe.hanging = verdict.kind == "hang"
            return Experiment(probe, evaluated, verdict)
    return None


@contextmanager
def _engine_of(finding: Finding) -> Iterator[Engine]:
    with Engine(own_engine(finding), asan=finding.asan) as engine, np.errstate(all="ignore"):
        yield engine


def by_engine(names: tuple[str, ...]) -> Iterator[tuple[Engine, list[Record]]]:
    """The records of these engines or with these names, or else all, with an engine that can run them."""

    def key(record: Record) -> tuple[str, bool]:
        return record.finding.engine, record.finding.asan

    chosen = [one for one in catalogue.records() if not names or {one.name, one.folder} & set(names)]
    for _, group in groupby(sorted(chosen, key=key), key):
        records = list(group)
        with _engine_of(records[0].finding) as engine:
            yield engine, records


@click.group()
def main() -> None:
    """Edit the catalogue of published bugs."""


_from_option = click.option("--reports", type=Path, default=REPORTS, help="Where the finding is stored.")


@main.command("publish")
@click.argument("prefix", metavar="ID")
@click.argument("name")
@click.option("--title", required=True)
@click.option("--explanation", required=True, help="The cause, in a sentence or two.")
@click.option("--link", default="", help="The upstream thread.")
@click.option("--minor", is_flag=True)
@click.option("--deliberate", is_flag=True, help="Its makers intend it. It is recognised, but not counted.")
@_from_option
def publish_command(
    prefix: str,
    name: str,
    title: str,
    explanation: str,
    link: str,
    minor: bool,
    deliberate: bool,
    reports: Path,
) -> None:
    """Publish a stored finding as a new bug."""
    stored = Store(reports).get(prefix)
    publish(stored, Record(name, title, explanation, stored.finding, "", link, minor, deliberate))


@main.command("join")
@click.argument("prefix", metavar="ID")
@click.argument("name")
@_from_option
def join_command(prefix: str, name: str, reports: Path) -> None:
    """Record that a stored finding is the published bug NAME."""
    join(Store(reports).get(prefix), name)


@main.command("derive")
@click.argument("names", nargs=-1)
def derive_command(names: tuple[str, ...]) -> None:
    """Work out causes again from the cases and their variants, as after a change to triage."""
    for engine, records in by_engine(names):
        for record in records:
            own = record.case(REPORTS)
            cases = [own, *(codec.decode(path.read_bytes()) for path in variants_of(record))] if own else []
            failures = [failing(engine, case) for case in cases]
            if not failures or failures[0] is None:
                click.echo(f"{record.folder}/{record.name} does not fail here, and stays as it is")
                continue
            causes = []
            for failure in filter(None, failures):
                probe, like = Probe(engine, failure.trial.case), failure.verdict
                optimised = like.kind != "hang" and attribution.needs_optimiser(probe, failure.trial, like)
                passes = attribution.optimisers_at_fault(probe, failure.trial, like) if optimised else []
                causes.append(cause_of(failure, tuple(passes)))
            finding = replace(record.finding, causes=()).joined(causes=causes)
            catalogue.save(replace(record, finding=finding), None, REPORTS)


@main.command("releases")
@click.argument("engine")
@click.argument("older", nargs=-1, required=True)
def releases_command(engine: str, older: tuple[str, ...]) -> None:
    """Try the bugs that name no release yet on the OLDER ones, from the newest back."""
    for record in catalogue.records(engine):
        finding, case = record.finding, record.case(REPORTS)
        if record.releases or case is None:
            continue
        oldest = finding.version
        for release in older:
            verdict = judge_release(f"{engine}=={release}", case, None, asan=finding.asan, tries=3)
            if verdict.kind != finding.kind:
                break
            oldest = release
        releases = " to ".join(dict.fromkeys([oldest, finding.version]))
        catalogue.save(replace(record, releases=releases), None, REPORTS)


if __name__ == "__main__":
    main()
