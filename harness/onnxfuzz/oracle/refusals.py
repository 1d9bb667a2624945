"""Whether a clean error is the engine's fault, which it is when the case is valid and its result defined."""

from dataclasses import replace

import onnx

from onnxfuzz.case import codec
from onnxfuzz.case.model import Case, Port
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.outcome import Outcome, Refused, Returned
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.oracle.exposing import without_weights
from onnxfuzz.oracle.outcomes import error
from onnxfuzz.oracle.verdict import Verdict


def judge_refusal(
    engine: Engine, case: Case, expected: Expected, outcome: Refused, direct: Verdict
) -> Verdict:
    """`direct`, the verdict by our kernels alone, corrected by further runs and by ONNX's own tools."""
    optimised = case.options.optimise and engine.support.optimiser
    if direct.kind == "rejected" and not (expected.invalid or expected.undefined or expected.declined):
        direct = error(outcome, expected) if _onnx_accepts(case, outcome.phase) else direct
    if direct.kind == "error" and optimised:
        # A rewritten graph may meet a declared limit in other words.
        plain = _unoptimised(engine, case)
        if isinstance(plain, Refused) and plain.unsupported:
            return Verdict("unsupported", plain.message, outcome=plain)
    if direct.is_finding or expected.invalid or expected.undefined or expected.declined:
        return direct
    # Whatever the message says, a case that runs without the optimiser is valid and supported.
    runs = optimised and len(case.graph.nodes) > 1 and _runs_as_written(engine, case, expected)
    return error(outcome, expected) if runs else direct


def _onnx_accepts(case: Case, phase: str) -> bool:
    """For a case that our kernels cannot work out: whether ONNX's checker, which must know each operator,
    passes it. A run may also fail on its operands' values, so then ONNX's own evaluator must get through."""
    graph = case.graph
    if not all(graph.function(node) or onnx.defs.has(node.op, node.domain) for node in graph.all_nodes()):
        return False
    try:
        onnx.checker.check_model(without_weights(case), full_check=True)
        if phase == "run":
            from onnx.reference import ReferenceEvaluator

            feeds = {port.name: feed for port, feed in zip(graph.inputs, case.feeds, strict=True)}
            ReferenceEvaluator(onnx.load_from_string(codec.model_bytes(graph))).run(None, feeds)
    except Exception:  # The evaluator raises whatever NumPy does.
        return False
    return True


def _unoptimised(engine: Engine, case: Case) -> Outcome:
    return engine.run(case._replace(options=case.options._replace(optimise=False)))


def _runs_as_written(engine: Engine, case: Case, expected: Expected) -> bool:
    """Unoptimised, and with every result an output: a runtime may drop the node that it lacks even so."""
    graph = case.graph
    if not isinstance(_unoptimised(engine, case), Returned):
        return False
    inner = {name for node in graph.nodes for name in node.outputs} - {port.name for port in graph.outputs}
    more = [Port(name, x.dtype, (None,) * x.ndim) for name, x in expected.values.items() if name in inner]
    whole = replace(graph, outputs=(*graph.outputs, *more), serialised=None)
    outcome = _unoptimised(engine, case._replace(graph=whole))
    return not (isinstance(outcome, Refused) and outcome.unsupported)
