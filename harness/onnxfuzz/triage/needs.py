"""What a minimal case needs, in the fixed words from which ids are made and which the minimiser compares."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Node
from onnxfuzz.generate.editor import Editor, Example, steering
from onnxfuzz.generate.resize import labelled, sizes_of
from onnxfuzz.generate.retype import data_dtypes
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FLOAT32, NAMES
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import signature
from onnxfuzz.ops.traits import attribute_traits, operand_traits
from onnxfuzz.oracle.specials import specials_among
from onnxfuzz.triage.wording import wording

LARGE_VALUES = "large values"
SHARED_OPERAND = "a shared operand"
_NEGATIVE_VALUES = "negative values"
QUANTISERS = ("QuantizeLinear", "DequantizeLinear")
SCALES = _SEVERAL_SCALES, _VECTOR_SCALE, _SHORT_SCALE = (
    "several scales",
    "one scale in a vector",
    "16-bit scales",
)
LARGE_SIZE = 5
"""Thresholds differ with the machine's vector width, so all sizes from here up are just "large"."""


class Needs(NamedTuple):
    """What a minimal case needs in order to fail.

    Ids are hashed from these words and must stay the same between releases, so the words must not change.
    """

    dangers: frozenset[str]
    """Hazards, illegal operands, empty tensors and special values. Each is a cause of failures in itself, so
    the minimiser never brings one in."""
    choices: frozenset[str]
    """Attributes, optional operands, constants, large sizes and run options."""
    dtypes: frozenset[str]
    """The case's dtypes other than float32."""
    incidental: frozenset[str]
    """Ordinary properties of shapes and values, which often only make a flaw visible."""

    def all(self) -> frozenset[str]:
        return self.dangers | self.choices | self.dtypes | self.incidental


def facts_of(example: Example) -> Needs:
    editor = Editor.of(example.case)
    dtypes = frozenset(f"dtype {NAMES[dtype]}" for dtype in data_dtypes(editor) if dtype != FLOAT32)
    return Needs(dangers_of(example), choices_of(editor), dtypes, frozenset(_incidental(example, editor)))


def choices_of(editor: Editor) -> frozenset[str]:
    return frozenset(_choices(editor))


def dangers_of(example: Example) -> frozenset[str]:
    case, expected = example
    found = {f"{node.op} {hazard}" for node, hazard in expected.hazards}
    if not _unremarkable(expected.values.values()):
        found.update(specials_among(expected.values.values()))
    if expected.invalid:
        op, _, problem = expected.invalid.partition(": ")
        found.add(f"invalid {op}: {wording(problem)}")
    editor = Editor.of(case)
    steers = steering(editor.nodes)
    editor.tensors |= {name: x.lo for name, x in expected.values.items()}
    if any(not x.size for name, x in editor.tensors.items() if name not in steers):
        named = [f"{op} {label}=0" for op, label, size in _labelled_sizes(editor) if not size]
        found.update(named or ["empty tensor"])
    return frozenset(found)


def risks_of(example: Example) -> frozenset[str]:
    """Return what the minimiser must not introduce: the case's dangers, and a bias with a mismatched scale.

    Integer kernels add a bias to the products without rescaling it. So they go wrong whenever its scale is
    not that of the products, whatever the original failure was. The ids of findings do not depend on this.
    """
    nodes, values = example.case.graph.nodes, example.expected.values
    scales = {
        node.outputs[0]: values[node.inputs[1]].lo.astype(np.float64).ravel()
        for node in nodes
        if node.op == "DequantizeLinear" and node.outputs and values.keys() & node.inputs[1:2]
    }
    for node in nodes:
        if node.op in ("Conv", "Gemm") and len(node.inputs) == 3 and scales.keys() >= set(node.inputs):
            x, weights, bias = map(scales.__getitem__, node.inputs)
            if len({x.size, weights.size, bias.size} - {1}) > 1 or not np.allclose(
                x * weights, bias, 1e-6, 0
            ):
                return dangers_of(example) | {"a bias on a scale of its own"}
    return dangers_of(example)


def other_arithmetic(before: Example, after: Example) -> bool:
    """Whether a case whose values matter has moved between integer and float arithmetic.

    Those are different kernels, so a wrong value in the one says nothing about a wrong value in the other.
    """
    one, other = ([x for x in example.expected.outputs or () if x.is_float] for example in (before, after))
    if bool(one) == bool(other) or all(np.array_equal(x.lo, x.hi) for x in one + other):
        return False
    facts = facts_of(before)
    return bool(facts.dangers) or not facts.incidental.isdisjoint((LARGE_VALUES, _NEGATIVE_VALUES))


def is_emptiness(fact: str) -> bool:
    return fact == "empty tensor" or fact.endswith(("size=0", "length=0"))


def is_mode(fact: str) -> bool:
    """Whether a need is an attribute set to a named value or a flag."""
    return "=" in fact and not is_emptiness(fact) and not is_cast_type(fact)


def is_cast_type(fact: str) -> bool:
    return fact.startswith("Cast to=")


def _unremarkable(values: Iterable[Bounds]) -> bool:
    """Whether every float is zero or normal in every format, which quickly rules out special values."""
    sizes = np.abs(np.concatenate([[], *(x.lo.ravel() for x in values if x.is_float)]))
    return bool(((sizes < 6e4) & ((sizes > 1e-4) | (sizes == 0))).all())


def _labelled_sizes(editor: Editor) -> Iterator[tuple[str, str, int]]:
    for node in editor.nodes:
        if axes := labelled(editor, node):
            yield from ((node.op, label, size) for label, size in sizes_of(editor, node, axes).items())


def _choices(editor: Editor) -> Iterator[str]:
    for node in editor.nodes:
        traits = [
            *attribute_traits(node, editor.opset),
            *operand_traits(node, editor.opset),
            *_wiring(editor, node),
        ]
        # Whether the axes are an attribute or an input is a matter of the opset.
        yield from (f"{node.op} {trait}".replace(" input axes", " axes") for trait in traits)
    sizes = list(_labelled_sizes(editor))
    yield from (f"{op} large {label}" for op, label, size in sizes if size >= LARGE_SIZE)
    steers = steering(editor.nodes)
    shapes = [x.shape for name, x in editor.tensors.items() if name not in steers]
    if not sizes and any(size >= LARGE_SIZE for shape in shapes for size in shape):
        yield "large tensor"
    leaves = [
        name for node in editor.nodes for name in node.inputs if name in editor.tensors and name not in steers
    ]
    if len(set(leaves)) < len(leaves):
        yield SHARED_OPERAND
    if editor.symbolic:
        yield "symbolic dimension"
    if editor.options.threads > 1:
        yield "several threads"
    if editor.options.runs > 1:
        yield "second run"


def _wiring(editor: Editor, node: Node) -> Iterator[str]:
    sig = signature(OPS[node.key], editor.opset) if node.key in OPS else None
    steers = OPS[node.key].structural if sig else ()
    for position, name in enumerate(node.inputs):
        # Record only the unusual source: axes, shapes and the like are usually constant, and data is usually
        # fed.
        if name in editor.tensors and (name in editor.fed) == (position in steers):
            operand = sig.input(position).name if sig and sig.inputs else f"input {position}"
            yield f"{'fed' if name in editor.fed else 'constant'} {operand}"
    if sig and all(output.optional for output in sig.outputs):
        given = [*node.outputs, *[""] * len(sig.outputs)]
        yield from (f"no output {o.name}" for o, name in zip(sig.outputs, given, strict=False) if not name)


def _incidental(example: Example, editor: Editor) -> Iterator[str]:
    steers = steering(editor.nodes)
    data = [x for name, x in editor.tensors.items() if name not in steers and x.dtype in NAMES]
    with np.errstate(all="ignore"):
        for name, x in [(name, x) for name, x in example.expected.values.items() if x.dtype in NAMES]:
            size = np.minimum(np.abs(x.lo.astype(np.float64)), np.abs(x.hi.astype(np.float64)))
            if name not in steers and ((size > (16 if x.is_float else 1 << 15)) & ~x.undefined).any():
                yield LARGE_VALUES
    if any(x.dtype.kind == "i" and (x < 0).any() for x in data):
        yield _NEGATIVE_VALUES
    for name in [name for node in editor.nodes if node.op in QUANTISERS for name in node.inputs[1:3]]:
        if (scale := example.expected.values.get(name)) is not None:
            if scale.ndim and scale.size:
                yield _VECTOR_SCALE if scale.shape == (1,) else _SEVERAL_SCALES
            if scale.is_float and scale.dtype.itemsize == 2:
                yield _SHORT_SCALE
    sizes = list(_labelled_sizes(editor))
    yield from (f"{op} {label}>1" for op, label, size in sizes if size > 1)
    if sizes or len(editor.nodes) > 1:
        return
    if editor.nodes[0].key in OPS and OPS[editor.nodes[0].key].batch == "elementwise":
        if len({x.shape for x in data}) > 1:
            yield "broadcasting"
        elif any(x.size > 1 for x in data):
            yield "several elements"
        elif any(not x.ndim for x in data):
            yield "rank 0"
