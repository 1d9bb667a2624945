"""Keep the catalogue of published bugs. Run it from a clone: it edits the package's data and `reports/`.

    python tools/catalogue.py publish FINDING --name NAME --title TITLE --cause CAUSE --exporter EXPORTER ...
    python tools/catalogue.py same FINDING NAME
    python tools/catalogue.py edit NAME [--title TITLE] [--exporter EXPORTER] ...
    python tools/catalogue.py review NAME --place N --source URL --seen TEXT --tracker TEXT
    python tools/catalogue.py releases ENGINE RELEASE...
    python tools/catalogue.py derive [ENGINE|NAME]...

A FINDING is a finding's folder, such as reports/findings/3f2a9c01b7de.
"""

import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from packaging.version import Version

from onnxfuzz.case import checker, codec
from onnxfuzz.case.model import Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.errors import OnnxfuzzError
from onnxfuzz.files import write_atomic
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.located import location_to_report
from onnxfuzz.report import catalogue as pages
from onnxfuzz.report.catalogue_index import file_first
from onnxfuzz.report.publish import tried
from onnxfuzz.triage import catalogue
from onnxfuzz.triage.catalogue import Record
from onnxfuzz.triage.cause import Cause, Kind
from onnxfuzz.triage.claims import claims_of
from onnxfuzz.triage.derive import cause_of, passes_at_fault
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.index import Index, Known, belongs
from onnxfuzz.triage.matching import Match
from onnxfuzz.triage.naming import OPTIMISER_ON
from onnxfuzz.triage.probe import Probe, failure_of
from onnxfuzz.triage.rank import EXPORTERS, NO_EXPORTER, BugRank, Review
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import Stored
from onnxfuzz.triage.variants import is_of_strings
from onnxfuzz.triage.wording import family

ROOT = Path(__file__).parents[1]
REPORTS, VARIANTS = ROOT / "reports", ROOT / "tests" / "variants"
_TRIES = 5
_ILLEGAL = (Kind.INVALID, Kind.HAZARD)


def derived(failure: Experiment) -> Cause:
    assert isinstance(failure.bench, Probe)
    return cause_of(failure, tuple(passes_at_fault(failure.bench, failure.example, failure.verdict)))


def variants_of(record: Record) -> list[Path]:
    return sorted((VARIANTS / record.folder / record.name).glob("*.onnx"))


def store(record: Record, case: Case | None = None) -> None:
    """Write the record, its case and its report."""
    catalogue.save(record, case, REPORTS)
    if not record.deliberate:
        click.echo(pages.render(record, REPORTS).relative_to(ROOT))


def _opened(folder: Path) -> Stored:
    return Store(REPORTS).open(folder.resolve())


def _named(name: str, engine: str | None = None) -> Record:
    found = [r for r in catalogue.records(engine) if name in (r.name, f"{r.folder}/{r.name}", *r.finding.ids)]
    if len(found) != 1:
        raise click.UsageError(f"{len(found)} published bugs are called {name}: give an id, or ENGINE/NAME")
    return found[0]


def _failing(engine: Engine, stored: Stored) -> Experiment:
    if stored.finding.private:
        raise click.ClickException(f"{stored.path} needs a private model, so it cannot be published")
    if (failure := failure_of(engine, stored.case())) is None:
        raise click.ClickException(f"{stored.path} does not fail on {engine.spec} {engine.version}")
    return failure


def with_script_tried(record: Record, case: Case, engine: Engine) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        evidence: Evidence = tried(record.evidence_of(case), engine, Path(folder))
    if not evidence.finding.repro_fails:
        click.echo(f"{record.name}: its script does not fail as the bug does", err=True)
    return replace(record, finding=evidence.finding)


def _record_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--title", help="What goes wrong and when, as a maintainer would say it."),
        click.option("--cause", "explanation", help="Why, in a sentence or two."),
        click.option("--compared", help="For an Arm bug: what was compared to rule the emulator out."),
        click.option("--link", help="The upstream thread."),
        click.option(
            "--exporter",
            type=click.Choice([*EXPORTERS, NO_EXPORTER]),
            help="A mainstream exporter that can write the trigger. With none, the bug is minor.",
        ),
        click.option(
            "--common/--not-common", default=None, help="Everyday models and ordinary inputs show it."
        ),
        click.option("--error", type=click.Choice(["large", "small"]), help="How wrong a wrong result is."),
        click.option("--doubtful/--not-doubtful", default=None, help="The specification may allow it."),
        click.option(
            "--labelled-by",
            type=click.Choice(["model", "person"]),
            help="Who judged the four options above. The default is model.",
        ),
        click.option("--checker", help="Why only a model that ONNX's checker refuses can show the bug."),
        click.option(
            "--memory-error", is_flag=True, help="A bad access, though its symptom does not say so."
        ),
        click.option(
            "--deliberate/--not-deliberate", default=None, help="Its makers intend it: it is no bug."
        ),
        click.option("--releases", help='Those that fail, if you have tried them: "1.15.0 to 1.32.0".'),
    ):
        command = option(command)
    return command


def _edited(record: Record, case: Case, memory_error: bool, **options: Any) -> Record:
    """The record with the options that were given. It is refused if it lacks what every bug must state."""
    given = {key: x for key, x in options.items() if x is not None}
    labels = {field.name: given.pop(field.name) for field in fields(BugRank) if field.name in given}
    finding = replace(record.finding, stray_access=memory_error or record.finding.stray_access)
    record = replace(record, finding=finding, **given)
    if record.deliberate:
        return replace(record, rank=None, review=None)
    if (refusal := checker.refusal(codec.model_bytes(case.graph))) and not record.checker:
        raise click.UsageError(
            f"ONNX's checker refuses the model: {refusal}\n"
            "Triage a model that it accepts. If there can be none, say why with --checker."
        )
    if record.checker and not refusal:
        raise click.UsageError("ONNX's checker accepts the model, so --checker must be empty")
    return replace(record, rank=_rank(record, labels))


def _rank(record: Record, given: dict[str, Any]) -> BugRank:
    labels = (asdict(record.rank) if record.rank else {"labelled_by": "model"}) | given
    if "exporter" not in labels:
        raise click.UsageError("say with --exporter which exporter can write the trigger, or none")
    if bool(labels.get("error")) != (record.finding.kind == "mismatch"):
        raise click.UsageError("give --error large or --error small for a wrong result, and for nothing else")
    try:
        return BugRank(**labels)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


@click.group(help=__doc__)
def main() -> None:
    np.seterr(all="ignore")


@main.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--name", required=True, help='Such as "relu-clip-fusion-bound".')
@click.option("--apart", is_flag=True, help="Publish it although its case belongs to a published bug.")
@_record_options
def publish(folder: Path, name: str, apart: bool, **options: Any) -> None:
    """Publish a finding as a new bug."""
    stored = _opened(folder)
    finding, case, published = stored.finding, stored.case(), catalogue.records(stored.finding.engine)
    if not (options["title"] and options["explanation"] and re.fullmatch("[a-z0-9-]+", name)):
        raise click.UsageError("give --title, --cause, and a --name of small letters, digits and hyphens")
    if any(record.name == name for record in published):
        raise click.UsageError(f"{name} is published already: see `edit` and `same`")
    if not finding.minimal:
        raise click.ClickException(f"its case is not minimal: run `onnxfuzz minimize {finding.id}` first")
    if finding.on_the_cpu:
        raise click.UsageError("it is a bug of the CPU provider: triage it there, and publish that finding")
    if finding.needs_arm and not options["compared"]:
        raise click.UsageError("it was seen under qemu: rule that out, and say how with --compared")
    known = Index(record.finding for record in published)
    with Engine(finding.engine, asan=finding.asan) as engine:
        failure = _failing(engine, stored)
        if checker.refusal(codec.model_bytes(case.graph)):
            # The fault may lie only in how the outputs are declared.
            mended = failure_of(engine, checker.redeclared(case))
            if mended and mended.manner == failure.manner:
                failure, case = mended, mended.example.case
        if same := None if apart else known.find(failure):
            old = _named(same.finding.id, finding.engine)
            raise click.ClickException(
                f"it belongs to {old.name} ({old.title}). If it is that bug, there is nothing to do; "
                "if it is not, add --apart"
            )
        new = known.named(replace(finding, aliases=(), causes=(derived(failure),)), lambda one: False)
        taken = {one for record in published for one in record.finding.ids}
        new = new.joined(one for one in finding.aliases if one not in taken)
        outcome = failure.verdict.outcome
        actual = catalogue.encoded(outcome.outputs) if isinstance(outcome, Returned) else ()
        record = _edited(Record(name, "", "", new, actual=actual), case, **options)
        store(with_script_tried(record, case, engine), case)


@main.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("name")
def same(folder: Path, name: str) -> None:
    """Say that a finding is a published bug. Its case becomes a variant, and its cause one of the bug's."""
    stored = _opened(folder)
    record = _named(name, stored.finding.engine)
    if record.published_for:
        raise click.UsageError(f"{name} is a bug of {record.published_for}: triage the finding there first")
    taken = {one for other in catalogue.records(record.finding.engine) for one in other.finding.ids}
    with Engine(record.finding.engine, asan=stored.finding.asan) as engine:
        finding = _Published(engine).with_variant(record.finding, _failing(engine, stored))
    variant = VARIANTS / record.folder / record.name / f"{stored.finding.id}.onnx"
    write_atomic(variant, codec.encode(stored.case()))
    click.echo(variant.relative_to(ROOT))
    store(replace(record, finding=finding.joined(sorted({*stored.finding.ids} - taken))))


@main.command()
@click.argument("name")
@_record_options
def edit(name: str, **options: Any) -> None:
    """Change what a record says."""
    old = _named(name)
    case = old.case(REPORTS)
    assert case is not None
    new = _edited(old, case, **options)
    old.case_path(REPORTS).unlink()
    if new.deliberate:
        shutil.rmtree(pages.report_path(old, REPORTS).parent, ignore_errors=True)
    store(new, case)


@main.command()
@click.argument("name")
@click.option("--place", type=click.IntRange(0), required=True, help="Its position, or 0 to take it off.")
@click.option("--source", default="", help="The address of the upstream file that you opened.")
@click.option("--seen", default="", help="What that file shows, or that it could not be found.")
@click.option("--tracker", default="", help="What your search of the tracker found.")
@click.option("--thread", "threads", multiple=True, help="The address of a thread that you mention.")
def review(name: str, place: int, source: str, seen: str, tracker: str, threads: tuple[str, ...]) -> None:
    """Put a bug on the list of those to file first. The others on the list move to make room."""
    record = _named(name)
    if place and not (seen and tracker):
        raise click.UsageError("give --seen and --tracker")
    if place and (record.minor or record.deliberate or record.finding.memory_error):
        raise click.UsageError("the list is for public reports of bugs that are not minor")
    first = [one for one in file_first(catalogue.records()) if one.finding.id != record.finding.id]
    if place:
        first.insert(place - 1, replace(record, review=Review(place, source, seen, tracker, threads)))
    else:
        store(replace(record, review=None))
    for number, one in enumerate(first, 1):
        assert one.review is not None
        store(replace(one, review=replace(one.review, place=number)))


@main.command()
@click.argument("engine")
@click.argument("older", nargs=-1, required=True)
def releases(engine: str, older: tuple[str, ...]) -> None:
    """Try these older releases on each of the engine's bugs that has so far been tried on only one
    release.
    """
    untried = [r for r in catalogue.records(engine) if r.releases in ("", r.finding.version)]
    oldest: dict[str, str] = {}
    for release in sorted(older, key=Version, reverse=True):
        for asan in {record.finding.asan for record in untried}:
            with Engine(f"{engine}=={release}", asan=asan) as running:
                failing = [r.name for r in untried if r.finding.asan == asan and _has(running, r)]
            oldest |= dict.fromkeys(failing, release)
    for record in untried:
        version, first = record.finding.version, oldest.get(record.name)
        span = f"{first} to {version}" if first else f"{version}, but not {max(older, key=Version)}"
        store(replace(record, releases=span))


def _has(engine: Engine, record: Record) -> bool:
    case, finding = record.case(REPORTS), record.finding
    assert case is not None
    tries = _TRIES if finding.flaky or finding.memory_error else 1
    return any(examine(engine, case).kind == finding.kind for _ in range(tries))


@main.command()
@click.argument("names", nargs=-1)
def derive(names: tuple[str, ...]) -> None:
    """Work out the records' causes and conditions anew from their cases, after a change to the rules."""
    chosen = [r for r in catalogue.records() if not names or {r.name, r.folder}.intersection(names)]
    for spec, asan in dict.fromkeys((r.finding.engine, r.finding.asan) for r in chosen):
        with Engine(spec, asan=asan) as engine:
            published = _Published(engine)
            for record in (r for r in chosen if (r.finding.engine, r.finding.asan) == (spec, asan)):
                if (finding := published.derived_again(record)) != record.finding:
                    store(replace(record, finding=finding))


class _Published:
    """The published bugs of one engine, each with the failure of its case."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.records = [r for r in catalogue.records(engine.name) if r.finding.asan == engine.asan]
        self._failures: dict[Path, Experiment | None] = {}

    def failure(self, path: Path) -> Experiment | None:
        if path not in self._failures:
            self._failures[path] = failure = failure_of(self.engine, codec.decode(path.read_bytes()))
            if failure is None:
                click.echo(f"{path.relative_to(ROOT)} does not fail here", err=True)
            elif isinstance(failure.bench, Probe) and not failure.bench.hanging:
                failure.bench.confirm(
                    failure.example, failure.verdict
                )  # This finds out whether the failure is flaky.
        return self._failures[path]

    def derived_again(self, record: Record) -> Finding:
        """The finding with the cause of its case, plus that of each variant that no earlier cause covers."""
        if (failure := self.failure(record.case_path(REPORTS))) is None:
            return record.finding
        cause = derived(failure)
        optimiser = "+".join(cause.site.passes) or ("" if OPTIMISER_ON in record.finding.needs else None)
        location = location_to_report(self.engine, failure.example.case, failure.verdict, optimiser)
        finding = replace(
            record.finding, causes=(cause,), claims=claims_of(failure, cause), location=location
        )
        for variant in filter(None, map(self.failure, variants_of(record))):
            if not any(belongs(variant, Known(finding, cause)) for cause in finding.causes):
                finding = self.with_variant(finding, variant)
        return finding

    def with_variant(self, finding: Finding, variant: Experiment) -> Finding:
        """Add a variant's cause, unless it is too wide to tell bugs apart and so would hide new ones.

        It is too wide if another bug's case belongs to it, or if nothing identifies it: a cure, an error
        message, a tensor of strings or, for a crash, the rule of the specification that its operator breaks.
        """
        cause = derived(variant)
        near = (
            r
            for r in self.records
            if r.finding.id != finding.id and family(r.finding.symptom) == variant.manner[0]
        )
        match = Match(cause)
        alike = (r for r in near if r.finding.cause and any(map(match.involves, r.finding.cause.site.ops)))
        others = filter(None, (self.failure(r.case_path(REPORTS)) for r in alike))
        illegal = variant.verdict.kind == "crash" and any(c.kind in _ILLEGAL for c in cause.trigger)
        if not (cause.cure or cause.site.message or is_of_strings(cause) or illegal) or any(
            belongs(one, Known(finding, cause)) for one in others
        ):
            click.echo(f"{finding.id}: a variant's cause is too wide to store", err=True)
            return finding
        return finding.joined(causes=[cause])


if __name__ == "__main__":
    try:
        main()
    except OnnxfuzzError as error:
        raise SystemExit(f"Error: {error}") from None
