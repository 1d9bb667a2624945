"""The `check` command, which judges the user's models node by node."""

from __future__ import annotations

import math
from contextlib import ExitStack
from dataclasses import asdict, replace
from itertools import product
from typing import TYPE_CHECKING, Any

import click

from onnxfuzz.case.text import printable
from onnxfuzz.cli.options import asan_option, baseline_option, cpu_option, engine_option, json_option
from onnxfuzz.cli.output import FileOutcomes, print_json
from onnxfuzz.cli.progress import shown_progress

if TYPE_CHECKING:
    from onnxfuzz.case.folder import Loaded
    from onnxfuzz.case.model import Case
    from onnxfuzz.oracle.survey import Survey
    from onnxfuzz.oracle.verdict import Deviation, Verdict
    from onnxfuzz.triage.baseline import Baseline


@click.command("check")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@engine_option
@baseline_option
@cpu_option
@click.option("--strict", is_flag=True, help="Also exit 1 for a case that is unchecked or unsupported.")
@asan_option
@json_option
def check_command(
    paths: tuple[str, ...],
    engines: tuple[str, ...],
    baseline: str,
    cpus: tuple[str, ...],
    strict: bool,
    asan: bool,
    as_json: bool,
) -> None:
    """Judge given models node by node, and store nothing.

    A PATH is a backend-test folder, a model (ONNX, ONNX text or .tflite), a crash file, or a folder or zip of
    those. Put .npz or .npy input files after the model that they belong to. Without any, inputs are made up.

    It lists every wrong node with the size of its error, and names the first node that makes NaN or infinity.

    Exits 1 if any case fails. Otherwise it exits 2 if a file could not be used, NaN or infinity spoils a
    result, or a PATH has no case that is ok or inherited.
    """
    from onnxfuzz.case.processors import emulated
    from onnxfuzz.case.reading import named_sources
    from onnxfuzz.engines.engine import Engine
    from onnxfuzz.errors import BadInput
    from onnxfuzz.oracle.survey import moved, survey
    from onnxfuzz.report.check_lines import survey_lines
    from onnxfuzz.report.published import published_bugs
    from onnxfuzz.report.terminal import verdict_line
    from onnxfuzz.triage.baseline import baseline_of
    from onnxfuzz.triage.ingest import each_case
    from onnxfuzz.triage.stored import INHERITED

    tally, results = FileOutcomes(), []
    with ExitStack() as stack:
        running = [stack.enter_context(Engine(spec, asan=asan)) for spec in dict.fromkeys(engines)]
        olds = {engine: stack.enter_context(baseline_of(engine, baseline, None)) for engine in running}
        unproven = dict.fromkeys(sources := named_sources(paths))
        for engine, level in product(running, filter(emulated, cpus)):
            engine.require_cpu(level)
        for source, loaded in (
            (s, c) for s in sources for c in each_case([s.label, *s.inputs], tally.problem)
        ):
            for engine, cpu in [(engine, cpu) for engine in running for cpu in dict.fromkeys(cpus or [""])]:
                options = loaded.case.options
                case = loaded.case._replace(options=options._replace(cpu=cpu or options.cpu))
                engine.refresh()
                with shown_progress(loaded.label) as progress:
                    surveyed = survey(engine, case, loaded.given, progress)
                verdict, theirs = surveyed.verdict, None
                if old := olds[engine]:
                    verdict, theirs = _against(old, case, loaded, surveyed)
                drift = moved(case, surveyed.verdict)
                failed = verdict.is_finding or (strict and verdict.kind in ("unchecked", "unsupported"))
                if verdict.kind in ("ok", INHERITED):
                    tally.tested += 1
                    unproven.pop(source, None)
                tally.failed |= failed
                row: dict[str, Any] = {
                    "case": loaded.label,
                    "engine": engine.spec,
                    **_fields(loaded, surveyed, verdict),
                }
                row["moved"] = {name: _measured(error) for name, error in drift.items()}
                published = published_bugs(engine, case, surveyed)
                row["published"] = list(map(asdict, published))
                if old and theirs:
                    row["baseline"] = {"engine": old.label, **_fields(loaded, theirs, theirs.verdict)}
                results.append(row | ({"cpu": cpu} if cpu else {}))
                if not as_json:
                    where = f"{engine.spec}, {cpu}" if cpu else engine.spec
                    words = _in_words(verdict, row["detail"])
                    click.echo(verdict_line(loaded.label, where, verdict.kind, words, failed))
                    lines = list(survey_lines(surveyed, drift))
                    lines += [line for bug in published for line in bug.lines()]
                    if old and theirs:
                        lines.append(_baseline_line(old, theirs))
                    for line in lines:
                        click.echo(f"{' ' * 12}{printable(line)}")
                if surveyed.spoiled and not failed and not _comes_from_a_wrong_node(surveyed):
                    unproven.pop(source, None)
                    why = "NaN or infinity spoils the result, so this is not a pass"
                    tally.problem(BadInput(f"{loaded.label}: {why}"))
    for source in () if tally.failed or tally.bad else unproven:
        tally.problem(BadInput(f"{source.label}: no case was judged to be ok, so this is not a pass"))
    if as_json:
        print_json(results)
    raise click.exceptions.Exit(tally.exit_code)


def _against(old: Baseline, case: Case, loaded: Loaded, ours: Survey) -> tuple[Verdict, Survey]:
    """Run the case on the baseline too.

    Return the engine's verdict, which becomes `inherited` if the baseline fails in the same way, and the
    baseline's survey.
    """
    from onnxfuzz.oracle.survey import survey
    from onnxfuzz.triage.stored import INHERITED

    verdict, theirs = ours.verdict, ours
    if old.old is not None:
        old.old.refresh()
        with shown_progress(f"{loaded.label} on the baseline") as progress:
            theirs = survey(old.old, old.old.loadable(case), loaded.given, progress)
    if not verdict.is_finding:
        return verdict, theirs
    remark = old.differs(case, verdict, loaded.given)
    # An old bug early in the model must not hide a new one after it.
    shared = {node for one in theirs.wrong for node in (one.node, *one.fused)}
    if not remark and shared and (new := [one.node for one in ours.wrong if one.node not in shared]):
        remark = f"The baseline, {old.label}, is not wrong at {new[0]}."
    if remark:
        return replace(verdict, detail=f"{remark} Here: {verdict.detail}"), theirs
    return replace(verdict, kind=INHERITED, detail=f"{verdict.kind}: {verdict.detail}"), theirs


def _comes_from_a_wrong_node(surveyed: Survey) -> bool:
    """Whether a wrong node made the NaN or infinity, which is then a failure like any other."""
    maker = surveyed.not_finite
    return maker is not None and any(one.node == maker.node for one in surveyed.wrong)


def _fields(loaded: Loaded, surveyed: Survey, verdict: Verdict) -> dict[str, Any]:
    """Return the keys of a JSON row that describe one engine's result."""
    return {
        "verdict": verdict.kind,
        "detail": loaded.qualified(verdict.detail),
        "judged": verdict.judged,
        "node": verdict.node and asdict(verdict.node),
        "nodes": [asdict(one.node) for one in surveyed.wrong],
        "errors": [_measured(one.error) for one in surveyed.wrong],
        "not_finite": surveyed.not_finite and asdict(surveyed.not_finite.node),
    }


def _measured(error: Deviation) -> dict[str, float | None]:
    """Convert an error to JSON. An infinite size becomes null, because JSON has no infinity."""
    return {key: size if math.isfinite(size) else None for key, size in error._asdict().items()}


def _baseline_line(old: Baseline, theirs: Survey) -> str:
    words = _in_words(theirs.verdict, theirs.verdict.detail)
    count = f" ({len(theirs.wrong)} nodes are wrong)" if len(theirs.wrong) > 1 else ""
    return f"The verdict on the baseline, {old.label}, is {theirs.verdict.kind}{count}: {words}"


def _in_words(verdict: Verdict, detail: str) -> str:
    if verdict.kind not in ("ok", "unchecked"):
        return detail
    # The share is rounded down, so that 100% means every element.
    judged = f"{int(verdict.judged * 100 + 1e-9)}% judged"
    return f"{judged}{' ' if detail.startswith('(') else '; ' if detail else ''}{detail}"
