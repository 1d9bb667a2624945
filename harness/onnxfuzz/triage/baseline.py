"""The baseline is the build that a team has accepted. A failure that it shares does not fail a run."""

import hashlib
import json
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines import registry
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Died
from onnxfuzz.errors import BadInput
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.judge import examine
from onnxfuzz.oracle.located import location_of
from onnxfuzz.oracle.verdict import Verdict
from onnxfuzz.triage.cause import ANY
from onnxfuzz.triage.difference import CANNOT_LOAD, difference, other_values
from onnxfuzz.triage.finding import Finding
from onnxfuzz.triage.known import Accepted, read_decisions, set_baseline
from onnxfuzz.triage.matching import related
from onnxfuzz.triage.reduce import neighbours
from onnxfuzz.triage.replay import failing_case, replay, shows_fixed
from onnxfuzz.triage.store import Store
from onnxfuzz.triage.stored import INHERITED, Stored

_TRIES, _UNSTEADY_TRIES = 3, 100
_MOST_CONTROLS = 8


class Baseline:
    """One engine's baseline. `old` runs it, and is None if it is the very same build as the engine."""

    def __init__(self, engine: Engine, old: Engine | None, spec: str) -> None:
        self.engine, self.old = engine, old
        self.label = f"{spec} ({old.version if old else 'the same build'})"

    def shares(self, case: Case, verdict: Verdict, given: Sequence[Array] | None = None) -> bool:
        """Whether the baseline fails on the case in the way that `verdict` says."""
        return not self.differs(case, verdict, given)

    def contradicts(self, case: Case, verdict: Verdict) -> bool:
        """Whether the baseline runs the case and behaves differently. False if it cannot load the case."""
        remark = self.differs(case, verdict)
        return bool(remark) and CANNOT_LOAD not in remark

    def has(self, finding: Finding, case: Case, given: Sequence[Array] | None = None) -> bool:
        """Whether the baseline fails on the finding's case as the engine does."""
        return not self.lacks(finding, case, given)

    def differs(
        self, case: Case, verdict: Verdict, given: Sequence[Array] | None = None, tries: int = 1
    ) -> str:
        """Return a sentence that says what the baseline does instead of failing as `verdict` says.

        Return "" if the baseline fails in the same way in any of `tries` runs.
        """
        if self.old is None:
            return ""
        case, steady = self.old.loadable(case), None
        for attempt in range(tries):
            if tries > 1:
                self.old.refresh()
            theirs = examine(self.old, case, given)
            if theirs.kind == "unsupported" and not attempt:
                case, theirs = self._at_lower_opset(self.old, case, verdict, given) or (case, theirs)
            if not (how := difference(verdict, theirs, values=False)) and other_values(verdict, theirs):
                # Values that come from stale memory or a race cannot be compared.
                steady = self._gives_again(case, verdict, given) if steady is None else steady
                how = difference(verdict, theirs, values=steady)
            if not how or theirs.kind in ("hang", "unsupported"):
                break
        return how and f"The baseline, {self.label}, {how}."

    def lacks(self, finding: Finding, case: Case, given: Sequence[Array] | None = None) -> str:
        """Like `differs`, but for a stored finding, and in fresh processes.

        Memory errors, flaky failures and threaded cases get many more tries, because they depend on chance.
        """
        if self.old is None:
            return ""
        unsteady = finding.flaky or finding.memory_error or case.options.threads > 1
        tries = _UNSTEADY_TRIES if unsteady else _TRIES
        verdict = Verdict(
            finding.kind, symptom=finding.symptom, outcome=Died(finding.crash) if finding.crash else None
        )
        for _ in range(0 if finding.kind == "hang" else tries):
            self.engine.refresh()
            if (now := examine(self.engine, case, given)).is_finding:
                verdict = now
                break
        return self.differs(case, verdict, given, tries) or self._at_other_line(self.old, case, verdict)

    def _at_other_line(self, old: Engine, case: Case, verdict: Verdict) -> str:
        """Return a remark if the baseline fails at a different source line than the engine, or else "".

        Line numbers move between builds, so a simpler case serves as a control. The places differ if the
        baseline fails on both cases at one line while the engine fails at two different lines.
        """
        ours = location_of(verdict)
        theirs = location_of(examine(old, old.loadable(case))) if ours and ours.line else None
        if ours is None or theirs is None or ours.line == theirs.line:
            return ""
        for _, (simpler, _) in islice(neighbours(Example(case, evaluate(case)), {}), _MOST_CONTROLS):
            near = location_of(examine(self.engine, simpler))
            if near and near != ours and location_of(examine(old, old.loadable(simpler))) == theirs:
                return f"The baseline, {self.label}, fails at another place in its code."
        return ""

    def mended(self, store: Store, stop: Callable[[], bool] = lambda: False) -> Iterator[Stored]:
        """Yield each stored or published bug that fails on the baseline and passes on the engine, once."""
        if (old := self.old) is None:
            return
        named, engines = set(), (old.name, self.engine.name)
        for one in (*store.all(), *store.upstream(), *store.published(old.name)):
            finding = one.finding
            name = one.record.finding.id if one.record else finding.id
            unfit = finding.flaky or finding.kind == "hang" or finding.asan > old.asan
            if name in named or unfit or finding.engine not in engines or stop():
                continue
            with suppress(BadInput):  # A memory error that is not public ships without its case.
                if shows_fixed(finding, replay(self.engine, one)) and replay(old, one).is_finding:
                    named.add(name)
                    yield one

    def _gives_again(self, case: Case, verdict: Verdict, given: Sequence[Array] | None) -> bool:
        self.engine.refresh()
        again = examine(self.engine, case, given)
        return verdict.symptom != "unwritten output" and not other_values(verdict, again)

    def _at_lower_opset(
        self, old: Engine, case: Case, verdict: Verdict, given: Sequence[Array] | None
    ) -> tuple[Case, Verdict] | None:
        """Move the case to the lowest opset that the baseline loads and at which the engine still fails.

        Return that case with the baseline's verdict, or None if there is no such opset.
        """
        for opset in range(old.support.opsets.start, min(case.graph.opset, old.support.opsets.stop)):
            editor = Editor.of(case)
            editor.opset = opset
            lower, expected = editor.seal()
            if expected.invalid or (theirs := examine(old, lower, given)).kind == "unsupported":
                continue
            if not difference(verdict, examine(self.engine, lower, given)):
                return lower, theirs
        return None


def chosen(spec: str, option: str, reports: Path | None) -> Accepted | None:
    """Return the baseline given by `--baseline`, or else the one that `known.toml` names for the engine."""
    if option or reports is None:
        return Accepted(option) if option not in ("", "none") else None
    return read_decisions(reports / "known.toml").baselines.get(registry.parse(spec).name)


@contextmanager
def baseline_of(engine: Engine, option: str, reports: Path | None) -> Iterator[Baseline | None]:
    accepted = chosen(engine.spec, option, reports)
    if accepted is None:
        yield None
        return
    spec = accepted.engine
    if "<=" in spec:
        name, _, most = spec.partition("<=")
        spec = f"{name}=={min(most, engine.build[0] or most, key=_numbers)}"
    if spec != engine.spec and not (accepted.build and accepted.build == _seal(accepted.engine, engine)):
        with Engine(spec, asan=engine.asan, baseline_of=engine.name, emulates=engine.emulates) as old:
            if old.name != engine.name or not engine.build[1] or old.build[1] != engine.build[1]:
                yield Baseline(engine, old, spec)
                return
    yield Baseline(engine, None, spec)


@contextmanager
def baselines_of(specs: Iterable[str], option: str, reports: Path, asan: bool) -> Iterator[list[Baseline]]:
    """Start each engine in `specs` that has a baseline, and yield the baselines."""
    with ExitStack() as stack:
        engines = [stack.enter_context(Engine(s, asan=asan)) for s in specs if chosen(s, option, reports)]
        yield [
            one for engine in engines if (one := stack.enter_context(baseline_of(engine, option, reports)))
        ]


def accept(known: Path, spec: str) -> str:
    """Make the build that `spec` runs its engine's baseline in `known.toml`. Returns a line that says so."""
    with Engine(spec) as engine:
        if not engine.build[0]:
            if registry.parse(spec).family == "exec":
                how = 'a copy of the accepted program, and write engine = "exec:ITS COMMAND"'
            else:
                how = f'the accepted build in an environment, and write engine = "{engine.name}@PYTHON"'
            raise BadInput(
                f"{engine.name} is not a release that could be installed again. Keep {how} under "
                f"[baselines.{json.dumps(engine.name, ensure_ascii=False)}] in {known}"
            )
        release = f"{engine.name}=={engine.build[0]}"
        set_baseline(known, engine.name, Accepted(release, _seal(release, engine)))
    return f"The baseline in {known} is now {release}, so only the bugs that it does not have fail a run."


def _seal(spec: str, engine: Engine) -> str:
    """Hash the engine's code together with `spec`, so that editing the release by hand voids the digest."""
    return hashlib.sha256(f"{spec} {engine.build[1]}".encode()).hexdigest()[:32] if engine.build[1] else ""


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)]


def against(
    baselines: Sequence[Baseline], findings: Iterable[Stored], failed: Container[str] = ()
) -> list[Stored]:
    """Compare each finding that would fail the run with its engine's baseline.

    The finding becomes `inherited` if the baseline has it too. Otherwise it gets a remark on what the
    baseline does. `failed` holds the ids of findings that failed in this run, even if they are recorded as
    fixed.
    """

    def compared(one: Stored) -> Stored:
        own = [baseline for baseline in baselines if baseline.engine.name == one.finding.engine]
        if not own or not (
            one.failing or (one.state not in ("known", "wontfix") and one.finding.id in failed)
        ):
            return one
        remark = next(filter(None, (_remark(baseline, one) for baseline in own if baseline.old)), "")
        return replace(one, remark=remark) if remark else replace(one, state=INHERITED)

    return list(map(compared, findings))


def _remark(baseline: Baseline, stored: Stored) -> str:
    try:
        loaded = failing_case(stored)
    except BadInput:
        if stored.finding.private:
            return "The baseline was not tried, because the private case is on another machine."
        raise
    return baseline.lacks(stored.finding, loaded.case, loaded.given)


def within_focus(findings: Iterable[Stored], ops: Sequence[str]) -> list[Stored]:
    """Set aside the findings that need none of the operators given by `--op`. See `Stored.fails`."""
    return [replace(one, aside=bool(ops) and not needs_any(one.finding, ops)) for one in findings]


def needs_any(finding: Finding, ops: Sequence[str]) -> bool:
    """Whether the flaw lies in one of these operators, and did not just turn up beside it."""
    own = {*finding.ops, *(op for cause in finding.causes for op in (*cause.site.ops, *cause.site.sharers))}
    names = {op.rpartition(".")[2] for op in own - {ANY}}
    lone = [cause.site.ops[0] for cause in finding.causes if cause.cure and len(cause.site.ops) == 1]
    return any(op.rpartition(".")[2] in names or any(related(one, op, False) for one in lone) for op in ops)
