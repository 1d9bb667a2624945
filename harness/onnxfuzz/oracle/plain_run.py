"""Checking that the run which shows a model's intermediate tensors agrees with the user's plain run.

The two reuse buffers differently, and the first may lack a fusion.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from onnxfuzz.case.limits import is_small
from onnxfuzz.case.model import Array, Case, reads
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.generate.editor import Editor
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT16, FLOAT32, LIMITS
from onnxfuzz.ops.nesting import edited, functions_used
from onnxfuzz.oracle.agreement import agreement, draws_at_random
from onnxfuzz.oracle.compare import identical
from onnxfuzz.oracle.cutting import Cutter
from onnxfuzz.oracle.exposing import Exposer, is_finite
from onnxfuzz.oracle.verdict import Verdict


class PlainRun:
    def __init__(
        self,
        case: Case,
        plain: Returned,
        known: Mapping[str, Bounds],
        exposer: Exposer,
        cutter: Cutter,
        judge: Callable[[Case, Returned, Mapping[str, Bounds]], Verdict],
    ) -> None:
        """`judge` judges the run of another model region by region."""
        self.judge = judge
        self.case, self.plain, self.known, self.exposer, self.cutter = case, plain, known, exposer, cutter
        self.other_outputs: list[Array] | None = None
        """The model's outputs in an exposed run, if they were not bit for bit those of the plain one."""
        self.not_finite: set[str] = set()
        """The tensors of the exposed runs that held NaN or infinity."""

    def note(self, shown: Mapping[str, Array]) -> None:
        """Record the exposer's latest run, which showed these tensors."""
        if not identical(self.exposer.outputs, self.plain.outputs):
            self.other_outputs = self.exposer.outputs
        self.not_finite.update(name for name, values in shown.items() if not is_finite(values))

    def disagreement(self) -> Verdict | None:
        """Return a verdict if the plain run disagrees with the exposed runs, or else None."""
        if self.other_outputs is None:
            return None
        ends = [port.name for port in self.case.graph.outputs]
        behind = [self._nodes_behind(name) for name in ends]
        repeatable = [not self._draws_at_random(nodes) for nodes in behind]
        if self._agreement_of(repeatable).kind == "ok":
            return None
        outputs = zip(ends, self.plain.outputs, behind, repeatable, strict=True)
        agreed = self._agreement_of(
            [same and self._is_steady(name, x, nodes) for name, x, nodes, same in outputs]
        )
        if agreed.is_finding and not self._agrees_with_float32():
            detail = f"each node is right when its result is an output, but not otherwise: {agreed.detail}"
            return replace(agreed, detail=detail)
        why = "the results change when the intermediate tensors are outputs, as rounding may explain"
        return Verdict("unchecked", why, outcome=self.plain)

    def _agreement_of(self, compared: Sequence[bool]) -> Verdict:
        """Compare the plain run with the exposed one, in the outputs for which `compared` is true."""
        assert self.other_outputs is not None
        pairs = zip(self.other_outputs, self.plain.outputs, compared, strict=True)
        reference = [exposed if wanted else plain for exposed, plain, wanted in pairs]
        return agreement(self.exposer.engine, self.case, reference, self.plain)

    def _agrees_with_float32(self) -> bool:
        """Whether the plain run of a small float16 model agrees with a correct exposed run in float32.

        A runtime may keep its intermediates in float32, but must round those that are outputs. After a
        cancellation, that one rounding can change the whole result.
        """
        halves = {name: x for name, x in self.case.tensors().items() if x.dtype == FLOAT16}
        if not (halves and is_small(self.case)):
            return False
        editor = Editor.of(self.case)
        editor.tensors.update({name: x.astype(FLOAT32) for name, x in halves.items()})
        inner = [name for node in editor.nodes for name in node.outputs if name]
        editor.outputs, editor.earlier = list(dict.fromkeys([*editor.outputs, *inner])), []
        wide, expected = editor.seal()
        engine = self.exposer.engine
        outcome = engine.run(wide) if expected.outputs is not None else None
        # The plain run may use the float32 kernels, so a wrong one must not vouch for it.
        if not isinstance(outcome, Returned) or self.judge(wide, outcome, expected.values).is_finding:
            return False
        pairs = zip(outcome.outputs, self.plain.outputs, strict=False)
        with np.errstate(over="ignore"):
            reference = [x.astype(FLOAT16) if plain.dtype == FLOAT16 else x for x, plain in pairs]
        return agreement(engine, self.case, reference, self.plain).kind == "ok"

    def _nodes_behind(self, name: str) -> Sequence[int]:
        return self.cutter.region(self.cutter.makers[name], ()).nodes if name in self.cutter.makers else ()

    def _draws_at_random(self, places: Sequence[int]) -> bool:
        graph = self.cutter.graph
        nodes = tuple([graph.nodes[index] for index in places])
        return draws_at_random(edited(graph, nodes=nodes, functions=functions_used(nodes, graph)))

    def _is_steady(self, name: str, values: Array, behind: Sequence[int]) -> bool:
        """Whether rounding can move an output only a little: no jump, overflow or hazard leads to it."""
        bounds = self.known.get(name)
        if bounds is not None and bounds.dtype in LIMITS and bounds.undefined.any():
            return False
        # A fused kernel may overflow in other places than its nodes do, and only its bounds can judge that.
        nodes = [self.cutter.graph.nodes[index] for index in behind]
        tensors = {name for node in nodes for name in (*reads(node), *node.outputs)}
        return is_finite(values) and self.not_finite.isdisjoint(tensors) and self.exposer.is_smooth(behind)
