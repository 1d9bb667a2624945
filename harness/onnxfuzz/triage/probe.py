"""Asking an engine whether a case fails in a given way."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import onnx

from onnxfuzz.case import codec
from onnxfuzz.case.model import Array, Case, Port
from onnxfuzz.case.protos import to_port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died, Outcome, Refused, Returned, TimedOut
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.compare import identical
from onnxfuzz.oracle.judge import assess
from onnxfuzz.oracle.outcomes import judge
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.baseline import Baseline
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.reduce import Stopped
from onnxfuzz.triage.wording import manner

_TRIES = 20
_ATTEMPTS, _FLAKY_ATTEMPTS = 3, 20
UNSTEADY_TRIES = 8
"""A case passes only after this many runs, if the failure in question does not show on every run."""
_QUICK_HANG = 1.0
"""While a hang is minimised, this many seconds without an answer count as one."""
_REMEMBERED, _REMEMBERED_ELEMENTS = 512, 2048


class Confirmed(NamedTuple):
    """A failure's verdict in fresh processes, with how many runs failed and how many were tried."""

    verdict: Verdict
    reproduced: int
    attempts: int

    @property
    def steady(self) -> bool:
        """Whether it fails every time and is not a hang, so that one quick run can test a changed case."""
        return self.verdict.kind != "hang" and self.reproduced == self.attempts


class _Judged(NamedTuple):
    """The last failure that was judged, which took further runs or a pass of the kernels for each reading."""

    case: Case
    outcome: Returned | Refused
    verdict: Verdict

    def recurs(self, case: Case, outcome: Outcome) -> bool:
        """Whether a run of the same case gave exactly the same error or outputs.

        Wrong outputs stay wrong when more optimisers are disabled.
        """
        old = self.case
        if case.graph is not old.graph or case.feeds is not old.feeds:
            return False
        if isinstance(self.outcome, Refused):
            same = isinstance(outcome, Refused) and vars(outcome) == vars(self.outcome)
            return same and case.options == old.options
        return (
            case.options._replace(disabled=old.options.disabled) == old.options
            and set(case.options.disabled) >= set(old.options.disabled)
            and _same_outputs(self.outcome, outcome)
        )


def _same_outputs(one: Outcome | None, other: Outcome) -> bool:
    if not (isinstance(one, Returned) and isinstance(other, Returned)):
        return False
    return not (one.clobbered or other.clobbered) and identical(one.outputs, other.outputs)


def _ends_otherwise(outcome: Outcome | None, like: Verdict | None) -> bool:
    """Whether a run ended in another way than `like` did, such as with outputs in place of an error."""
    return bool(like and like.outcome and not isinstance(outcome, (type(like.outcome), TimedOut)))


def after(seconds: float) -> Callable[[], bool]:
    """Return a function that says whether `seconds` have passed since this call."""
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


class Probe:
    def __init__(
        self,
        engine: Engine,
        original: Case,
        given: Sequence[Array] | None = None,
        stop: Callable[[], bool] = lambda: False,
        baseline: Baseline | None = None,
    ) -> None:
        """With a `baseline`, a failure that the baseline lacks is never reduced to one that it has."""
        self.baseline = baseline
        self.engine = engine
        self.original = original
        self.given = given
        self.stop = stop
        self.hanging = False
        """The failure is a hang, so a changed case gets only a short time to answer."""
        self.tries = 1
        """How many runs a case gets in which to fail."""
        self.first_verdict: Verdict | None = None
        """The verdict on the original case, once that has been judged."""
        self.ports: dict[str, Port] = {}
        self._quick_hang = _QUICK_HANG
        self._patience: float | None = None
        """Ten times the slowest answer so far, and at least a second. None until there has been an answer."""
        self._news = False
        self._judged: _Judged | None = None
        self._verdicts: dict[bytes, Verdict] = {}
        """The verdicts on small cases, by their encoding. The steps of triage ask about many cases twice."""

    def start_at(self, example: Example) -> None:
        """Record the intermediate types of `example`, which is the original case or a part of it."""
        self.ports = _inferred_ports(example)

    def confirm(self, example: Example, like: Verdict | None = None) -> Confirmed | None:
        """Run the case in fresh processes and return how it fails, or None if it does not.

        A flaky failure often shows three times running. So quick runs in the last process follow, and if any
        run passes, more fresh processes measure the failure rate. A reduced case must fail in the same way as
        `like`, and its rate is measured if the failure that it came from was flaky.
        """
        before, self.tries = self.tries, 1
        first = like is None
        failures: list[Verdict] = []
        attempts, wanted = 0, _ATTEMPTS
        while attempts < wanted:
            verdict = self.verdict(example, fresh=True)
            attempts += 1
            if verdict.is_finding and manner(verdict) == manner(like := like or verdict):
                failures.append(verdict)
            if verdict.kind == "hang" or (self.stop() and (failures or attempts >= _ATTEMPTS)):
                break
            if attempts == _ATTEMPTS and (
                len(failures) < attempts or (self._wavers(example, verdict) if first else before > 1)
            ):
                wanted = _FLAKY_ATTEMPTS
        if not failures:
            self.tries = before
            return None
        self.tries = 1 if len(failures) == attempts else UNSTEADY_TRIES
        return Confirmed(failures[0], len(failures), attempts)

    def _wavers(self, example: Example, verdict: Verdict) -> bool:
        """Whether one of many quick runs fails in another way, or passes.

        A run with the very same outputs is not judged again, as that may take dozens of further runs.
        """
        costly = self.engine.support.slow_load or isinstance(verdict.outcome, Died)
        for _ in range(0 if costly else _FLAKY_ATTEMPTS - _ATTEMPTS):
            if self.stop():
                break
            outcome = self.engine.run(example.case)
            if _same_outputs(verdict.outcome, outcome):
                continue
            if manner(self._judge(example, example.case, outcome)) != manner(verdict):
                return True
        return False

    def hold_to(self, example: Example, verdict: Verdict) -> None:
        """Note the failure that is about to be minimised."""
        self.hanging = verdict.kind == "hang"
        self._news = self.baseline is not None and self.baseline.contradicts(example.case, verdict)

    @property
    def optimisers(self) -> list[str]:
        return self.engine.optimisers

    def verdict(
        self, example: Example, *, fresh: bool = False, like: Verdict | None = None, **options: object
    ) -> Verdict:
        """Run the case up to `tries` times, and return the first failure or else the last verdict.

        `options` replace those of the case. If the caller only asks whether the case fails `like` another, a
        run that ends in another way (with outputs instead of an error, say) is left unchecked.
        """
        case = example.case._replace(options=example.case.options._replace(**options))  # type: ignore[arg-type]
        key = b"" if fresh or self.hanging or self.tries > 1 else self._key(case, example)
        earlier = self._verdicts.get(key)
        if earlier and (earlier.kind != "unchecked" or _ends_otherwise(earlier.outcome, like)):
            return earlier
        for _ in range(self.tries):
            if (verdict := self._run(example, case, fresh, like)).is_finding:
                break
        if key:
            if len(self._verdicts) == _REMEMBERED:
                self._verdicts.clear()
            self._verdicts[key] = verdict
        return verdict

    def _key(self, case: Case, example: Example) -> bytes:
        """The key under which a verdict is remembered. It is empty for a large case, or a user's own file."""
        values, leaves = example.expected.values.values(), case.tensors().values()
        small = sum(x.size for x in values) + sum(x.size for x in leaves) <= _REMEMBERED_ELEMENTS
        return codec.encode(case) if small and case.graph.origin is None and not self.given else b""

    def _run(self, example: Example, case: Case, fresh: bool, like: Verdict | None) -> Verdict:
        if fresh:
            self.engine.refresh()
        elif self.hanging:
            started = time.monotonic()
            verdict = judge(case, example.expected, self.engine.run(case, timeout=self._quick_hang))
            if verdict.kind != "hang":
                self._quick_hang = max(self._quick_hang, 10 * (time.monotonic() - started))
            return verdict
        # An edit that hangs does not fail like a case that answers, so the whole timeout is not needed.
        brief = self._patience if like and like.kind != "hang" else None
        started = time.monotonic()
        outcome = self.engine.run(case, timeout=brief and min(brief, self.engine.timeout))
        if not isinstance(outcome, TimedOut):
            self._patience = max(self._patience or _QUICK_HANG, 10 * (time.monotonic() - started))
        if _ends_otherwise(outcome, like) or (brief and isinstance(outcome, TimedOut)):
            return Verdict("unchecked", outcome=outcome)
        return self._judge(example, case, outcome)

    def _judge(self, example: Example, case: Case, outcome: Outcome) -> Verdict:
        same = case.graph is self.original.graph and case.feeds is self.original.feeds
        given = self.given if same else None
        if self._judged is not None and self._judged.recurs(case, outcome):
            return replace(self._judged.verdict, outcome=outcome)
        verdict = assess(self.engine, case, example.expected, outcome, given)
        # A verdict that names a node or a trade rests on more than these outputs.
        if (
            verdict.kind == "mismatch"
            and not (verdict.node or verdict.trade or given)
            and isinstance(outcome, Returned)
            and not outcome.clobbered
        ):
            self._judged = _Judged(case, Returned([x.copy() for x in outcome.outputs]), verdict)
        elif verdict.kind == "error" and isinstance(outcome, Refused):
            self._judged = _Judged(case, outcome, verdict)
        return verdict

    def fails_like(self, example: Example, like: Verdict, *, fresh: bool = False) -> bool:
        if self.stop():
            raise Stopped
        fresh = fresh and not self.hanging
        if manner(self.verdict(example, fresh=fresh, like=like)) != manner(like):
            return False
        return self.baseline is None or not self._news or not self.baseline.shares(example.case, like)

    def observe(self, example: Example, name: str) -> Array | None:
        """Return the value that the engine computes for a result that our kernels cannot compute."""
        if name not in self.ports:
            return None
        editor = Editor.of(example.case)
        editor.declared, editor.outputs = dict(self.ports), [name]
        editor.options = editor.options._replace(optimise=False)
        outcome = self.engine.run(editor.seal().case)
        return outcome.outputs[0].copy() if isinstance(outcome, Returned) else None


def _inferred_ports(example: Example) -> dict[str, Port]:
    """Return the types of the outputs and, where needed, of the intermediate results.

    ONNX's shape inference crashes on some invalid models, so it runs only for operators that we have no
    kernel for.
    """
    case, expected = example
    ports = {port.name: port for port in case.graph.outputs}
    if expected.invalid or not expected.unknown or len(case.graph.nodes) < 2:
        return ports
    try:
        inferred = onnx.shape_inference.infer_shapes(codec.model_bytes(case.graph)).graph.value_info
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return ports
    return ports | {v.name: to_port(v) for v in inferred if v.type.tensor_type.elem_type}


def failure_of(engine: Engine, case: Case) -> Experiment | None:
    """Run the case in several fresh processes. Return its first failure, or None if it never fails."""
    probe, example = Probe(engine, case), Example(case, evaluate(case))
    for _ in range(3 if engine.support.slow_load else _TRIES):
        if (verdict := probe.verdict(example, fresh=True)).is_finding:
            probe.hold_to(example, verdict)
            return Experiment(probe, example, verdict)
    return None
