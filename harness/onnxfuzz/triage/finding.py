"""A finding: one cause, and what is known about it. This is the content of `finding.json`.

`onnxfuzz list` must start quickly, so nothing here imports NumPy.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from onnxfuzz.case.processors import ARM_LEVELS
from onnxfuzz.native.crash import Crash
from onnxfuzz.native.location import Location
from onnxfuzz.oracle.verdict import Worst
from onnxfuzz.triage.cause import Cause, Claim

SEVERITIES = ("low", "medium", "high", "critical")


@dataclass(frozen=True)
class Finding:
    id: str
    """Twelve hex digits. It is a label: `causes` decide which failures are this finding."""
    kind: str
    """The verdict."""
    engine: str
    """The engine without a release: "onnxruntime", "backend:mine"."""
    ops: tuple[str, ...]
    title: str
    symptom: str
    """How it fails, in words that hold across machines: "SIGFPE", "wrong value", "wrong shape"."""
    needs: tuple[str, ...]
    """What the minimal case needs in order to fail: "dtype int32", "Div MIN / -1", "optimiser on"."""
    detail: str
    """The verdict's explanation. It may hold any text from the model or the runtime."""
    version: str = ""
    """The release of the runtime."""
    platform: str = ""
    found: str = ""
    """When it was first stored, in ISO 8601 and UTC."""
    dtypes: tuple[str, ...] = ()
    """Every dtype with which the minimal case fails."""
    special: str = ""
    """The special value that the mismatch needs, if any: "NaN", "infinity" or "subnormal"."""
    rule: str = ""
    """What the specification says of the case."""
    node: str = ""
    """The first node that goes wrong."""
    optimiser: str = ""
    """The optimiser without which it passes."""
    matters: dict[str, str] = field(default_factory=dict)
    """The effect of changing one thing, such as {"optimiser off": "passes", "4 threads": "fails too"}."""
    nearest_passing: str = ""
    """The one change that makes the minimal case pass."""
    reproduced: int = 1
    attempts: int = 1
    minimal: bool = True
    """False when the minimiser was stopped early."""
    asan: bool = False
    """Whether it shows only under `--asan`."""
    crash: Crash | None = None
    location: Location | None = None
    """Where in the runtime's source it fails, as exactly as can be known."""
    worst: Worst | None = None
    engines: dict[str, str] = field(default_factory=dict)
    """The verdict of each engine of the campaign on the minimal case."""
    repro_fails: bool | None = None
    """Whether `repro.py` failed when it was run in a fresh process."""
    repro_needs: tuple[str, ...] = ()
    """What `repro.py` needs beyond the plainest script: "options", "guard", "poison", "files" or
    "every output"."""
    causes: tuple[Cause, ...] = ()
    """The cause of the minimal case, then the causes of other cases that are known to be the same bug.

    It is empty in a finding that an older release stored.
    """
    claims: tuple[Claim, ...] = ()
    """What a report may say of its conditions and workarounds. An older release's finding has none."""
    aliases: tuple[str, ...] = ()
    """Other ids that cases of this bug have been given."""
    releases: dict[str, str] = field(default_factory=dict)
    """The release of each of `engines`."""
    cpu: str = ""
    """The level of `--cpu` that it needs, if the machine's own does not show it."""
    on_the_cpu: bool = False
    """Whether it was found on a provider, but the CPU provider alone fails in exactly the same way."""
    stray_access: bool = False
    """Whether it is known to read or write out of bounds, although its symptom does not say so."""
    private: bool = False
    """Whether it needs a user's own values or names. The failing case is then under `reports/private/`."""
    revision: int = 0
    """Counts how often the case was replaced or found flaky. Of two copies, the higher revision is kept."""

    @property
    def cause(self) -> Cause | None:
        return self.causes[0] if self.causes else None

    @property
    def trade(self) -> str:
        """If the finding is a deliberate trade of accuracy for speed, the name of that trade.

        Otherwise "".
        """
        return self.cause.trade if self.cause else ""

    @property
    def needs_arm(self) -> bool:
        return self.cpu in ARM_LEVELS

    @property
    def passes(self) -> tuple[str, ...]:
        return tuple(filter(None, self.optimiser.split("+")))

    @property
    def ids(self) -> tuple[str, ...]:
        return (self.id, *self.aliases)

    def joined(self, aliases: Iterable[str] = (), causes: Iterable[Cause] = ()) -> Self:
        """Return a copy with further aliases and causes of the same bug."""
        names = tuple(name for name in dict.fromkeys((*self.aliases, *aliases)) if name != self.id)
        return replace(self, aliases=names, causes=tuple(dict.fromkeys((*self.causes, *causes))))

    def after_runs(self, runs: int) -> Self:
        """Return a copy that counts `runs` more runs of the case, of which only the last one failed."""
        counted = replace(self, reproduced=self.reproduced + 1, attempts=self.attempts + runs)
        return replace(counted, revision=self.revision + 1)

    @property
    def memory_error(self) -> bool:
        crashed = self.crash is not None and self.crash.memory_error
        return crashed or self.symptom == "unwritten output" or self.stray_access

    @property
    def flaky(self) -> bool:
        return self.reproduced < self.attempts

    @property
    def severity(self) -> str:
        if self.memory_error:
            return "critical"
        if self.special and self.kind == "mismatch":
            return "low"
        return "medium" if self.kind == "error" else "high"
