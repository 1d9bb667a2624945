"""`onnxfuzz check`."""

import click

from onnxfuzz.cli.options import asan_option, engine_option, json_option
from onnxfuzz.cli.output import Tally, print_json


@click.command("check")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@engine_option
@asan_option
@json_option
def check_command(paths: tuple[str, ...], engines: tuple[str, ...], asan: bool, as_json: bool) -> None:
    """Judge given models or crash files, and store nothing.

    A PATH is a backend-test folder, a model (ONNX, ONNX text or .tflite), a crash file, or a folder or zip
    of those. Name .npz or .npy inputs after their model; without any, inputs are made up.

    Exits 1 if any case fails, and otherwise 2 if a file could not be used.
    """
    from contextlib import ExitStack

    from onnxfuzz.engines.engine import Engine
    from onnxfuzz.oracle.judge import examine
    from onnxfuzz.report.terminal import verdict_line
    from onnxfuzz.triage.ingest import each_case

    tally, results = Tally(), []
    with ExitStack() as stack:
        running = [stack.enter_context(Engine(spec, asan=asan)) for spec in dict.fromkeys(engines)]
        for loaded in each_case(paths, tally.problem):
            for engine in running:
                engine.refresh()
                verdict = examine(engine, loaded.case, loaded.given)
                tally.tested += 1
                tally.failed |= verdict.is_finding
                detail = loaded.qualified(verdict.detail)
                results.append(
                    {"case": loaded.label, "engine": engine.spec, "verdict": verdict.kind, "detail": detail}
                )
                if not as_json:
                    click.echo(
                        verdict_line(loaded.label, engine.spec, verdict.kind, detail, verdict.is_finding)
                    )
    if as_json:
        print_json(results)
    raise click.exceptions.Exit(tally.exit_code)
