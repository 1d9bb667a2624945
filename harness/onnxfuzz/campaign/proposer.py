"""Chooses between a fresh case, a mutant and a cross, by what each has yielded of late."""

from onnxfuzz.case import codec
from onnxfuzz.case.model import Case
from onnxfuzz.errors import BadInput
from onnxfuzz.generate import mutate
from onnxfuzz.generate.mutate import Proposal
from onnxfuzz.generate.source import Source

_CACHE_BYTES = 1 << 23
_CACHE_ENTRY = 8000
_BULKY = 1 << 15
"""A case of more bytes is slow to run, and so would its mutants be."""


class Proposer:
    def __init__(self, source: Source, guided: bool) -> None:
        self._source, self._guided = source, guided
        self._yields = {"fresh": 0.5, "mutant": 0.5}
        self._decoded: dict[bytes, Case] = {}
        self._decoded_bytes = 0
        self.latest: tuple[bytes, Case | None] = (b"", None)
        """libFuzzer mutates the latest case again several times before it picks another from the corpus."""

    def next(self, data: bytes, other: bytes) -> tuple[Proposal, str]:
        """A case and its origin, given the one or two that libFuzzer offers as parents."""
        source, yields = self._source, self._yields
        share = min(max(yields["fresh"] / (yields["fresh"] + yields["mutant"]), 0.25), 0.8)
        if len(data) > _BULKY:
            share = 0.95
        parent = self._decode(data) if self._guided and source.rng.random() > share else None
        if parent is None:
            return mutate.fresh(source), "fresh"
        donor = self._decode(other) if other and source.rng.random() < 0.3 else None
        if donor is None:
            return mutate.mutant(source, parent), "mutant"
        return mutate.cross(source, parent, donor), "mutant"

    def reward(self, origin: str, novel: bool) -> None:
        self._yields[origin] += (novel + 1e-4 - self._yields[origin]) / 500

    def _decode(self, data: bytes) -> Case | None:
        case = self.latest[1] if data == self.latest[0] else self._decoded.get(data)
        if case is None:
            try:
                case = codec.decode(data)
            except BadInput:
                return None
            self._remember(data, case)
        return case if case.graph.nodes else None

    def _remember(self, data: bytes, case: Case) -> None:
        self._decoded[data] = case
        self._decoded_bytes += len(data) + _CACHE_ENTRY
        while self._decoded_bytes > _CACHE_BYTES:
            oldest = next(iter(self._decoded))
            self._decoded_bytes -= len(oldest) + _CACHE_ENTRY
            del self._decoded[oldest]
