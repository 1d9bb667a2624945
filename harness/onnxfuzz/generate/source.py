"""What a campaign may generate, and the randomness that it draws on."""

from collections.abc import Sequence
from random import Random

from onnxfuzz.case.model import Case, DType, Options
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.forms import form_of
from onnxfuzz.generate.values import Values
from onnxfuzz.kernels.dtypes import FLOAT32, FORMATS, INT32, INT64, NAMES
from onnxfuzz.ops.description import OLDEST_OPSET
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import NEWEST_OPSET, signature

_COMMON_OPSET = 13
_USUAL_PER_RARE = 6
"""About how many draws are of a numeric dtype, for each draw of a string, a small type or a container."""
_ONE_PASS_OFF = 0.1
_USED = 0.06
"""The share of graphs whose session is used in another way. Each costs a few plain ones."""


class Source:
    def __init__(
        self,
        seed: int,
        ops: Sequence[str],
        support: Support,
        *,
        focus: Sequence[str] = (),
        dtypes: Sequence[str] = (),
        max_nodes: int = 1,
    ) -> None:
        """Every case uses only `ops`, holds one of `focus` if any are named, and has its data in `dtypes`."""
        self.keep_to(())
        self.rng = Random(seed)
        self.values = Values(self.rng)
        self.support = support
        self.max_nodes = min(max_nodes, support.max_nodes)
        self.wanted_dtypes = frozenset(dtypes)
        self.cpus: Sequence[str] = ("",)
        """The instruction sets that take turns, as `Options.cpu` names them. New cases get the first."""
        usable = [opset for opset in support.opsets if OLDEST_OPSET <= opset <= NEWEST_OPSET]
        self.opsets = [opset for opset in usable for _ in range(1 if opset < _COMMON_OPSET else 3)]
        """The opsets to draw from, with the common ones repeated. The newest comes last."""
        self._dtypes: dict[tuple[str, int], list[DType]] = {}
        self._eras: dict[frozenset[str], list[list[int]]] = {}
        self._avoided: set[tuple[str, str]] = set()
        self.ops = [name for name in ops if any(self.dtypes(name, opset) for opset in reversed(usable))]
        """The operators that the engine has, in a wanted dtype."""
        self._usable = frozenset(self.ops)
        self.focus = [name for name in focus if name in self.ops]

    def keep_to(self, regions: Sequence[Case]) -> None:
        """Restrict every case to one of these regions, at other sizes and values.

        No regions means no restriction.
        """
        self.regions, self.forms = regions, frozenset(map(form_of, regions))

    def __contains__(self, op: str) -> bool:
        return op in self._usable

    def dtypes(self, op: str, opset: int) -> list[DType]:
        """The data dtypes to draw from, the common ones repeated. Empty if the operator cannot be used."""
        found = self._dtypes.get((op, opset))
        if found is None:
            sig = signature(OPS[op], opset) if opset >= OPS[op].since else None
            usual, rare = (
                self._allowed(op, each) for each in ((sig.dtypes, sig.main.rare) if sig else ((), ()))
            )
            usual_weight = 4 if any(d not in FORMATS for d in usual) else 8
            weights = {NAMES[FLOAT32]: usual_weight, NAMES[INT32]: 2, NAMES[INT64]: 2}
            found = [d for d in usual for _ in range(weights.get(NAMES[d], 1))]
            repeats = 1 + _USUAL_PER_RARE * len(rare) // max(len(found), 1)
            found = self._dtypes[op, opset] = found + rare + found * (repeats - 1)
        return found

    def _allowed(self, op: str, dtypes: Sequence[DType]) -> list[DType]:
        wanted = self.wanted_dtypes
        return [d for d in dtypes if self.support.allows(op, NAMES[d]) and (not wanted or NAMES[d] in wanted)]

    def newest_dtypes(self, op: str) -> list[DType]:
        """Return the dtypes of the newest opset that has the operator, once each."""
        found = (self.dtypes(op, opset) for opset in reversed(self.opsets))
        return list(dict.fromkeys(next(filter(None, found), ())))

    def eras(self, ops: frozenset[str]) -> list[list[int]]:
        """The opsets that have all these operators, in groups within which none of them changes."""
        if ops not in self._eras:
            groups: dict[tuple[int, ...], list[int]] = {}
            for opset in dict.fromkeys(self.opsets):
                if all(op in self and self.dtypes(op, opset) for op in ops):
                    groups.setdefault(tuple([id(signature(OPS[op], opset)) for op in ops]), []).append(opset)
            self._eras[ops] = list(groups.values())
        return self._eras[ops]

    def avoid(self, op: str, dtype: str) -> None:
        """Stop drawing a dtype that the engine turned out to lack, as long as anything else is left."""
        if (op, dtype) in self._avoided or op not in OPS:
            return
        self._avoided.add((op, dtype))
        for dtypes in [self.dtypes(op, opset) for opset in set(self.opsets)]:
            kept = [d for d in dtypes if NAMES[d] != dtype]
            if kept or (len(self.ops) > 1 and op not in self.focus and self.max_nodes > 1):
                dtypes[:] = kept

    def on_wanted_cpu(self, case: Case) -> Case:
        """Move a case to this campaign's instruction set, unless it is already on one of those wanted.

        A stored case may come from a campaign under other instruction sets, or on another machine.
        """
        return case if case.options.cpu in self.cpus else self.on_current_cpu(case)

    def on_current_cpu(self, case: Case) -> Case:
        return case._replace(options=case.options._replace(cpu=self.cpus[0]))

    def next_cpu(self) -> None:
        self.cpus = (*self.cpus[1:], self.cpus[0])

    def options(self) -> Options:
        rng, support = self.rng, self.support
        optimise = not support.optimiser or rng.random() < (0.85 if self.max_nodes > 1 else 0.5)
        threads = rng.choice((2, 3, 4)) if support.threads and rng.random() < 0.06 else 1
        switched = optimise and support.switches and rng.random() < 0.5
        disabled: tuple[str, ...] = (rng.choice(support.switches),) if switched else ()
        settings: tuple[str, ...] = (
            (rng.choice(support.settings),) if support.settings and rng.random() < 0.15 else ()
        )
        lossy = support.lossy and rng.random() < 0.35
        if lossy and optimise and support.lossy_settings and self.max_nodes > 1 and rng.random() < 0.3:
            settings += (rng.choice(support.lossy_settings),)
        if optimise and support.passes and self.max_nodes > 1 and rng.random() < _ONE_PASS_OFF:
            disabled += (rng.choice(support.passes),)
        if support.uses and rng.random() < (_USED if self.max_nodes > 1 else _USED / 4):
            drawn = rng.choices(support.uses, k=rng.choice((1, 1, 2)))
            settings += tuple({use.partition("=")[0]: use for use in drawn}.values())
        return Options(optimise, threads, disabled, 1, lossy, settings, self.cpus[0])
