"""A cause: where the flaw lies, what in a case sets it off, and what takes that away.

These are plain data, stored with findings. `onnxfuzz list` reads them, so nothing here imports NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

ANY = "*"
"""In the place of an operator."""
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

    @property
    def rare(self) -> bool:
        """Few cases have it, and a failure seldom needs it by chance."""
        return self in _RARE


_RARE = frozenset(list(Kind)[: list(Kind).index(Kind.EXTREME)])


_WORDS: dict[str, tuple[str, str]] = {
    Kind.INVALID: ("{node} is invalid ({name})", "check the model before loading it"),
    Kind.HAZARD: ("{node} meets {name}", "keep {name} away from {node}"),
    Kind.EMPTY_CONSTANT: ("{node} reads an empty constant", "make the empty constant a graph input"),
    Kind.EMPTY: ("{node} has {empty}", "give {node} no empty tensor"),
    Kind.SPECIAL: ("{node} meets {name}", "keep {name} away from {node}"),
    Kind.OPTION: ("the session runs with {setting}", "run without {setting}"),
    Kind.SYMBOLIC: ("an input has a symbolic dimension", "declare every size of the inputs"),
    Kind.ATTRIBUTE: ("{node} has {setting}", "write {node} without {setting}"),
    Kind.NO_OUTPUT: ("{node} omits its output {name}", "ask {node} for its output {name}"),
    Kind.OUTPUT_TOO: (
        "the result of {node} is both a graph output and read by another node",
        "take the result of {node} out of the graph's outputs",
    ),
    Kind.HIGHER_RANK: ("{operand} has more axes than the other operands", "make {operand} a scalar"),
    Kind.SEVERAL: ("{operand} is not a single value", "make {operand} a single value"),
    Kind.EXTREME: ("{node} meets a very large or very small value", "keep the values of {node} moderate"),
    Kind.DTYPE: ("{node} works on {values}", "give {node} another type"),
    Kind.COMPUTED: ("{operand} is computed by another node", "make {operand} a graph input"),
    Kind.SHARED: ("{operand} is also read elsewhere", "give {node} its own copy of {name}"),
    Kind.NEGATIVE: ("{operand} holds a negative value", "keep {operand} free of negative values"),
    Kind.WRITTEN: ("{node} has the attribute {name}", "leave the attribute {name} out of {node}"),
    Kind.INPUT: ("{node} is given its input {name}", "leave out {operand}"),
    Kind.NO_INPUT: ("{node} omits its input {name}", "give {node} its input {name}"),
    Kind.OUTPUT: ("{node} returns its output {name}", "leave out the output {name} of {node}"),
    Kind.BROADCAST: ("{operand} is broadcast", "expand {operand} to the full shape first"),
    Kind.RANK: ("{operand} has rank {values}", "give {operand} another rank"),
    Kind.CONSTANT: ("{operand} is a constant", "make {operand} a graph input"),
    Kind.FED: ("{operand} is not a constant", "make {operand} a constant"),
    Kind.SIZE: ("{node} has {size}", "give {node} a smaller {axis}"),
    Kind.VALUE: ("{operand} is not 1", "make {operand} 1"),
    Kind.LOSSLESS: ("the trade {name} loses too much accuracy", "turn the trade {name} off"),
    Kind.OPSET: ("the opset is {values}", "use another opset"),
}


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

    def words(self) -> str:
        """A clause that follows "when": "input max of the Clip is computed by another node"."""
        return self._worded(0)

    def cure_words(self) -> str:
        """An imperative: "make input max of the Clip a graph input"."""
        return self._worded(1)

    def _worded(self, form: int) -> str:
        node, values = f"the {self.op.rpartition('.')[2]}", _listed(self.values, "or")
        return _WORDS.get(self.kind, (self.kind, f"avoid {self.kind}"))[form].format(
            node=node,
            name=self.name,
            values=values,
            operand=f"input {self.name} of {node}",
            setting=f"{self.name}={values}" if values else self.name,
            empty=f"{self.name} 0" if self.name else "an empty tensor",
            axis=self.name or "axis",
            size=f"{self.name or 'an axis'} of at least {values}",
        )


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

    def words(self) -> str:
        """A noun phrase: "the optimiser FuseReluClip", "the kernel of Div"."""
        if self.passes:
            return f"the optimiser{'s' * (len(self.passes) > 1)} {_listed(self.passes, 'and')}"
        names = [op.rpartition(".")[2] for op in dict.fromkeys((*self.ops, *self.sharers))]
        if self.sharers:
            return f"code that {'many operators' if ANY in names else _listed(names, 'and')} share"
        return f"the kernel of {_listed(names, 'or')}"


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
    def trade(self) -> str:
        """The name of the trade of accuracy for speed that this cause is, if it is one."""
        return self.cure.name if self.cure and self.cure.kind == Kind.LOSSLESS else ""

    def when(self) -> str:
        """The trigger as a clause that follows "when"; empty if the site fails on any case."""
        return _listed([condition.words() for condition in self.trigger[:3]], "and")

    def workaround(self) -> str:
        """The cure as an imperative; empty if there is none but to avoid the site."""
        return self.cure.cure_words() if self.cure else ""


def _listed(words: Sequence[str], joint: str) -> str:
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if len(words) > 1 else "".join(words)
