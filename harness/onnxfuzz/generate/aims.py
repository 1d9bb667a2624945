"""Graphs that begin with a chosen operator or template, in a chosen dtype."""

from collections.abc import Sequence
from enum import Enum, auto

from onnxfuzz.case.model import DType
from onnxfuzz.generate.editor import Editor, Example
from onnxfuzz.generate.graph_builder import GraphBuilder
from onnxfuzz.generate.graphs import GrowingBuilder, finish, grow
from onnxfuzz.generate.illegal import break_one
from onnxfuzz.generate.patterns.catalogue import usable
from onnxfuzz.generate.patterns.template import Pattern, maybe
from onnxfuzz.generate.source import Source
from onnxfuzz.ops.description import Value

Aim = str | Pattern


class Style(Enum):
    """The kinds of case that reach different code in one operator."""

    PLAIN = auto()
    LARGE = auto()
    EMPTY = auto()
    ODD = auto()
    """The case has extreme values and, for a template, near misses."""
    ILLEGAL = auto()
    FOLLOWED = auto()
    """The aim is followed by another operator or template."""


def aims(source: Source) -> list[Aim]:
    patterns = dict.fromkeys(one.pattern for one in usable(source, source.opsets[-1]))
    wanted = [p for p in patterns if not source.focus or any(op in source.focus for op in (*p.ops, *p.also))]
    fitting = [p for p in wanted if p.nodes <= source.max_nodes]
    every: list[Aim] = [*(source.focus or source.ops), *fitting]
    return [aim for aim in every if dtypes(source, aim)]


def dtypes(source: Source, aim: Aim) -> list[DType]:
    if isinstance(aim, str):
        return source.newest_dtypes(aim)
    return list(dict.fromkeys(_dtypes(source, aim, source.opsets[-1])))


def copies(aim: Aim, style: Style) -> int:
    """Return how many uses go into one graph.

    It is 1 if they are illegal, as an engine stops at the first.
    """
    return 1 if style is Style.ILLEGAL else 4 if isinstance(aim, str) else max(4 // max(aim.nodes - 1, 1), 1)


def aimed_graph(source: Source, aim: Aim, dtypes: Sequence[DType], style: Style) -> Example | None:
    """Build a graph with one use of the aim for each dtype, since a load costs as much as several nodes."""
    rng = source.rng
    if (opset := _opset(source, aim, dtypes[0])) is None:
        return None
    g = GrowingBuilder(source, Editor(opset, source.options()))
    g.empty = 0.25 if style is Style.EMPTY else 0
    if isinstance(aim, str) and style is not Style.FOLLOWED and rng.random() < 0.5:
        # The optimiser takes most of a load's time, and has little to do for unconnected nodes.
        g.editor.options = g.editor.options._replace(optimise=not source.support.optimiser, disabled=())
    if style is Style.LARGE:
        g.elements = rng.choice((300, 1100, 5000))
        if source.support.threads and rng.random() < 0.3:
            g.editor.options = g.editor.options._replace(threads=rng.choice((2, 3, 4)))
    if style is Style.ODD:
        g.near_miss, g.harsh = 0.25, 0.5
    for dtype in dtypes:
        if dtype in _dtypes(source, aim, opset) and not g.expected.unknown:
            with g.tentatively():
                g.focus, g.dtype = None, dtype
                made = _add(g, aim)
                if made and style is Style.FOLLOWED:
                    grow(g, made[0], template=rng.random() < 0.5)
    if not g.editor.nodes:
        return None
    return break_one(source, g.seal()) if style is Style.ILLEGAL else finish(g)


def usual_graph(source: Source, aim: Aim, dtype: DType) -> Example | None:
    """Build one small use of the aim with ordinary values. An optimiser is likely to match a template's."""
    rng, options, lone = source.rng, source.options(), isinstance(aim, str)
    if (opset := _opset(source, aim, dtype)) is None:
        return None
    optimise = not source.support.optimiser or not lone or rng.random() < 0.3
    threads = 4 if source.support.threads and rng.random() < 0.12 else 1
    options = options._replace(optimise=optimise, threads=threads, disabled=(), settings=())
    g = GrowingBuilder(source, Editor(opset, options))
    g.dtype, g.empty, g.harsh, g.elements = dtype, 0, 0, 48
    g.near_miss = 0 if lone else 0.04
    _add(g, aim, tail=0.6, variety=rng.choice((0, 0, 1)))
    return g.seal()


def _opset(source: Source, aim: Aim, dtype: DType) -> int | None:
    """Draw an opset that has the aim in this dtype.

    It is one in which a template is usual, or one of a version that is drawn evenly, or any.
    """
    rng, roll = source.rng, source.rng.random()
    usual = [] if isinstance(aim, str) else [opset for opset in aim.usual if opset in source.opsets]
    eras = source.eras(frozenset([aim] if isinstance(aim, str) else (*aim.ops, *aim.also)))
    groups = [usual] if usual and roll > 0.6 else eras if eras and roll < 0.4 else [source.opsets]
    drawn = (
        rng.choice(rng.choice(each)) for each in [groups] * 4 + [[source.opsets]] * 2 * len(source.opsets)
    )
    return next((opset for opset in drawn if dtype in _dtypes(source, aim, opset)), None)


def _add(g: GraphBuilder, aim: Aim, tail: float = 0.3, variety: float = 1) -> list[Value]:
    """`tail` is the chance of a further node after a template. Many rewrites leave an output alone."""
    if isinstance(aim, str):
        return g.last_node(aim)
    g.variety = variety * min(3 / aim.nodes, 1)
    result = maybe(g, tail, ("Neg", "Abs"), aim.build(g))
    g.frozen, g.variety = False, 1
    return [result]


def _dtypes(source: Source, aim: Aim, opset: int) -> Sequence[DType]:
    if isinstance(aim, str):
        return source.dtypes(aim, opset)
    return next((one.dtypes for one in usable(source, opset) if one.pattern is aim), ())
