"""Running the sweep on an engine."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np

from onnxfuzz.campaign.faults import Faults
from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate.sweep import Strand, Sweep, SweepCase
from onnxfuzz.oracle.judge import assess
from onnxfuzz.oracle.verdict import Verdict

REFUSED = ("unsupported", "error", "rejected")
"""The verdicts on a case that the engine answered with an error."""
_REFUSALS = {True: 8, False: 1}
"""A strand is dropped once the engine has refused this many of its first cases, by whether the engine claims
it.
"""


def verdicts(
    engine: Engine, sweep: Sweep, faults: Faults | None = None
) -> Iterator[tuple[SweepCase, Verdict]]:
    """Run the sweep, and yield the judge's verdict on each case.

    A strand that the engine only ever refuses is dropped early. With `faults`, a bug of our own in judging
    one case is counted there, and the sweep goes on.
    """
    refusals: Counter[Strand] = Counter()
    taken: set[Strand] = set()
    for swept in sweep:
        strand, (case, expected) = swept.strand, swept.example
        verdict = Verdict("unchecked", "onnxfuzz itself failed on the case")
        with faults or nullcontext(), np.errstate(all="ignore"):
            verdict = assess(engine, case, expected, engine.run(case))
        if verdict.kind not in REFUSED:
            taken.add(strand)
        elif strand not in taken:
            refusals[strand] += 1
            if refusals[strand] >= _REFUSALS[sweep.claims(strand)]:
                sweep.dropped.add(strand)
        yield swept, verdict
