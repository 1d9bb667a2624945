"""`onnxfuzz coverage`."""

from pathlib import Path
from typing import Any

import click

from onnxfuzz.cli.options import corpus_option, engine_option, json_option


@click.command("coverage")
@engine_option
@corpus_option
@json_option
def coverage_command(engines: tuple[str, ...], corpus: Path, as_json: bool) -> None:
    """Replay the corpus, and show what it reaches."""
    from onnxfuzz.cli.output import print_json

    results = [_measure(spec, corpus) for spec in engines]
    if as_json:
        print_json(results)
    else:
        for result in results:
            _show(result)


def _measure(spec: str, folder: Path) -> dict[str, Any]:
    from onnxfuzz.campaign import corpus
    from onnxfuzz.campaign.holes import feature_rows
    from onnxfuzz.campaign.replay import Replay
    from onnxfuzz.campaign.targets import TARGETS
    from onnxfuzz.cli.output import warn
    from onnxfuzz.engines.engine import Engine
    from onnxfuzz.errors import BadInput

    with Engine(spec, coverage=True) as engine:
        paths = corpus.stored(folder, engine.name)
        if not paths:
            raise BadInput(f"the corpus {folder} has nothing for {engine.name}; `onnxfuzz run` fills it")
        targets = sorted({path.parent.name for path in paths} & TARGETS.keys())
        replay = Replay(engine)
        # A campaign keeps no case for what the shipped seeds already reach.
        shipped = [path for target in targets for path in corpus.entries(corpus.SHIPPED / target)]
        cases = sum(1 for _ in replay.run(list({path.name: path for path in (*shipped, *paths)}.values())))
        for path, problem in replay.problems.items():
            warn(f"{path}: {problem}")
        if engine.coverage_note:
            warn(f"{spec} has no native coverage: {engine.coverage_note}")
        rows = feature_rows(replay.executor.features.counts(), targets, engine.support)
        return {
            "engine": spec,
            "version": engine.version,
            "cases": cases,
            "blocks": engine.coverage.blocks if engine.coverage else 0,
            "libraries": [reach._asdict() for reach in engine.coverage.summary()] if engine.coverage else [],
            "features": [row._asdict() for row in rows],
        }


def _show(result: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from onnxfuzz.case.text import printable

    def table(*columns: str) -> Table:
        return Table(*columns, box=None, pad_edge=False)

    console = Console(highlight=False, markup=False)
    heading = printable(f"{result['engine']} {result['version']}: {result['cases']:,} cases")
    console.print(heading + "\n", style="bold")
    libraries = table("library", "blocks", "functions", "division instructions")
    for reach in result["libraries"]:
        parts = [
            f"{reach[key]:,} of {reach['total_' + key]:,}" for key in ("blocks", "functions", "divisions")
        ]
        libraries.add_row(printable(reach["library"]), *parts)
    if result["libraries"]:
        console.print(libraries, "")
    aspects = ("dtype", "attribute", "shape", "source")
    features = table("operator", "cases", *(f"{aspect}s" for aspect in aspects), "holes")
    for row in result["features"]:
        judged, holes = row["judged"], row["holes"]
        shares = [
            f"{len(judged.get(a, ()))}/{len(judged.get(a, ())) + len(holes.get(a, ()))}" for a in aspects
        ]
        missing = (
            ", ".join(value for values in holes.values() for value in values) if judged else "never judged"
        )
        features.add_row(
            printable(row["op"]), f"{row['cases']:,}", *shares, Text(printable(missing), "yellow")
        )
    console.print(features)
