"""`onnxfuzz check`."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import click

from onnxfuzz.case.text import printable
from onnxfuzz.cli.options import asan_option, baseline_option, cpu_option, engine_option, json_option
from onnxfuzz.cli.output import Tally, print_json

if TYPE_CHECKING:
    from onnxfuzz.oracle.regions import Progress
    from onnxfuzz.oracle.verdict import Verdict

_QUIET_SECONDS = 3.0
"""Progress is shown once a check has taken this long, and as often after that."""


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

    A PATH is a backend-test folder, a model (ONNX, ONNX text or .tflite), a crash file, or a folder or zip
    of those. Name .npz or .npy inputs after their model; without any, inputs are made up.

    Exits 1 if any case fails, and otherwise 2 if a file could not be used or a PATH has no case that is
    ok or inherited.
    """
    from onnxfuzz.case.reading import named_sources
    from onnxfuzz.engines.engine import Engine
    from onnxfuzz.errors import BadInput
    from onnxfuzz.oracle.judge import examine
    from onnxfuzz.report.terminal import verdict_line
    from onnxfuzz.triage.baseline import baseline_of
    from onnxfuzz.triage.ingest import each_case
    from onnxfuzz.triage.stored import INHERITED

    tally, results = Tally(), []
    with ExitStack() as stack:
        running = [stack.enter_context(Engine(spec, asan=asan)) for spec in dict.fromkeys(engines)]
        olds = {engine: stack.enter_context(baseline_of(engine, baseline, None)) for engine in running}
        unproven = dict.fromkeys(sources := named_sources(paths))
        for source, loaded in (
            (s, c) for s in sources for c in each_case([s.label, *s.inputs], tally.problem)
        ):
            for engine, cpu in [(engine, cpu) for engine in running for cpu in dict.fromkeys(cpus or [""])]:
                options = loaded.case.options
                case = loaded.case._replace(options=options._replace(cpu=cpu or options.cpu))
                engine.refresh()
                with _progress(loaded.label) as progress:
                    verdict = examine(engine, case, loaded.given, progress)
                if (old := olds[engine]) and verdict.is_finding:
                    if remark := old.differs(case, verdict, loaded.given):
                        verdict = replace(verdict, detail=f"{remark} Here: {verdict.detail}")
                    else:
                        verdict = replace(verdict, kind=INHERITED, detail=f"{verdict.kind}: {verdict.detail}")
                failed = verdict.is_finding or (strict and verdict.kind in ("unchecked", "unsupported"))
                if verdict.kind in ("ok", INHERITED):
                    tally.tested += 1
                    unproven.pop(source, None)
                tally.failed |= failed
                detail = loaded.qualified(verdict.detail)
                row = {"case": loaded.label, "engine": engine.spec, "verdict": verdict.kind, "detail": detail}
                node = verdict.node and asdict(verdict.node)
                results.append(
                    {**row, "judged": verdict.judged, "node": node, **({"cpu": cpu} if cpu else {})}
                )
                if not as_json:
                    where = f"{engine.spec}, {cpu}" if cpu else engine.spec
                    click.echo(
                        verdict_line(loaded.label, where, verdict.kind, _in_words(verdict, detail), failed)
                    )
    for source in () if tally.failed or tally.bad else unproven:
        tally.problem(BadInput(f"{source.label}: no case was judged to be ok, so this is not a pass"))
    if as_json:
        print_json(results)
    raise click.exceptions.Exit(tally.exit_code)


def _in_words(verdict: Verdict, detail: str) -> str:
    if verdict.kind not in ("ok", "unchecked"):
        return detail
    # Rounded down, so that only all of it reads as 100%.
    judged = f"{int(verdict.judged * 100 + 1e-9)}% judged"
    return f"{judged}{' ' if detail.startswith('(') else '; ' if detail else ''}{detail}"


@contextmanager
def _progress(label: str) -> Iterator[Progress]:
    """On standard error: one line that a terminal rewrites, and a log gets now and then."""
    due, in_place = time.monotonic() + _QUIET_SECONDS, sys.stderr.isatty()
    erase = "\r\x1b[K" if in_place else ""

    def show(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + (0.2 if in_place else _QUIET_SECONDS)
            click.echo(f"{erase}{printable(label)}: region {done} of {total}", nl=not in_place, err=True)

    try:
        yield show
    finally:
        click.echo(erase, nl=False, err=True)
