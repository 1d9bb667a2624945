"""What there is to test in an engine, and which of its named parts have been reached."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from onnxfuzz.campaign import corpus
from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.adapter import Support
from onnxfuzz.engines.census import optimisers_fired
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.native.coverage import Coverage
from onnxfuzz.ops.registry import OPS

KERNELS, OPTIMISERS, DIVISIONS = "kernels", "optimisers", "divisions"
MOVABLE, TRAPPING = "divisions whose divisor we can move", "divisions that trap"
SHARED = "shared code"
"""The name used for a division that several kernels or optimisers lead to."""
_WITNESSES = 4

Code = dict[str, dict[str, tuple[int, int]]]
"""By group and name: a bit for each part that was reached, and the number of parts."""


def supported(support: Support) -> dict[str, list[str]]:
    """By operator, the dtypes that we can generate and the engine claims."""
    ops = [key for key, op in OPS.items() if not op.domain or key in (support.ops or ())]
    source = Source(0, ops, support)
    return {op: sorted({NAMES[dtype] for dtype in source.newest_dtypes(op)}) for op in source.ops}


def code_reached(
    engine: Engine, cases: Iterable[Case], movable: Collection[int], traps: Collection[int]
) -> Code:
    """Return the named code that was reached.

    Call this last: it runs `cases` again to see which optimisers they fire, and that reaches further code.
    """
    coverage = engine.coverage
    if coverage is None:
        return {}
    sites, reached = coverage.divisions(), coverage.reached()
    by_owner = defaultdict(list)
    for site, owner in zip(sites.tolist(), coverage.owners(sites), strict=True):
        by_owner[owner or SHARED].append(site)

    def divisions(chosen: Collection[int]) -> dict[str, tuple[int, int]]:
        return {
            owner: (sum(1 << at for at, site in enumerate(own) if site in chosen), len(own))
            for owner, own in by_owner.items()
        }

    code = {
        KERNELS: {name: (int(entered), 1) for name, entered in coverage.kernels().items()},
        OPTIMISERS: {name: (int(fired), 1) for name, fired in optimisers_fired(engine, cases).items()},
        DIVISIONS: divisions(set(sites[reached[sites]].tolist())),
        MOVABLE: {name: part for name, part in divisions(movable).items() if part[0]},
        TRAPPING: {name: part for name, part in divisions(traps).items() if part[0]},
    }
    return {group: names for group, names in code.items() if names}


def witnesses(coverage: Coverage | None, firsts: Iterable[tuple[Path, Array]]) -> list[Case]:
    """Pick the entries most likely to fire each optimiser: those that first reached most of its blocks.

    `firsts` are corpus entries, each with the blocks that it was first to reach.
    """
    entries, blocks = [], []
    for entry, reached in firsts:
        entries += [entry] * len(reached)
        blocks += reached.tolist()
    if coverage is None or not blocks:
        return []
    kernels = coverage.kernels()
    counts: dict[str, Counter[Path]] = defaultdict(Counter)
    for entry, owner in zip(entries, coverage.owners(np.array(blocks)), strict=True):
        if owner and owner not in kernels:
            counts[owner][entry] += 1
    chosen = {entry for count in counts.values() for entry, _ in count.most_common(_WITNESSES)}
    return [case for _, case in corpus.read(sorted(chosen), {})]
