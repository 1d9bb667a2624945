"""What matters to a failure: which optimiser, which node, which dtypes, fed or constant."""

from collections.abc import Iterator

from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.generate.retype import data_dtypes, retype
from onnxfuzz.kernels.dtypes import BOOL, NAMES
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.facts import other_arithmetic
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.wording import family, manner

PASSES, FAILS_TOO = "passes", "fails too"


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


def first_wrong_node(probe: Probe, example: Example, like: Verdict) -> int:
    """The first node with which a graph that ends there fails."""
    nodes = example.case.graph.nodes
    for index, node in enumerate(nodes[:-1]):
        editor = Editor.of(example.case)
        editor.declared = {**probe.ports, **editor.declared}
        editor.outputs = [
            name for name in node.outputs if name in example.expected.values or name in probe.ports
        ]
        if editor.outputs and not probe.stop() and manner(probe.verdict(editor.seal())) == manner(like):
            return index
    return len(nodes) - 1


def failing_dtypes(probe: Probe, example: Example, like: Verdict) -> tuple[list[str], bool]:
    """The dtypes with which the case fails, and whether there is one with which it does not."""
    present = data_dtypes(Editor.of(example.case))
    if len(present) != 1 or example.expected.unknown or like.kind == "hang":
        return [NAMES[dtype] for dtype in present], True
    failing, some_pass = [], False
    for dtype, name in NAMES.items():
        editor = Editor.of(example.case)
        if dtype not in (present[0], BOOL):
            retype(editor, present[0], dtype)
        other = editor.seal()
        if (
            dtype == BOOL
            or other.expected.unknown
            or bool(other.expected.invalid) != bool(example.expected.invalid)
        ):
            continue
        if family(like.symptom) == "wrong value" and other_arithmetic(example, other):
            some_pass = True
            continue
        verdict = like if dtype == present[0] else probe.verdict(other)
        if manner(verdict) == manner(like):
            failing.append(name)
        elif verdict.kind != "unsupported":
            some_pass = True
    return failing, some_pass


def what_matters(probe: Probe, example: Example, like: Verdict) -> dict[str, str]:
    def effect(verdict: Verdict) -> str:
        if manner(verdict) == manner(like):
            return FAILS_TOO
        return PASSES if verdict.kind in ("ok", "unchecked") else verdict.kind

    return {words: effect(probe.verdict(editor.seal())) for words, editor in _variations(probe, example)}


def _variations(probe: Probe, example: Example) -> Iterator[tuple[str, Editor]]:
    case, support = example.case, probe.engine.support
    options = case.options
    if support.optimiser:
        changed = options._replace(optimise=not options.optimise)
        yield f"optimiser {'on' if changed.optimise else 'off'}", Editor.of(case._replace(options=changed))
    if support.threads:
        changed = options._replace(threads=4 if options.threads == 1 else 1)
        yield "4 threads" if changed.threads > 1 else "1 thread", Editor.of(case._replace(options=changed))
    steers = steering(case.graph.nodes)
    for name in [name for name in case.tensors() if name not in steers][:8]:
        editor = Editor.of(case)
        editor.fed ^= {name}
        editor.symbolic.pop(name, None)
        yield f"{name} {'fed' if name in editor.fed else 'constant'}", editor
