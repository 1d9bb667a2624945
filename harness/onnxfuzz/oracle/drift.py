"""How far a model's outputs lie from those that correct kernels give."""

from collections.abc import Sequence

from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.outcome import Returned
from onnxfuzz.kernels.bounds import Bounds, Parts
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.ops.recurrent import STEPWISE
from onnxfuzz.oracle import tightness
from onnxfuzz.oracle.compare import compare
from onnxfuzz.oracle.verdict import Deviation


def drift(case: Case, outputs: Sequence[Array]) -> dict[str, Deviation]:
    """Return each output's deviation, by name. An output that our kernels cannot compute is left out.

    Our kernels run the whole model, and continue from the middle of each node's bounds so that these stay
    tight.
    """
    graph = case.graph
    deep = [node for node in graph.nodes if node.key in STEPWISE or node.graphs or graph.function(node)]
    flowed = {name for node in deep for name in node.outputs}

    def middle(name: str, x: Bounds) -> Bounds:
        if x.lo is x.hi or isinstance(x, Parts):
            return x
        # The middle of bounds that have grown over many steps is no estimate of the result.
        if name in flowed and not tightness.share_of([x], hazards=False).enough:
            return x
        return Bounds.exactly(x.pick()).undefined_where(x.undefined)

    values, moved = evaluate(case, settle=middle, keep=False).values, {}
    for port, actual in zip(graph.outputs, outputs, strict=False):
        right = values.get(port.name)
        if right is not None and tightness.share_of([right], hazards=False).tight > 0:
            mismatch = compare((right,), Returned([actual]))
            moved[port.name] = mismatch.error if mismatch else Deviation(0.0, 0.0)
    return moved
