"""Operators that pick elements by position."""

from collections.abc import Iterator
from itertools import pairwise
from math import prod

from onnxfuzz.case.model import Attrs
from onnxfuzz.kernels import slicing
from onnxfuzz.kernels.dtypes import LIMITS
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import index_dtype, simpler_axis, some_axes, spelled


def _draw_slice(site: Site) -> Call:
    rng, x, dtype = site.rng, site.data(1), index_dtype(site)
    rank, (least, most) = len(x.shape), LIMITS[dtype]
    named, stepped = rng.random() < 0.8, rng.random() < 0.6
    axes = some_axes(site, rank) if named else list(range(rank))
    rows = []
    for axis in axes:
        size = x.shape[axis]
        step = rng.choice((1, 1, 1, -1, -1, 2, -2, 3, -3)) if stepped else 1
        if stepped and rng.random() < 0.06:
            step = rng.choice((size + 1, -size - 1, most, least, least + 1))
        first = rng.randrange(size) if size and rng.random() < 0.6 else 0
        last = rng.randint(first, size - 1) if size and rng.random() < 0.6 else size - 1
        ends = [first, last + 1] if step > 0 else [last, first - 1]
        for side, end in enumerate(ends):
            if rng.random() < 0.08:
                ends[side] = rng.choice((most, least, most - 1, least + 1, 2**31 - 1, size + 1, -size - 1, 0))
            elif end == size and rng.random() < 0.5:
                ends[side] = most
            elif end < 0:
                ends[side] = rng.choice((least, -size - 1))
            elif end < size:
                ends[side] = spelled(site, end, size)
        rows.append((*ends, spelled(site, axis, rank), step))
    columns = zip(zip(*rows, strict=True), (True, True, named, stepped), strict=True)
    return Call([x, *(site.literal(values, dtype) if given else None for values, given in columns)], {})


def _draw_split(site: Site) -> Call:
    rng, x = site.rng, site.data(1)
    axis = rng.randrange(len(x.shape))
    total, count = x.shape[axis], rng.choice((1, 2, 2, 2, 3, 3, 4))
    attrs = {"axis": spelled(site, axis, len(x.shape))} if axis or rng.random() < 0.5 else {}
    wanted = (*(rng.random() > 0.01 for _ in range(count - 1)), True)
    divides = (
        total % count == 0
        if site.opset < 18
        else -(-total // count) * (count - 1) < total or rng.random() < 0.3
    )
    if divides and rng.random() < 0.6:
        return Call([x], attrs if site.opset < 18 else {**attrs, "num_outputs": count}, wanted)
    distinct = total >= count and rng.random() < 0.8
    cuts = rng.sample(range(1, total), count - 1) if distinct else rng.choices(range(total + 1), k=count - 1)
    return Call([x, site.literal([b - a for a, b in pairwise([0, *sorted(cuts), total])])], attrs, wanted)


def _draw_gather(site: Site) -> Call:
    rng, x = site.rng, site.data(1, 5)
    axis = rng.randrange(len(x.shape))
    size = x.shape[axis]
    most = max(2, min(20, 2048 // max(prod(x.shape) // max(size, 1), 1)))
    picks = [rng.randrange(size) for _ in range(site.size(most) if size else 0)]
    picks = [spelled(site, pick, size) for pick in picks] if site.opset >= 11 else picks
    roll, half = rng.random(), len(picks) // 2
    indices = (
        picks[0] if picks and roll < 0.3 else [picks[:half], picks[-half:]] if half and roll < 0.5 else picks
    )
    attrs = {"axis": spelled(site, axis, len(x.shape))} if axis or rng.random() < 0.5 else {}
    return Call([x, site.literal(indices, index_dtype(site))], attrs)


def _draw_reverse_sequence(site: Site) -> Call:
    rng, x, batch_axis = site.rng, site.data(2), site.rng.randrange(2)
    steps = x.shape[1 - batch_axis]
    lengths = rng.choices(range(min(rng.choice((0, 1, 1)), steps), steps + 1), k=x.shape[batch_axis])
    explicit = not batch_axis or rng.random() < 0.5
    attrs = {"batch_axis": batch_axis, "time_axis": 1 - batch_axis} if explicit else {}
    return Call([x, site.literal(lengths)], attrs)


def _draw_pad(site: Site) -> Call:
    rng, x = site.rng, site.data(1)
    rank = len(x.shape)
    mode = rng.choice(("constant", "constant", "reflect", "edge", "wrap" if site.opset >= 19 else "constant"))
    padded = some_axes(site, rank)[:3]
    named = site.opset >= 18 and rng.random() < 0.4
    sides = [
        _sides(site, mode, x.shape[a]) if a in padded else (0, 0) for a in (padded if named else range(rank))
    ]
    inputs: list[Value | None] = [x, site.literal([side[end] for end in (0, 1) for side in sides]), None]
    if rng.random() < (0.6 if mode == "constant" else 0.1):
        inputs[2] = site.literal(0, x.dtype) if rng.random() < 0.3 else site.operand((), role="weight")
    if named:
        # The schema allows int32 too, but ONNX's own shape inference then fails.
        inputs.append(site.literal([spelled(site, axis, rank) for axis in padded]))
    return Call(inputs, {"mode": mode} if mode != "constant" or rng.random() < 0.3 else {})


def _sides(site: Site, mode: str, size: int) -> tuple[int, int]:
    """The pads of one axis; at times one side removes elements."""
    rng = site.rng
    removed = rng.randint(0, size - (size > 0 and rng.random() < 0.9)) if rng.random() < 0.25 else 0
    left = size - removed
    once = mode == "reflect" and rng.random() < 0.85
    most = 3 if mode == "constant" else 0 if not left else left - 1 if once else 5
    if mode == "constant" and rng.random() < 0.02:
        return -size - 1, rng.randint(1, most)
    one, other = -removed or rng.randint(0, min(most, 5)), rng.randint(0, min(most, 5))
    return (one, other) if rng.random() < 0.5 else (other, one)


def _simpler_pad(attrs: Attrs) -> Iterator[Attrs]:
    """Reduce to the mode "edge", so that a cause that all the copying modes share gets one name."""
    if attrs.get("mode") in ("reflect", "wrap"):
        yield {"mode": "edge"}


OPS = [
    Op(
        "Slice",
        slicing.strided_slice,
        _draw_slice,
        "A negative start or end counts from the back. Then both are clamped to [0, size] for a positive "
        "step; for a negative step, the start to [0, size - 1] and the end to [-1, size - 1].",
        structural=(1, 2, 3, 4),
    ),
    Op(
        "Split",
        slicing.split,
        _draw_split,
        "The axis is cut into the given sizes, or into equal parts of which the last may be smaller.",
        structural=(1,),
        simpler=simpler_axis,
    ),
    Op(
        "Gather",
        slicing.gather,
        _draw_gather,
        "The axis is replaced by the shape of the indices; a negative index counts from the back.",
        structural=(1,),
        simpler=simpler_axis,
    ),
    Op(
        "ReverseSequence",
        slicing.reverse_sequence,
        _draw_reverse_sequence,
        "The first sequence_lens[i] steps of row i are reversed, and the others are copied.",
        structural=(1,),
        simpler=lambda attrs: iter([{}] if attrs else []),
        traits=lambda attrs: ["batch_axis=0"] if attrs.get("batch_axis") == 0 else [],
    ),
    Op(
        "Pad",
        slicing.pad,
        _draw_pad,
        "Each side of an axis gains as many elements as its pad says, filled as the mode says, or loses them "
        "if the pad is negative.",
        structural=(1, 3),
        simpler=_simpler_pad,
    ),
]
