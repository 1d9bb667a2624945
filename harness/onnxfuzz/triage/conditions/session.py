"""Conditions on a case as a whole: its run options, its processor, its symbolic dimensions and its opset."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from onnxfuzz.case.model import Options
from onnxfuzz.case.processors import emulated, on_arm
from onnxfuzz.case.uses import USES
from onnxfuzz.generate.editor import Editor
from onnxfuzz.ops.description import OLDEST_OPSET
from onnxfuzz.ops.schema import NEWEST_OPSET
from onnxfuzz.triage.cause import ARM, OPTIMISER_OFF, SECOND_RUN, Condition, Kind, listed
from onnxfuzz.triage.conditions.facts import ConditionKind, Facts
from onnxfuzz.triage.reducers.options import plainer_options


class RunOption(ConditionKind):
    kind = Kind.OPTION
    clause, remedy = "the session runs with {name}", "run without {name}"
    _REMEDIES: ClassVar = {
        OPTIMISER_OFF: "turn graph optimisation on",
        "several threads": "run on one thread",
        SECOND_RUN: "make a new session for each run",
        "an older instruction set": "",
        **{use: remedy for use, (_, remedy) in USES.items()},
    }

    def detect_in_case(self, facts: Facts) -> Iterator[Condition]:
        options, usual = facts.example.case.options, Options()
        yield from (Condition(Kind.OPTION, name=setting) for setting in options.settings)
        differs = {
            OPTIMISER_OFF: not options.optimise,
            "several threads": options.threads > usual.threads,
            SECOND_RUN: options.runs > usual.runs,
            "an older instruction set": options.cpu != usual.cpu and not on_arm(options.cpu),
        }
        yield from (Condition(Kind.OPTION, name=name) for name, true in differs.items() if true)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        least = len(facts.editor.options.settings) - 1
        return (one for _, one in plainer_options(facts.example) if len(one.options.settings) >= least)

    def describe(self, condition: Condition) -> str:
        return USES[condition.name][0] if condition.name in USES else super().describe(condition)

    def advise(self, condition: Condition, before: Facts, after: Facts) -> str:
        return self._REMEDIES.get(condition.name, super().advise(condition, before, after))


class SymbolicDimension(RunOption):
    kind = Kind.SYMBOLIC
    clause, remedy = "an input has a symbolic dimension", "declare every size of the inputs"

    def detect_in_case(self, facts: Facts) -> Iterator[Condition]:
        if facts.editor.symbolic:
            yield Condition(Kind.SYMBOLIC)


class DisabledOptimiser(ConditionKind):
    kind = Kind.DISABLED
    clause, remedy = "the optimiser {name} is disabled", "leave {name} on"

    def detect_in_case(self, facts: Facts) -> Iterator[Condition]:
        yield from (Condition(Kind.DISABLED, name=name) for name in facts.example.case.options.disabled)

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        editor = facts.copy()
        others = tuple(name for name in editor.options.disabled if name != condition.name)
        editor.options = editor.options._replace(disabled=others)
        yield editor


class Processor(ConditionKind):
    kind = Kind.PROCESSOR

    def detect_in_case(self, facts: Facts) -> Iterator[Condition]:
        if on_arm(facts.example.case.options.cpu):
            yield ARM

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        """Run the case without emulation. On a real Arm machine there are no other kernels to try."""
        case = facts.example.case
        if emulated(case.options.cpu):
            yield Editor.of(case._replace(options=case.options._replace(cpu="")))


class ModelOpset(ConditionKind):
    kind = Kind.OPSET

    def detect_in_case(self, facts: Facts) -> Iterator[Condition]:
        yield Condition(Kind.OPSET, values=(str(facts.example.case.graph.opset),))

    def remove(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        return _at_opsets(facts, (17, 19, 21, 14, 13))

    def alternatives(self, facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
        return _at_opsets(facts, range(OLDEST_OPSET, NEWEST_OPSET + 1))

    def describe(self, condition: Condition) -> str:
        """Older opsets than ours were not tried, so a range that starts with our oldest is left open."""
        first, *rest = opsets = sorted(map(int, condition.values))
        if first == OLDEST_OPSET and opsets[-1] - first == len(rest):
            return f"the opset is below {opsets[-1] + 1}"
        if len(rest) > 1 and opsets[-1] - first == len(rest):
            return f"the opset is {first} to {opsets[-1]}"
        return f"the opset is {listed(list(map(str, opsets)), 'or')}"

    def advise(self, condition: Condition, before: Facts, after: Facts) -> str:
        return f"use opset {after.editor.opset}"


def _at_opsets(facts: Facts, opsets: Sequence[int]) -> Iterator[Editor]:
    for opset in opsets:
        editor = facts.copy()
        editor.opset = opset
        yield editor
