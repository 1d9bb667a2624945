"""What `check` prints under a verdict."""

from collections.abc import Iterator, Mapping

from onnxfuzz.oracle.survey import Survey
from onnxfuzz.oracle.verdict import Deviation, WrongNode


def survey_lines(surveyed: Survey, moved: Mapping[str, Deviation]) -> Iterator[str]:
    """Yield the lines under a verdict.

    They hold text from the model, so the caller must make them printable.
    """
    if surveyed.verdict.is_finding and surveyed.spoiled:
        yield surveyed.spoiled
    if surveyed.not_finite and not surveyed.not_finite.harm:
        yield f"Note: {surveyed.not_finite}"
    if wrong := surveyed.wrong:
        yield "1 node is wrong:" if len(wrong) == 1 else f"{len(wrong)} nodes are wrong, the worst first:"
        ranked = sorted(wrong, key=lambda one: (one.error.relative, one.error.absolute), reverse=True)
        yield from (f"  {_wrong_line(one)}" for one in ranked)
    if moved:
        yield "Compared with the results of correct kernels:"
        for name, error in moved.items():
            yield f"  the output {name!r} is {error if error.absolute else 'unchanged'}"
    elif surveyed.verdict.kind == "mismatch":
        yield "How far the outputs moved is not known, because our kernels cannot compute them."


def _wrong_line(wrong: WrongNode) -> str:
    fused = f", fused with {'+'.join(node.op for node in wrong.fused)}," if wrong.fused else ""
    if wrong.error.absolute == float("inf"):
        return f"{wrong.node}{fused.removesuffix(',')}: {wrong.detail}"
    return f"{wrong.node}{fused} is {wrong.error}{wrong.trade and f', through the trade {wrong.trade!r}'}"
