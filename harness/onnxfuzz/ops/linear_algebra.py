"""Einsum, GroupedMatMul and Det."""

from collections.abc import Iterator
from math import prod

import numpy as np

from onnxfuzz.case.model import Attrs
from onnxfuzz.kernels import linear_algebra
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import EXACT_INTEGERS, index_dtype, integer_hazard, maybe

_LABELS = "abcdijkmnzABZ"
_MAX_WORK = 4000
"""Once the product of all labels' sizes exceeds this, a new label has size 1."""


def _draw_einsum(site: Site) -> Call:
    rng, x = site.rng, site.data(0, 4)
    unused = rng.sample(_LABELS, len(_LABELS))
    start = rng.choice((0, 0, rng.randint(0, len(x.shape))))
    batch = x.shape[start : start + rng.randint(0, 2)] if rng.random() < 0.3 else None
    sizes: dict[str, int] = {}

    def label(size: int) -> str:
        """A new label, or at times one that has this size already: within a term, that takes a diagonal."""
        same = [name for name, known in sizes.items() if known == size]
        name = rng.choice(same) if same and rng.random() < 0.3 else unused.pop()
        sizes[name] = size
        return name

    first = [label(size) for size in x.shape[:start] + x.shape[start + len(batch or ()) :]]
    if batch is not None:
        first.insert(start, "...")
    terms, operands = [first], [x]
    for _ in range(rng.choice((0, 1, 1, 1, 1, 2))):
        term = rng.sample(list(sizes), rng.randint(min(len(sizes), rng.random() < 0.8), min(len(sizes), 3)))
        for _ in range(rng.choice((0, 1, 1, 2))):
            term.append(label(site.size(9) if prod(sizes.values()) * prod(batch or ()) < _MAX_WORK else 1))
        if batch is not None and rng.random() < 0.7:
            term.append("...")
        rng.shuffle(term)
        spread = [rng.choice((size, size, 1)) for size in batch or ()]
        shape = tuple(size for name in term for size in (spread if name == "..." else [sizes[name]]))
        terms.append(term)
        operands.append(site.operand(shape))
    equation = rng.choice((",", ",", ", ")).join(map("".join, terms))
    if rng.random() < 0.8:
        kept = [name for name in sizes if rng.random() < (0.85 if equation.count(name) == 1 else 0.4)][:4]
        kept += [] if batch is None else ["..."]
        rng.shuffle(kept)
        equation += rng.choice(("->", "->", " -> ")) + "".join(kept)
    return Call(operands, {"equation": equation})


def _einsum_traits(attrs: Attrs) -> Iterator[str]:
    left, arrow, _ = attrs.get("equation", "").partition("->")
    if not arrow:
        yield "implicit"
    if "..." in left:
        yield "ellipsis"
    if any(term.count(name) > 1 for term in left.split(",") for name in term if name.isalpha()):
        yield "diagonal"


def _draw_grouped_matmul(site: Site) -> Call:
    rng, x = site.rng, site.data(2, 2)
    (rows, inner), groups, columns, picks = x.shape, site.size(5, 1), site.size(17), site.size(3)
    attrs = maybe(site, 0.5, transB=(0, 1, 1))
    shape = (groups, columns, inner) if attrs.get("transB") else (groups, inner, columns)
    selected = np.reshape(rng.choices(range(groups), k=rows * picks), (rows, picks))
    bias = site.operand((groups, columns), role="weight") if rng.random() < 0.5 else None
    return Call(
        [x, site.operand(shape, role="weight"), site.literal(selected, index_dtype(site)), bias], attrs
    )


def _draw_det(site: Site) -> Call:
    x, order = site.upstream(2, 5), site.size(9)
    if x is None or x.shape[-1] != x.shape[-2]:
        x = site.operand((*(site.size(3) for _ in range(site.rng.randrange(3))), order, order))
    return Call([x], {})


OPS = [
    Op(
        "Einsum",
        linear_algebra.einsum,
        _draw_einsum,
        "The result is the sum, over the labels that the output lacks, of the products of the inputs. "
        "Without an arrow the output has the labels that occur once, in ASCII order." + EXACT_INTEGERS,
        hazards=integer_hazard(linear_algebra.einsum),
        traits=_einsum_traits,
    ),
    Op(
        "GroupedMatMul",
        linear_algebra.grouped_matmul,
        _draw_grouped_matmul,
        "Each row of the input is multiplied by the matrices that its group indices select, plus their bias.",
        structural=(2,),
    ),
    Op("Det", linear_algebra.det, _draw_det, "The result is the determinant of each matrix."),
]
