"""Graphs that begin with a chosen operator or template, in a chosen dtype."""

from collections.abc import Sequence

from onnxfuzz.case.model import DType
from onnxfuzz.generate.draft import Draft, Trial
from onnxfuzz.generate.graphs import grow, loosen
from onnxfuzz.generate.patterns.catalogue import usable
from onnxfuzz.generate.patterns.template import Pattern, maybe
from onnxfuzz.generate.sketch import Sketch
from onnxfuzz.generate.source import Source

Aim = str | Pattern


def aims(source: Source) -> list[Aim]:
    patterns = dict.fromkeys(one.pattern for one in usable(source, source.opsets[-1]))
    wanted = [p for p in patterns if not source.focus or any(op in source.focus for op in (*p.ops, *p.also))]
    return [*(source.focus or source.ops), *(p for p in wanted if p.nodes <= source.max_nodes)]


def dtypes(source: Source, aim: Aim) -> list[DType]:
    if isinstance(aim, str):
        return source.newest_dtypes(aim)
    return list(dict.fromkeys(_dtypes(source, aim, source.opsets[-1])))


def aimed_graph(source: Source, aim: Aim, dtype: DType) -> Trial | None:
    rng = source.rng
    drawn = (rng.choice(source.opsets) for _ in range(3 * len(source.opsets)))
    opset = next((opset for opset in drawn if dtype in _dtypes(source, aim, opset)), None)
    if opset is None:
        return None
    s = Sketch(source, Draft(opset, source.options()))
    s.dtype = dtype
    if isinstance(aim, str):
        s.elements = rng.choice((s.elements, s.elements, 300, 1100))
        made = s.last_node(aim)
    else:
        s.variety = min(3 / aim.nodes, 1)
        made = [maybe(s, 0.3, ("Neg", "Abs"), aim.build(s))]
        s.frozen, s.variety = False, 1
    if made and rng.random() < 0.15:
        grow(s, made[0], template=rng.random() < 0.5)
    if rng.random() < 0.15:
        loosen(source, s.draft)
    return s.seal()


def _dtypes(source: Source, aim: Aim, opset: int) -> Sequence[DType]:
    if isinstance(aim, str):
        return source.dtypes(aim, opset)
    return next((one.dtypes for one in usable(source, opset) if one.pattern is aim), ())
