"""Finds out what to generate for an execution provider.

A provider takes only some operators, and a plugin does not list them.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from onnxfuzz import __version__
from onnxfuzz.case.model import Case
from onnxfuzz.engines.adapter import Support
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Refused, Returned
from onnxfuzz.files import cache_dir, locked, write_atomic
from onnxfuzz.generate.sweep import Strand, Sweep
from onnxfuzz.ops.registry import OPS

_TELLING = ("float32", "float16", "int32", "uint8", "bool")
"""If a provider takes an operator in none of these dtypes, nor in its first, the other dtypes
are not tried.
"""


def offered(engine: Engine) -> Support:
    """Return the engine's claims, less what the provider leaves to the CPU.

    The result is cached for each build.
    """
    support = engine.support
    if not engine.adapter.falls_back or support.ops is None:
        return support
    about = (__version__, engine.name, engine.build, engine.adapter.device(), sorted(OPS), support.limits)
    path = cache_dir("providers") / f"{hashlib.sha256(repr(about).encode()).hexdigest()[:16]}.json"
    with locked(path.with_suffix(".lock")):
        ops = None
        with suppress(OSError, ValueError):
            ops = json.loads(path.read_bytes())
        if ops is None:
            ops = {op: dtypes for op in OPS if op in support.ops and (dtypes := taken_dtypes(engine, op))}
            write_atomic(path, json.dumps(ops))
    return replace(support, ops={op: frozenset(dtypes) for op, dtypes in ops.items()})


def taken_dtypes(engine: Engine, op: str) -> list[str]:
    """List the claimed dtypes in which the provider takes a plain case of some version of the operator."""
    sweep = Sweep(engine.support, [op])

    def fails(case: Case) -> bool:
        """Whether the case fails.

        A model that cannot be loaded is placed on no provider, but may well show a bug.
        """
        outcome = engine.run(case)
        return not (isinstance(outcome, Returned) or (isinstance(outcome, Refused) and outcome.unsupported))

    def taken(strands: Iterable[Strand]) -> bool:
        for strand in strands:
            if (swept := next(sweep.cases(strand), None)) is None:
                continue
            case = swept.example.case
            # Otherwise the optimiser may fold the node away.
            case = case._replace(options=case.options._replace(optimise=False))
            places = {index for index, node in enumerate(case.graph.nodes) if node.key == op}
            placement = engine.placement(case)
            if places.isdisjoint(placement.untested) or (not placement.declined and fails(case)):
                return True
        return False

    cells = {dtype: list(filter(sweep.claims, strands)) for (_, dtype), strands in sweep.cells.items()}
    first = [*(dtype for dtype in _TELLING if cells.get(dtype)), *list(cells)[:1]]
    if not any(taken(cells[dtype]) for dtype in dict.fromkeys(first)):
        return []
    return [dtype for dtype, strands in cells.items() if taken(strands)]
