"""Finding out which of an engine's optimisers fire on a set of cases."""

from collections.abc import Iterable

from onnxfuzz.case.model import Case
from onnxfuzz.engines import ort_claims
from onnxfuzz.engines.engine import Engine


def optimisers_fired(engine: Engine, cases: Iterable[Case]) -> dict[str, bool]:
    """Map each optimiser to whether it changed a graph. The engine must have run the cases with coverage.

    A rewrite rule that fired shows in the coverage. A transformer is entered for every model, so only the
    runtime's log shows whether it fired. Logging adds coverage, so count blocks before calling this. The
    first case to fire an optimiser reaches new blocks, so the cases that reached new blocks are enough.
    """
    rules = engine.coverage.rules() if engine.coverage else {}
    fired = {ort_claims.RULE_NAMES.get(rule, rule) for rule, applied in rules.items() if applied}
    if engine.optimisers:
        fired.update(*map(engine.fired, cases))
    return {name: name in fired for name in sorted({*engine.optimisers, *fired})}
