"""How a campaign shares its time among targets: by how often each has lately reached something new."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from onnxfuzz.campaign.handle import Handle

_LEAST_WEIGHT = 0.04
"""A target that finds no new coverage still gets this share of the time that the best target gets."""
_FADING = 0.25
"""The weight of a turn, relative to the turn after it."""


@dataclass
class Lane:
    """One target on one engine. The lane that has `used` the least gets the next turn."""

    target: str
    engine: str
    handles: list[Handle] = field(default_factory=list)
    used: float = 0
    """The seconds or cases that it has used, each divided by its weight at the time."""
    _models: float = 0
    _kept: float = 0

    def record(self, models: int, kept: int) -> None:
        """Note how many models a turn ran, and how many cases it kept for the corpus."""
        self._models = self._models * _FADING + models
        self._kept = self._kept * _FADING + kept

    @property
    def rate(self) -> float:
        """The cases kept per model.

        A rate per second would penalise the lane for the time spent on triage.
        """
        return self._kept / max(self._models, 1)

    def weight(self, lanes: Iterable["Lane"]) -> float:
        """Its rate as a share of the best lane's on the same engine.

        Rates on different engines are not comparable.
        """
        best = max(lane.rate for lane in lanes if lane.engine == self.engine)
        return max(self.rate / best, _LEAST_WEIGHT) if best else 1
