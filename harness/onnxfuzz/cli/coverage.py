"""The `coverage` command, which shows what the corpus reaches in an engine."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnxfuzz.cli.options import corpus_option, engine_option, json_option, reports_option

if TYPE_CHECKING:
    from rich.table import Table

    from onnxfuzz.campaign.census import Census
    from onnxfuzz.report.matrix import EngineAccount


@click.command("coverage")
@engine_option
@corpus_option
@reports_option
@click.option("--all", "everything", is_flag=True, help="Also list what was reached.")
@json_option
def coverage_command(
    engines: tuple[str, ...], corpus: Path, reports: Path, everything: bool, as_json: bool
) -> None:
    """Replay the corpus, and show what it reaches and what it misses."""
    from dataclasses import asdict

    from onnxfuzz.campaign.census import take_census
    from onnxfuzz.cli.output import print_json, warn
    from onnxfuzz.report.history import Run, read_runs, timestamp
    from onnxfuzz.report.matrix import engine_accounts
    from onnxfuzz.triage.store import Store

    store, documents = Store(reports), []
    for spec in engines:
        census = take_census(spec, corpus)
        replay = Run(timestamp(), engines={spec: census.version}, by_engine={spec: census.replay})
        accounts = engine_accounts(store, [*read_runs(reports, store.problems), replay], store.all())
        account = next(one for one in accounts if one.engine == spec)
        for problem in census.problems:
            warn(problem)
        if as_json:
            document = {key: value for key, value in asdict(census).items() if key != "replay"}
            libraries = [row._asdict() for row in census.libraries]
            documents.append(document | {"libraries": libraries, "cells": _cells(account)})
        else:
            _show(census, account, everything)
    for error in store.problems.values():
        warn(str(error))
    if as_json:
        print_json(documents)


def _cells(account: EngineAccount) -> list[dict[str, object]]:
    keys = ("result", "opsets", "cases", "findings")
    return [
        {"op": op, "dtype": dtype, **{key: getattr(cell, key) for key in keys}}
        for op, cells in sorted(account.operators.items())
        for dtype, cell in cells.items()
    ]


def _show(census: Census, account: EngineAccount, everything: bool) -> None:
    from rich.console import Console

    from onnxfuzz.case.text import printable
    from onnxfuzz.report.matrix import MEANINGS

    console = Console(highlight=False, markup=False)
    console.print(printable(f"{census.engine} {census.version}: {census.cases:,} cases") + "\n", style="bold")
    if census.libraries:
        libraries = _table("library", "blocks", "functions", "division instructions")
        for name, *counts in census.libraries:
            shares = [f"{part:,} of {whole:,}" for part, whole in zip(counts[::2], counts[1::2], strict=True)]
            libraries.add_row(printable(name), *shares)
        console.print(libraries, "")
    for heading, lists in _named(census, account, everything):
        console.print(heading, style="bold")
        for label, names in lists.items():
            if names:
                console.print(printable(f"{label}: {', '.join(names)}"))
        console.print()
    cells = account.counts()
    console.print(
        f"Operators and dtypes: {', '.join(f'{cells[one]:,} {one}' for one in MEANINGS)}", style="bold"
    )
    for line in _operators(account, everything):
        console.print(line, soft_wrap=True)


def _named(
    census: Census, account: EngineAccount, everything: bool
) -> Iterator[tuple[str, dict[str, list[str]]]]:
    """For each kind of named code, yield a heading and the names that were reached and missed."""
    for kind, verb, parts in (
        ("kernels", "entered", census.kernels),
        ("optimisers", "fired", census.optimisers),
    ):
        if parts:
            reached, missed = (
                [name for name in sorted(parts) if parts[name] is done] for done in (True, False)
            )
            if kind == "kernels":
                missed = [
                    f"{name} ({why})" if (why := account.why_unreached(name)) else name for name in missed
                ]
            lists = {verb.capitalize(): reached * everything, f"Never {verb}": missed}
            yield f"{len(reached)} of {len(parts)} {kind} {verb}", lists
    if census.divisions:
        movable = [site.place for site in census.sites if site.movable]
        trapping = [site.place for site in census.sites if site.traps]
        owners = sorted(census.divisions.items(), key=lambda item: item[1][0] - item[1][1])
        heading = f"{len(census.sites):,} divisions reached; a case controls the divisor of {len(movable):,}"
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


def _operators(account: EngineAccount, everything: bool) -> Iterator[str]:
    """Yield a line for each operator.

    Without `everything`, only wrong, undecided and untested cells are named.
    """
    from onnxfuzz.report.matrix import MEANINGS, dtype_order, operator_order

    for op in operator_order(account.operators):
        cells, parts = account.operators[op], []
        for result in MEANINGS if everything else ("wrong", "undecided", "untested"):
            if dtypes := dtype_order(dtype for dtype, cell in cells.items() if cell.result == result):
                ids = " ".join(dict.fromkeys(name for dtype in dtypes for name in cells[dtype].findings))
                parts.append(f"{result} in {', '.join(dtypes)}" + f" ({ids})" * bool(ids))
        if parts:
            yield f"{op}: {'; '.join(parts)}"


def _table(*columns: str) -> Table:
    from rich.table import Table

    return Table(*columns, box=None, pad_edge=False)
