"""Operators on sequences and optionals. Where the data is a container, `site.dtype` is the container's."""

from onnxfuzz.case.containers import held_by, kind_of, optional_of, sequence_of
from onnxfuzz.case.model import DType
from onnxfuzz.kernels import containers
from onnxfuzz.kernels.casting import CODES
from onnxfuzz.kernels.dtypes import FLOAT32
from onnxfuzz.ops.description import Call, Op, Site, Value
from onnxfuzz.ops.drawing import index_dtype, maybe, no_traits, simpler_axis, spelled
from onnxfuzz.ops.schema import accepts


def _sequence(site: Site, least: int = 0, rank: int | None = None) -> Value:
    """An earlier sequence of at least this length, or a new one of tensors of one shape."""
    earlier = site.upstream()
    if earlier and earlier.shape[0] >= least:
        return earlier
    rank = site.rng.randint(0, 3) if rank is None else rank
    return site.operand((site.rng.randint(least, 5), *(site.size(5) for _ in range(rank))))


def _position(site: Site, length: int, last: int) -> Value:
    return site.literal(site.rng.choice((-length, last, site.rng.randint(-length, last))), index_dtype(site))


def _draw_empty(site: Site) -> Call:
    (dtype,) = held_by(site.dtype)
    return Call([], {} if dtype == FLOAT32 and site.rng.random() < 0.5 else {"dtype": CODES[dtype]})


def _draw_construct(site: Site) -> Call:
    rng, first = site.rng, site.data()
    tensors = [first]
    for _ in range(rng.choice((0, 1, 1, 2, 4))):
        ragged = first.shape and rng.random() < 0.3
        tensors.append(site.operand((site.size(4), *first.shape[1:]) if ragged else first.shape))
    rng.shuffle(tensors)
    return Call(tensors, {})


def _draw_at(site: Site) -> Call:
    sequence = _sequence(site, 1)
    return Call([sequence, _position(site, sequence.shape[0], sequence.shape[0] - 1)], {})


def _draw_erase(site: Site) -> Call:
    sequence, position = _draw_at(site).inputs
    return Call([sequence, position if site.rng.random() < 0.75 else None], {})


def _draw_insert(site: Site) -> Call:
    rng, sequence = site.rng, _sequence(site)
    tensor = site.operand(tuple(site.size(5) for _ in range(rng.randint(0, 3))), held_by(site.dtype)[0])
    (length,) = sequence.shape
    return Call([sequence, tensor, _position(site, length, length) if rng.random() < 0.75 else None], {})


def _draw_concat(site: Site) -> Call:
    rng, attrs = site.rng, maybe(site, 0.6, new_axis=(0, 1, 1))
    rank = rng.randint(0 if attrs.get("new_axis") else 1, 3)
    sequence = _sequence(site, 1, rank)
    # The rank of an earlier sequence's tensors is not known here.
    axes = 1 if sequence == site.upstream() else rank + attrs.get("new_axis", 0)
    return Call([sequence], {**attrs, "axis": rng.randrange(-axes, axes)})


def _draw_split(site: Site) -> Call:
    rng, x = site.rng, site.data(1)
    axis, roll = rng.randrange(len(x.shape)), rng.random()
    size, split = x.shape[axis], None
    if roll < 0.35 or size > 32:
        split = site.literal(rng.randint(size // 8 + 1, size + 2), index_dtype(site))
    elif roll < 0.7:
        cuts = sorted(rng.randint(0, size) for _ in range(rng.randint(0, 3)))
        split = site.literal(
            [b - a for a, b in zip([0, *cuts], [*cuts, size], strict=True)], index_dtype(site)
        )
    attrs = maybe(site, 0.5, keepdims=(0, 0, 1))
    if axis or rng.random() < 0.5:
        attrs["axis"] = spelled(site, axis, len(x.shape))
    return Call([x, split], attrs)


def _wrapped(site: Site, op: str, dtype: DType) -> DType:
    """The dtype, or a sequence or an optional of it that the operator takes too."""
    if kind_of(dtype) != "tensor" or site.upstream():
        return dtype
    forms = (dtype, sequence_of(dtype), *[optional_of(dtype)] * 2, optional_of(sequence_of(dtype)))
    return site.rng.choice([form for form in forms if accepts(op, site.opset, form)])


def _element(site: Site, dtype: DType, *, filled: bool = False) -> Value:
    """Return an earlier result or a new operand. The first size of a new container is its length."""
    earlier, rng = site.upstream(), site.rng
    if earlier and not (filled and earlier.shape == (0,)):
        return earlier
    return site.operand((rng.randint(filled, 2), *(site.size(5) for _ in range(rng.randint(1, 3)))), dtype)


def _draw_optional(site: Site) -> Call:
    dtype, roll = _wrapped(site, "Optional", site.dtype), site.rng.random()
    return Call([_element(site, dtype)] if roll < 0.8 else [], {"type": dtype} if roll > 0.65 else {})


def _draw_has_element(site: Site) -> Call:
    if site.opset >= 18 and site.rng.random() < 0.05:
        return Call([], {})
    return Call([_element(site, _wrapped(site, "OptionalHasElement", site.dtype))], {})


def _draw_get_element(site: Site) -> Call:
    return Call([_element(site, _wrapped(site, "OptionalGetElement", site.dtype), filled=True)], {})


_POSITION = " A negative position counts from the end."

OPS = [
    Op(
        "SequenceEmpty",
        containers.sequence_empty,
        _draw_empty,
        "The result holds no tensor.",
        traits=no_traits,
    ),
    Op(
        "SequenceConstruct",
        containers.sequence_construct,
        _draw_construct,
        "The result holds the inputs in order.",
    ),
    Op(
        "SequenceLength",
        containers.sequence_length,
        lambda site: Call([_sequence(site)], {}),
        "The result is the number of tensors in the sequence.",
    ),
    Op(
        "SequenceAt",
        containers.sequence_at,
        _draw_at,
        "The result is the tensor at the position." + _POSITION,
        structural=(1,),
    ),
    Op(
        "SequenceInsert",
        containers.sequence_insert,
        _draw_insert,
        "The tensor is inserted before the position, or else at the end." + _POSITION,
        structural=(2,),
    ),
    Op(
        "SequenceErase",
        containers.sequence_erase,
        _draw_erase,
        "The tensor at the position, or else the last, is left out." + _POSITION,
        structural=(1,),
    ),
    Op(
        "ConcatFromSequence",
        containers.concat_from_sequence,
        _draw_concat,
        "The tensors are joined along the axis, which with new_axis is a new one.",
        simpler=simpler_axis,
    ),
    Op(
        "SplitToSequence",
        containers.split_to_sequence,
        _draw_split,
        "The input is cut along the axis into chunks of the given lengths, or else of 1. Only without split "
        "does keepdims=0 remove the axis.",
        structural=(1,),
        simpler=simpler_axis,
    ),
    Op("Optional", containers.optional, _draw_optional, "The result holds the input, or else is empty."),
    Op(
        "OptionalHasElement",
        containers.optional_has_element,
        _draw_has_element,
        "The result is false for an empty optional or no input, and true for anything else.",
    ),
    Op(
        "OptionalGetElement",
        containers.optional_get_element,
        _draw_get_element,
        "The result is what the optional holds, or the input itself if that is no optional.",
    ),
]
