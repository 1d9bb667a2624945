"""The `doctor` command."""

from collections.abc import Iterator
from itertools import product

import click

from onnxfuzz.cli.options import cpu_option, json_option
from onnxfuzz.cli.output import print_json

_LINE = "{engine:<18} {state:<8} {version:<13} {detail}"


@click.command("doctor")
@click.option("--engine", "specs", multiple=True, metavar="ENGINE", help="Check only these.  [default: all]")
@cpu_option
@json_option
def doctor_command(specs: tuple[str, ...], cpus: tuple[str, ...], as_json: bool) -> None:
    """List the engines, and test each installed one.

    For each engine, it runs a small model, crashes the worker on purpose to see that the crash is noticed,
    and sets up coverage. That takes some seconds the first time. Exits 2 if an engine is broken, if one that
    you named is not installed, or if an installed library has a version that onnxfuzz cannot use.

    With --cpu it checks onnxruntime, or the named engines, at that level. For neon and sve on x86, it first
    installs the Arm emulator.
    """
    from onnxfuzz.case.text import printable

    if cpus:
        specs = specs or ("onnxruntime",)
    if unfit := list(_unfit_libraries(specs)):
        # Stop here: starting an engine with such a library could fail with a misleading error.
        rows = [
            {"engine": name, "state": "broken", "version": version, "detail": detail, "coverage": False}
            for name, version, detail in unfit
        ]
        if as_json:
            print_json(rows)
        else:
            click.echo("\n".join(printable(_LINE.format(**row)) for row in rows))
        raise click.exceptions.Exit(2)

    from onnxfuzz.engines import registry, webgpu
    from onnxfuzz.engines.health import check

    for spec in specs:
        registry.parse(spec)
    results = []
    listed = specs or [*(name for name in registry.NAMES if name != "backend"), webgpu.ENGINE]
    for spec, level in product(listed, cpus or [""]):
        results.append(health := check(spec, install=bool(specs), level=level))
        if not as_json:
            click.echo(printable(_LINE.format(**health._asdict())))
    if as_json:
        print_json([health._asdict() for health in results])
    elif not specs:
        click.echo(
            "Also: exec:COMMAND, backend:MODULE, native:FILE.c, NAME==VERSION and NAME@PATH/TO/python."
        )
        click.echo("`onnxfuzz doctor --cpu neon` checks the Arm kernels, and on x86 installs an emulator.")
    failing = ("broken", "missing") if specs else ("broken",)
    raise click.exceptions.Exit(2 if any(health.state in failing for health in results) else 0)


def _unfit_libraries(specs: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
    """Yield the name, version and remedy of each installed library whose version onnxfuzz cannot use."""
    from importlib import metadata

    from packaging.requirements import Requirement

    for own in list(metadata.distributions(name="onnxfuzz"))[:1]:
        # Each engine's extra is named after the engine. It matters only if the engine runs in this
        # interpreter.
        extras = ["", *(specs or own.metadata.get_all("Provides-Extra") or ())]
        for wanted in map(Requirement, own.requires or ()):
            applies = not wanted.marker or any(wanted.marker.evaluate({"extra": extra}) for extra in extras)
            installed = next(iter(metadata.distributions(name=wanted.name)), None)
            if applies and installed and not wanted.specifier.contains(installed.version, prereleases=True):
                yield wanted.name, installed.version, f'run pip install "{wanted.name}{wanted.specifier}"'
