"""How an adapter declares the ways in which its runtime trades accuracy for speed. See docs/trades.md."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from types import MappingProxyType
from typing import NamedTuple

from onnxfuzz.case.model import Case
from onnxfuzz.kernels.readings import Amendments

PREFIX = "lossy-"
"""The start of each trade's name. Stored causes hold these names."""


class Consent(Enum):
    """What a case's options say about a trade that the runtime may make under them."""

    ASKED = auto()
    DEFAULT = auto()
    REFUSED = auto()
    """The options turn it off, but the runtime documents that they do not cover every model."""


class Trade(NamedTuple):
    name: str
    """The name of the reading (see `kernels.readings.chosen`) that widens the bounds to allow for it."""
    what: str
    """A clause that says what the runtime does."""
    remedy: str
    """A clause that says how to turn it off."""
    consent: Consent = Consent.DEFAULT


class Trades(NamedTuple):
    """The trades that a runtime may make in one case, and in any region that is cut out of that case."""

    possible: tuple[Trade, ...] = ()
    amendments: Amendments = MappingProxyType({})
    """What widens the bounds when one of them is chosen."""
    leading_up: Callable[[Case, Iterable[int]], list[str]] = lambda case, places: []
    """Returns the earlier results that a region must include for a trade at these nodes to be recognised."""


def is_trade(reading: str) -> bool:
    return reading.startswith(PREFIX)
