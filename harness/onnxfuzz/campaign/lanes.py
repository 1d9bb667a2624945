"""How a campaign shares its time among targets: by how often each has lately reached something new."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from onnxfuzz.campaign.handle import Handle

_LEAST_WEIGHT = 0.04
"""A target that has stopped yielding still gets this much of the time that the best one gets."""
_FADING = 0.25
"""How much a turn counts, compared with the turn after it."""


@dataclass
class Lane:
    """One target on one engine. The lane that has `used` the least gets the next turn."""

    target: str
    engine: str
    handles: list[Handle] = field(default_factory=list)
    used: float = 0
    """The seconds or cases that it has had, each divided by its weight at the time."""
    _models: float = 0
    _kept: float = 0

    def record(self, models: int, kept: int) -> None:
        """Note how many models a turn ran, and how many cases it kept for the corpus."""
        self._models = self._models * _FADING + models
        self._kept = self._kept * _FADING + kept

    @property
    def rate(self) -> float:
        """Kept cases per model. A rate per second would count the time of triage against the lane."""
        return self._kept / max(self._models, 1)

    def weight(self, lanes: Iterable["Lane"]) -> float:
        """Its rate as a share of the best on its engine. Engines differ too much to be compared so."""
        best = max(lane.rate for lane in lanes if lane.engine == self.engine)
        return max(self.rate / best, _LEAST_WEIGHT) if best else 1
