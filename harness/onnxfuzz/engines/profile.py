"""A profile says what an engine lacks, and how accurate its maker says it is (docs/profiles.md).

This module has the format's types. `profile_file.py` reads them, `lacking.py` applies the limits, and
`accuracy.py` applies the allowances.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from math import inf
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

FORMAT = 1

Numbers = tuple[int | str, ...]
"""Each item is a number, or a text such as ">21" or "<13"."""
_Amount = Annotated[float, Meta(ge=0)]


def among(number: int, numbers: Numbers) -> bool:
    return any(
        number == n if isinstance(n, int) else number > int(n[1:]) if n[0] == ">" else number < int(n[1:])
        for n in numbers
    )


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Limit(_Table, frozen=True):
    """An `[[unsupported]]` entry. It covers a case that matches at least one item of every key given."""

    ops: tuple[str, ...] = ()
    """Operators' keys, each perhaps with a trait, as in "LSTM layout=1"."""
    dtypes: tuple[str, ...] = ()
    opsets: Numbers = ()
    ranks: Numbers = ()
    condition: str = field(default="", name="with")
    excuses: Literal["nothing", "errors", "results"] = "errors"
    source: str = ""

    def rules_out(self, op: str, dtype: str) -> bool:
        """Whether it covers every node of this operator whose data has this dtype."""
        whole = not (self.opsets or self.ranks or self.condition)
        return whole and (not self.ops or op in self.ops) and (not self.dtypes or dtype in self.dtypes)


class ErrorPattern(_Table, frozen=True):
    """An `[[error]]` entry: a message with which the engine says that it lacks what `about` names."""

    pattern: str
    about: str
    source: str = ""


class Accuracy(_Table, frozen=True):
    """An `[[accuracy]]` entry: how far a float result may lie beyond our own bounds."""

    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    other_than: tuple[str, ...] = ()
    """The operators that an entry without `ops` does not hold for."""
    flushes_subnormals: bool = False
    assumes_finite: bool = False
    inherits: str = ""
    """A formula whose steps have the allowances of their own operators."""
    ulps: _Amount = 0
    ulps_per_input: _Amount = 0
    absolute: _Amount = 0
    operand: Annotated[int, Meta(ge=0)] = 0
    """The position of the input that `ulps_per_input`, `inputs` and `outside` are about."""
    inputs: tuple[float, float] = (-inf, inf)
    outside: tuple[float, float] | None = None
    source: str = ""

    @property
    def has_allowance(self) -> bool:
        return bool(self.ulps or self.ulps_per_input or self.absolute)

    def is_for(self, op: str) -> bool:
        return op in self.ops if self.ops else op not in self.other_than


class Profile(_Table, frozen=True):
    format: int = FORMAT
    engine: str = ""
    """A glob of the engine names that the profile is for. If it is empty, the profile is for all engines."""
    unsupported: tuple[Limit, ...] = ()
    error: tuple[ErrorPattern, ...] = ()
    accuracy: tuple[Accuracy, ...] = ()

    def is_for(self, name: str) -> bool:
        return self.engine in ("", name) or fnmatchcase(name, self.engine)


def merged(profiles: Sequence[Profile]) -> Profile:
    return Profile(
        unsupported=tuple(entry for one in profiles for entry in one.unsupported),
        error=tuple(entry for one in profiles for entry in one.error),
        accuracy=tuple(entry for one in profiles for entry in one.accuracy),
    )
