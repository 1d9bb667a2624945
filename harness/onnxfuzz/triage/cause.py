"""A cause says where a flaw lies, what in a case triggers it, and which edit removes the trigger.

These are plain data, stored with findings. `onnxfuzz list` reads them, so nothing here imports NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

ANY = "*"
"""A wildcard that matches any operator."""
OPTIMISER = "optimiser"
"""The `Claim.kind` of a claim that a failure needs certain optimisers."""
SECOND_RUN, OPTIMISER_OFF = "a second run", "the optimiser off"


class Kind(StrEnum):
    """The kinds of condition on a node, an operand or a whole case, ordered from rarest to most common."""

    INVALID = "invalid"
    HAZARD = "hazard"
    EMPTY_NAME = "empty name"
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
    EXPONENT = "exponent"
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
    DISABLED = "disabled"
    LOSSLESS = "lossless"
    PROCESSOR = "processor"

    @property
    def rare(self) -> bool:
        """Whether few cases have this kind of condition, so that a failure seldom needs it by chance."""
        return self in _RARE


_RARE = frozenset(list(Kind)[: list(Kind).index(Kind.EXTREME)])


@dataclass(frozen=True)
class Condition:
    """One thing that is true of a case, and that an edit can take away."""

    kind: str
    """A `Kind`."""
    op: str = ""
    """The key of the operator that the condition is about. It is empty for a condition on the whole case."""
    name: str = ""
    """The name of the attribute, operand, axis, hazard or option."""
    values: tuple[str, ...] = ()
    """The condition holds for any one of these values. If there are none, it holds for any value."""
    position: int = -1
    """The operand's position, which is needed because related operators name the same operand differently."""

    @property
    def usual(self) -> bool:
        """Whether the condition only makes flaws visible, and so does not tell one flaw from another.

        For example, optimisers fuse only 8-bit quantisation, and only a second run reads an overwritten
        value.
        """
        eight_bit = self.kind == Kind.DTYPE and self.values[0] in ("uint8", "int8")
        return eight_bit or (self.kind == Kind.OPTION and self.name in (SECOND_RUN, OPTIMISER_OFF))


ARM = Condition(Kind.PROCESSOR, name="Arm")
"""This condition says which kernels have a flaw, not what triggers it, so it is never a cause's cure."""


@dataclass(frozen=True)
class Claim:
    """A condition without which the minimal case passed, in the words of a report."""

    kind: str
    """A `Kind`, or `OPTIMISER`."""
    clause: str
    """The words that follow "when", such as "input max of the Clip is computed by another node"."""
    workaround: str = ""
    """The edit after which the case passed, as an instruction: "make input max of the Clip a graph input"."""
    general: bool = False
    """True if fresh cases failed with the condition and none failed without it.

    False if it was only observed.
    """


@dataclass(frozen=True)
class FlawSite:
    """Where the flaw lies."""

    passes: tuple[str, ...] = ()
    """The optimisers without which the failure goes away; none for a kernel's flaw."""
    ops: tuple[str, ...] = ()
    """The operator keys of the minimal case's nodes, except for placeholders that stand for any node."""
    sharers: tuple[str, ...] = ()
    """Other operators that fail in place of a lone node and have the same cure, or `ANY` if nearly all do."""
    message: str = ""
    """What the runtime said as it failed, without names and numbers."""
    inner: tuple[str, ...] = field(default=(), repr=False)  # Released ids are hashes of the `repr`.
    """The operator keys in the minimal case's nested graphs and functions, which cures do not edit."""

    @property
    def is_one_kernel(self) -> bool:
        return not self.passes and len(self.ops) == 1


@dataclass(frozen=True)
class Cause:
    site: FlawSite
    symptom: str
    """The symptom of the case that the cause was derived from. Other cases may show a different one."""
    trigger: tuple[Condition, ...] = ()
    """The conditions that a case must have, the most unusual first."""
    cure: Condition | None = None
    """The condition of the trigger that an edit can remove. None if the only cure is to avoid the site."""
    circumstances: tuple[Condition, ...] = ()
    """The other conditions that the minimal case needed, perhaps only to make the flaw visible."""

    @property
    def rare(self) -> bool:
        return any(condition.kind in _RARE for condition in self.trigger)

    @property
    def needs_arm(self) -> bool:
        return ARM in self.circumstances

    @property
    def trade(self) -> str:
        """If the cause is a deliberate trade of accuracy for speed, the name of that trade. Otherwise ""."""
        return self.cure.name if self.cure and self.cure.kind == Kind.LOSSLESS else ""


def listed(words: Sequence[str], joint: str = "and") -> str:
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if len(words) > 1 else "".join(words)
