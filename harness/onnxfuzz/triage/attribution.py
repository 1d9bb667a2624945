"""Which optimisers a failure needs."""

from onnxfuzz.generate.editor import Example
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.wording import manner


def passes_at_fault(probe: Probe, example: Example, verdict: Verdict) -> list[str]:
    """The optimisers without which the case passes, if there are any."""
    optimised = verdict.kind != "hang" and needs_optimiser(probe, example, verdict)
    return optimisers_at_fault(probe, example, verdict) if optimised else []


def needs_optimiser(probe: Probe, example: Example, like: Verdict) -> bool:
    if not (example.case.options.optimise and probe.engine.support.optimiser):
        return False
    return manner(probe.verdict(example, optimise=False)) != manner(like)


def optimisers_at_fault(probe: Probe, example: Example, like: Verdict) -> list[str]:
    """Each optimiser without which the failure goes away, found by halving the engine's list."""
    already = example.case.options.disabled

    def search(names: list[str]) -> list[str]:
        if not names or manner(probe.verdict(example, disabled=(*already, *names))) == manner(like):
            return []
        return (
            names if len(names) == 1 else search(names[: len(names) // 2]) + search(names[len(names) // 2 :])
        )

    return search([name for name in probe.engine.optimisers if name not in already])
