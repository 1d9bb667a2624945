"""`onnxfuzz coverage`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnxfuzz.cli.options import corpus_option, engine_option, json_option

if TYPE_CHECKING:
    from rich.table import Table

    from onnxfuzz.campaign.census import Census


@click.command("coverage")
@engine_option
@corpus_option
@click.option("--all", "everything", is_flag=True, help="Name what was reached too.")
@json_option
def coverage_command(engines: tuple[str, ...], corpus: Path, everything: bool, as_json: bool) -> None:
    """Replay the corpus, and show what it reaches and what it misses."""
    from dataclasses import asdict

    from onnxfuzz.campaign.census import take_census
    from onnxfuzz.cli.output import print_json, warn

    documents = []
    for spec in engines:
        census = take_census(spec, corpus)
        for problem in census.problems:
            warn(problem)
        if as_json:
            tables = {
                key: [row._asdict() for row in getattr(census, key)] for key in ("libraries", "features")
            }
            documents.append(asdict(census) | tables)
        else:
            _show(census, everything)
    if as_json:
        print_json(documents)


def _show(census: Census, everything: bool) -> None:
    from rich.console import Console

    from onnxfuzz.case.text import printable

    console = Console(highlight=False, markup=False)
    console.print(printable(f"{census.engine} {census.version}: {census.cases:,} cases") + "\n", style="bold")
    if census.libraries:
        libraries = _table("library", "blocks", "functions", "division instructions")
        for name, *counts in census.libraries:
            shares = [f"{part:,} of {whole:,}" for part, whole in zip(counts[::2], counts[1::2], strict=True)]
            libraries.add_row(printable(name), *shares)
        console.print(libraries, "")
    for heading, lists in _named(census, everything):
        console.print(heading, style="bold")
        for label, names in lists.items():
            if names:
                console.print(printable(f"{label}: {', '.join(names)}"))
        console.print()
    console.print(_features(census))


def _named(census: Census, everything: bool) -> Iterator[tuple[str, dict[str, list[str]]]]:
    """For each kind of named code: a heading, and lists of names by what became of them."""
    for kind, verb, parts in (
        ("kernels", "entered", census.kernels),
        ("optimisers", "fired", census.optimisers),
    ):
        if parts:
            reached, missed = (
                [name for name in sorted(parts) if parts[name] is done] for done in (True, False)
            )
            lists = {verb.capitalize(): reached * everything, f"Never {verb}": missed}
            yield f"{len(reached)} of {len(parts)} {kind} {verb}", lists
    if census.divisions:
        movable = [site.place for site in census.sites if site.movable]
        trapping = [site.place for site in census.sites if site.traps]
        owners = sorted(census.divisions.items(), key=lambda item: item[1][0] - item[1][1])
        heading = f"{len(census.sites):,} divisions reached; we can move the divisor of {len(movable):,}"
        yield (
            f"{heading}, and {len(trapping):,} trap",
            {
                "Trap": trapping,
                "Movable": movable * everything,
                "Not reached": [
                    f"{name} {total - done} of {total}" for name, (done, total) in owners if done < total
                ],
            },
        )


def _features(census: Census) -> Table:
    from rich.text import Text

    from onnxfuzz.case.text import printable

    aspects = ("dtype", "attribute", "shape", "source")
    table = _table("operator", "cases", *(f"{aspect}s" for aspect in aspects), "holes")
    for op, cases, judged, holes in census.features:
        shares = [
            f"{len(judged.get(a, ()))}/{len(judged.get(a, ())) + len(holes.get(a, ()))}" for a in aspects
        ]
        missing = (
            ", ".join(value for values in holes.values() for value in values) if judged else "never judged"
        )
        table.add_row(printable(op), f"{cases:,}", *shares, Text(printable(missing), "yellow"))
    return table


def _table(*columns: str) -> Table:
    from rich.table import Table

    return Table(*columns, box=None, pad_edge=False)
