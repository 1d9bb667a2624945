"""Which of an engine's optimisers a set of cases makes fire."""

from collections.abc import Iterable

from onnxfuzz.case.model import Case
from onnxfuzz.engines import ort_claims
from onnxfuzz.engines.engine import Engine


def optimisers_fired(engine: Engine, cases: Iterable[Case]) -> dict[str, bool]:
    """Each optimiser of an engine that has run these cases with coverage, and whether it changed a graph.

    A rewrite rule shows in the coverage. A transformer is entered for every model, and only the runtime's log
    tells. Logging reaches code of its own, so count the blocks first. The first case to make one fire reaches
    new blocks, so those that did are enough.
    """
    rules = engine.coverage.rules() if engine.coverage else {}
    fired = {ort_claims.RULE_NAMES.get(rule, rule) for rule, applied in rules.items() if applied}
    if engine.optimisers:
        fired.update(*map(engine.fired, cases))
    return {name: name in fired for name in sorted({*engine.optimisers, *fired})}
