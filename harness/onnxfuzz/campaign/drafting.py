"""Drafting a profile from the sweep, for the engine's maintainer to review.

A limit is drafted where the engine refuses a feature throughout, or says in words that it lacks something.
Other errors, wrong values, crashes and hangs are left to become findings.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import tomlkit

from onnxfuzz.case.text import printable, shortened
from onnxfuzz.engines.lacking import covering, dtype_name, dtype_names, facts_of_node
from onnxfuzz.engines.outcome import Refused
from onnxfuzz.engines.profile import FORMAT, Limit, among
from onnxfuzz.generate.sweep import SweepCase
from onnxfuzz.oracle.verdict import Verdict

_SAYS_SO = re.compile(
    r"(?i)unsupported|not ?(\w+ ){0,2}(support|implement)|n't support|unimplemented|no support"
    r"|only (\S+ ){0,6}support|supports (\S+ )?only"
)
_ENOUGH, _PLENTY = 3, 6
"""How many refusals show a limit, whatever they say. Among the many traits, a few fail together by chance."""


class Trial(NamedTuple):
    """The facts about one case and its verdict that drafting needs."""

    op: str
    dtype: str
    opset: int
    dtypes: frozenset[str]
    """The dtypes of all its tensors."""
    returns: frozenset[str]
    traits: frozenset[str]
    refusal: str
    """The engine's message, if it answered with an error."""
    retyped: bool
    """Whether an output had the wrong dtype."""
    is_finding: bool
    empty: bool
    """Whether some tensor has no elements, in which case the engine may have skipped its kernel."""

    @property
    def ran(self) -> bool:
        return not self.refusal and not self.retyped


def trials_of(verdicts: Iterable[tuple[SweepCase, Verdict]], declared: Sequence[Limit]) -> Iterator[Trial]:
    """Yield a trial for each verdict, except for cases that are `declared` already or reveal nothing about
    support.
    """
    for swept, verdict in verdicts:
        graph = swept.example.case.graph
        if verdict.kind in ("crash", "div-signal", "hang", "rejected") or covering(declared, *swept.example):
            continue
        outcome, own = verdict.outcome, [node for node in graph.nodes if node.key == swept.op]
        yield Trial(
            swept.op,
            swept.dtype,
            swept.opset,
            frozenset(dtype_names(graph)),
            frozenset(dtype_name(port.dtype) for port in graph.outputs),
            frozenset(f for n in own for f in facts_of_node(n, graph) if f.startswith(f"{swept.op} ")),
            (outcome.message or "an error") if isinstance(outcome, Refused) else "",
            verdict.symptom == "wrong dtype",
            verdict.is_finding,
            any(not x.size for x in swept.example.expected.values.values()),
        )


class Draft:
    """A draft profile.

    Each step drafts one kind of limit, the widest first, and removes the trials that it covers.
    """

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.left = list(trials)
        self.limits: list[dict[str, Any]] = []
        self.errors: list[dict[str, Any]] = []
        self._dtypes()
        self._operators()
        self._cells()
        self._opsets()
        self._traits()
        self._messages()

    @property
    def unexplained(self) -> int:
        return sum(trial.is_finding for trial in self.left if trial.refusal)

    def text(self, engine: str, remarks: Sequence[str]) -> str:
        document = tomlkit.document()
        for remark in remarks:
            document.add(tomlkit.comment(printable(remark)))
        document.update(format=FORMAT, engine=engine)
        for name, entries in (("unsupported", self.limits), ("error", self.errors)):
            if entries:
                document[name] = [{key: _item(value) for key, value in one.items()} for one in entries]
        return tomlkit.dumps(document)

    def _dtypes(self) -> None:
        """Draft a limit for each dtype that the engine never accepts, or never returns."""
        for dtype in sorted({dtype for trial in self.left for dtype in trial.dtypes}):
            having = [trial for trial in self.left if dtype in trial.dtypes]
            giving = [trial for trial in having if dtype in trial.returns]
            if len(giving or having) >= _ENOUGH and not any(trial.ran for trial in giving or having):
                retyped = any(trial.retyped for trial in giving)
                excuses = {"excuses": "results"} if retyped else {}
                why = "Results of this dtype came back in another dtype." if retyped else ""
                self.limits.append({"dtypes": [dtype], **excuses, "source": why or _source(having)})
                self.left = [trial for trial in self.left if dtype not in trial.dtypes]

    def _operators(self) -> None:
        alike: dict[str, list[Trial]] = defaultdict(list)
        for op, trials in self._never(lambda trial: [trial.op], _ENOUGH).items():
            alike[_gist(_usual(trials).replace(op.rpartition(".")[2], ""))] += trials
        for trials in alike.values():
            self._add(trials, ops=sorted({trial.op for trial in trials}))

    def _opsets(self) -> None:
        for (op, opset), trials in self._never(lambda trial: [(trial.op, trial.opset)], _PLENTY).items():
            # The sweep tries each version of an operator once, at the first opset that has it.
            later = [trial.opset for trial in self.left if trial.op == op and trial.opset > opset]
            self._add(trials, ops=[op], opsets=[*range(opset, min(later))] if later else [f">{opset - 1}"])

    def _cells(self) -> None:
        """Draft a limit where most cases of a dtype get an error that the operator's best dtype never gets.

        Some cases may pass even so, because an engine removes a node that happens to do nothing.
        """
        by_op: dict[str, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
        for trial in self.left:
            if not trial.empty:
                by_op[trial.op][trial.dtype].append(trial)
        alike: dict[tuple[frozenset[str], str], list[Trial]] = defaultdict(list)
        for cells in by_op.values():
            best = max(cells.values(), key=lambda cell: sum(trial.ran for trial in cell))
            shared, lacked = {_gist(trial.refusal) for trial in best}, list[Trial]()
            for cell in cells.values():
                own = [trial for trial in cell if trial.refusal and _gist(trial.refusal) not in shared]
                if 2 * len(own) > len(cell) and _is_evidence(own, _ENOUGH):
                    lacked += cell
            if lacked:
                alike[frozenset(trial.dtype for trial in lacked), _gist(_usual(lacked))] += lacked
        for (dtypes, _), trials in alike.items():
            self._add(trials, ops=sorted({trial.op for trial in trials}), dtypes=sorted(dtypes))

    def _traits(self) -> None:
        while never := self._never(lambda trial: sorted(trial.traits), _PLENTY):
            trait = max(never, key=lambda trait: (len(never[trait]), len(trait)))
            self._add(never[trait], ops=[trait])

    def _messages(self) -> None:
        by_pattern = defaultdict(list)
        for trial in self.left:
            if trial.is_finding and (pattern := _pattern(trial.refusal)):
                by_pattern[pattern].append(trial)
        for pattern, trials in by_pattern.items():
            about = " | ".join(sorted({trial.op for trial in trials}))
            self.errors.append({"pattern": pattern, "about": about, "source": f"It says: {_quoted(trials)}"})
            self._set_aside(trials)

    def _never(self, keys: Callable[[Trial], Iterable[Any]], least: int) -> dict[Any, list[Trial]]:
        """The groups of trials in which the engine refused every case that had something to compute."""
        groups = defaultdict(list)
        for trial in self.left:
            for key in keys(trial) if not trial.empty else ():
                groups[key].append(trial)
        return {
            key: trials
            for key, trials in sorted(groups.items())
            if all(trial.refusal for trial in trials) and _is_evidence(trials, least)
        }

    def _add(self, trials: Sequence[Trial], **keys: Any) -> None:
        self.limits.append({**keys, "source": _source(trials)})
        limit = Limit(**keys)
        self._set_aside([trial for trial in self.left if _covers(limit, trial)])

    def _set_aside(self, trials: Sequence[Trial]) -> None:
        gone = set(trials)
        self.left = [trial for trial in self.left if trial not in gone]


def _is_evidence(refused: Sequence[Trial], least: int) -> bool:
    return len(refused) >= least or bool(_SAYS_SO.search(_usual(refused)))


def _covers(limit: Limit, trial: Trial) -> bool:
    return (
        not {trial.op, *trial.traits}.isdisjoint(limit.ops)
        and (not limit.dtypes or trial.dtype in limit.dtypes)
        and (not limit.opsets or among(trial.opset, limit.opsets))
    )


def _usual(trials: Sequence[Trial]) -> str:
    return Counter(trial.refusal for trial in trials if trial.refusal).most_common(1)[0][0]


def _quoted(trials: Sequence[Trial]) -> str:
    return shortened(printable(" ".join(_usual(trials).split())), 400)


def _source(trials: Sequence[Trial]) -> str:
    check = (
        "" if _SAYS_SO.search(_usual(trials)) else "CHECK: the error does not say that it is unsupported. "
    )
    refused = sum(bool(trial.refusal) for trial in trials)
    return f"{check}It refused {refused} of {len(trials)} cases, and said: {_quoted(trials)}"


def _gist(message: str) -> str:
    return re.sub(r"\d+", "", message)


def _pattern(message: str) -> str:
    """Make a pattern from the line that says what is unsupported, without the parts that vary
    between builds.
    """
    line = next((line for line in reversed(message.split("\n")) if _SAYS_SO.search(line)), "")
    words = re.sub(r".*\.\w+:\d+\S* ", "", line).strip()  # Remove a leading file name and line number.
    escaped = re.escape((words if _SAYS_SO.search(words) else line)[:200]).replace("\\ ", " ")
    return re.sub(r"\d+", lambda _: r"\d+", escaped)


def _item(value: Any) -> Any:
    if isinstance(value, list):
        items = tomlkit.array()
        items.extend(value)
        return items.multiline(len(str(value)) > 96)
    literal = "\\" in value and "'" not in value and value.isprintable()
    return tomlkit.string(value, literal=literal)
