"""A cause: where the flaw lies, what in a case sets it off, and what takes that away.

These are plain data, stored with findings. `onnxfuzz list` reads them, so nothing here imports NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

ANY = "*"
"""In the place of an operator."""
OPTIMISER = "optimiser"
"""The kind of the claim that a failure needs certain optimisers."""
SECOND_RUN, OPTIMISER_OFF = "a second run", "the optimiser off"


class Kind(StrEnum):
    """What a condition asks of a node, of one of its operands, or of the whole case. The rarest first."""

    INVALID = "invalid"
    HAZARD = "hazard"
    EMPTY_CONSTANT = "empty constant"
    EMPTY = "empty"
    SPECIAL = "special"
    OPTION = "option"
    ATTRIBUTE = "attribute"
    NO_OUTPUT = "no output"
    OUTPUT_TOO = "output too"
    HIGHER_RANK = "higher rank"
    SEVERAL = "several"
    SYMBOLIC = "symbolic"
    EXTREME = "extreme"
    DTYPE = "dtype"
    COMPUTED = "computed"
    SHARED = "shared"
    NEGATIVE = "negative"
    WRITTEN = "written"
    INPUT = "input"
    NO_INPUT = "no input"
    OUTPUT = "output"
    BROADCAST = "broadcast"
    RANK = "rank"
    CONSTANT = "constant"
    FED = "fed"
    SIZE = "size"
    VALUE = "value"
    OPSET = "opset"
    LOSSLESS = "lossless"
    PROCESSOR = "processor"

    @property
    def rare(self) -> bool:
        """Few cases have it, and a failure seldom needs it by chance."""
        return self in _RARE


_RARE = frozenset(list(Kind)[: list(Kind).index(Kind.EXTREME)])


@dataclass(frozen=True)
class Condition:
    """One thing that is true of a case, and that an edit can take away."""

    kind: str
    """A `Kind`."""
    op: str = ""
    """The key of the operator that it is true of; empty if it is true of the case as a whole."""
    name: str = ""
    """Of the attribute, operand, axis, hazard or option."""
    values: tuple[str, ...] = ()
    """Any one of these will do; if there are none, any value will."""
    position: int = -1
    """Of the operand. Related operators give other names to the same operand."""

    @property
    def usual(self) -> bool:
        """It is how the case must be written for a flaw to show at all: an optimiser fuses only 8-bit
        quantisation, and a value that was overwritten is read only by a second run."""
        eight_bit = self.kind == Kind.DTYPE and self.values[0] in ("uint8", "int8")
        return eight_bit or (self.kind == Kind.OPTION and self.name in (SECOND_RUN, OPTIMISER_OFF))


ARM = Condition(Kind.PROCESSOR, name="Arm")
"""It says which kernels have a flaw, and nothing of what sets it off, so it is never a cause's cure."""


@dataclass(frozen=True)
class Claim:
    """A condition without which the minimal case passed, in the words of a report."""

    kind: str
    """A `Kind`, or `OPTIMISER`."""
    clause: str
    """It follows "when": "input max of the Clip is computed by another node"."""
    workaround: str = ""
    """The edit after which the case passed, as an instruction: "make input max of the Clip a graph input"."""
    general: bool = False
    """Fresh cases with the condition failed too, and none without it did. Otherwise it was only observed."""


@dataclass(frozen=True)
class Site:
    """Where the flaw lies."""

    passes: tuple[str, ...] = ()
    """The optimisers without which the failure goes away; none for a kernel's flaw."""
    ops: tuple[str, ...] = ()
    """The keys of the minimal case's nodes, but for those that stand for any node."""
    sharers: tuple[str, ...] = ()
    """Other operators that fail in the place of a lone one, and are cured alike; `ANY` if nearly all do."""
    message: str = ""
    """What the runtime said as it failed, without names and numbers."""
    inner: tuple[str, ...] = field(default=(), repr=False)  # Released ids are hashes of the `repr`.
    """The keys of the operators in the minimal case's nested graphs and functions, where no cure reaches."""

    @property
    def is_one_kernel(self) -> bool:
        return not self.passes and len(self.ops) == 1


@dataclass(frozen=True)
class Cause:
    site: Site
    symptom: str
    """That of the case which it was derived from. Other cases may show another."""
    trigger: tuple[Condition, ...] = ()
    """What a case must have, the most unusual first."""
    cure: Condition | None = None
    """The part of the trigger that an edit takes away. None if the only cure is to avoid the site."""
    circumstances: tuple[Condition, ...] = ()
    """What else the minimal case needed, perhaps only to make the flaw visible."""

    @property
    def rare(self) -> bool:
        return any(condition.kind in _RARE for condition in self.trigger)

    @property
    def needs_arm(self) -> bool:
        return ARM in self.circumstances

    @property
    def trade(self) -> str:
        """The name of the trade of accuracy for speed that this cause is, if it is one."""
        return self.cure.name if self.cure and self.cure.kind == Kind.LOSSLESS else ""


def listed(words: Sequence[str], joint: str = "and") -> str:
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if len(words) > 1 else "".join(words)
