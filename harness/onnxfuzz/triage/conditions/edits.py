"""The edits that several kinds of condition share, and those that cut nodes out of a case."""

from collections.abc import Callable, Iterator

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from onnxfuzz.case.containers import is_container
from onnxfuzz.case.model import Array, DType
from onnxfuzz.generate.builder import with_inputs
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.resize import resized
from onnxfuzz.generate.retype import retype
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import FORMATS
from onnxfuzz.triage.cause import Condition
from onnxfuzz.triage.conditions.facts import Facts


def alone(facts: Facts, index: int) -> Editor | None:
    """Return a case of just this node, with the operand values that it has here.

    Return None if our kernels could not compute an operand.
    """
    editor, node = facts.copy(), facts.nodes[index]
    for name in filter(None, node.inputs):
        if name not in editor.tensors and not make_leaf(facts, editor, name):
            return None
    editor.nodes, editor.outputs = [node], [name for name in node.outputs if name]
    return editor


def excised(facts: Facts, indices: list[int]) -> Editor | None:
    """Return the case without these nodes.

    Their correct results become leaves, and their operands outputs.
    """
    editor, nodes = facts.copy(), [facts.nodes[index] for index in indices]
    editor.nodes = [node for index, node in enumerate(facts.nodes) if index not in indices]
    read = {name for node in editor.nodes for name in node.inputs}
    made = {name for node in editor.nodes for name in node.outputs} & facts.example.expected.values.keys()
    if not all(make_leaf(facts, editor, name) for node in nodes for name in read & set(node.outputs) if name):
        return None
    ends = [*editor.outputs, *(name for node in nodes for name in node.inputs if name not in read)]
    editor.outputs = [name for name in dict.fromkeys(ends) if name in made]
    return editor


def make_leaf(facts: Facts, editor: Editor, name: str, leaf: str = "") -> bool:
    """Store the value of the result `name` as a leaf, called `leaf` if that is given. False if it is unknown.

    A result that depends only on constants becomes a constant, as a runtime would fold it.
    """
    value = facts.example.expected.values.get(name)
    if not isinstance(value, Bounds):
        return False
    editor.tensors[leaf or name] = np.asarray(value.pick())
    sources = _leaves_under(facts, [name])
    if leaf or not facts.editor.fed.isdisjoint(sources):
        editor.fed.add(leaf or name)
        if not facts.editor.symbolic.keys().isdisjoint(sources) and name not in facts.steers:
            editor.symbolic[leaf or name] = tuple(range(value.ndim))
    return True


def _leaves_under(facts: Facts, names: list[str] | tuple[str, ...]) -> list[str]:
    """Return the leaf tensors from which the tensors `names` are computed."""
    needed = set(names)
    for node in reversed(facts.nodes):
        if not needed.isdisjoint(filter(None, node.outputs)):
            needed.update(node.inputs)
    return [name for name, x in facts.editor.tensors.items() if name in needed and isinstance(x, np.ndarray)]


def with_input(editor: Editor, index: int, position: int, name: str) -> Editor:
    node = editor.nodes[index]
    inputs = [*node.inputs, *[""] * (position + 1 - len(node.inputs))]
    inputs[position] = name
    editor.nodes[index] = with_inputs(node, inputs)
    return editor


def with_leaves(facts: Facts, names: list[str], change: Callable[[Array], Array]) -> Editor:
    editor = facts.copy()
    for name in names:
        old = editor.tensors[name]
        editor.tensors[name] = new = np.asarray(change(old))
        if new.ndim != old.ndim:
            editor.symbolic.pop(name, None)
    return editor


def leaf_of(facts: Facts, condition: Condition, index: int) -> list[str]:
    """Return a list of the condition's operand if that is a leaf tensor, or else an empty list."""
    name = facts.nodes[index].inputs[condition.position]
    return (
        [name] if name in facts.editor.tensors and not is_container(facts.editor.tensors[name].dtype) else []
    )


def numbers_under(facts: Facts, index: int) -> tuple[list[str], list[str]]:
    """Return the numeric leaves that a node depends on: first the data, then axes, shapes and the like."""
    tensors, under = facts.editor.tensors, _leaves_under(facts, facts.nodes[index].inputs)
    names = [name for name in under if tensors[name].dtype in FORMATS or tensors[name].dtype.kind in "iu"]
    return [name for name in names if name not in facts.steers], [n for n in names if n in facts.steers]


def same_shape(x: Array, tensor: Array) -> bool:
    return x.shape == tensor.shape and not is_container(x.dtype)


def single(facts: Facts, condition: Condition, index: int) -> Iterator[Editor]:
    """Yield edits that reduce the condition's operand to a scalar.

    Operands of one shape, such as a scale and its zero point, may have to change together.
    """
    node, tensors = facts.nodes[index], facts.editor.tensors
    for name in leaf_of(facts, condition, index):
        later = [n for n in node.inputs[condition.position :] if n in tensors and n not in facts.steers]
        alike = [n for n in later if same_shape(tensors[n], tensors[name])]
        for names in dict.fromkeys([(name,), tuple(alike)]):
            yield with_leaves(facts, list(names), lambda x: _first(x, ()))
        editor = with_leaves(facts, alike, lambda x: _first(x, ()))
        editor.nodes[index] = node._replace(attrs={})
        if node.attrs:
            yield editor


def _first(values: Array, shape: tuple[int, ...]) -> Array:
    return resized(values.reshape(-1), 0, 1).reshape(shape)


def retyped(facts: Facts, old: DType, new: DType) -> Editor:
    """Change the dtype `old` to `new`. A Cast back to `old` changes too, so that a round trip stays one."""
    editor = facts.copy()
    retype(editor, old, new)
    for index, node in enumerate(editor.nodes):
        if index and node.op == "Cast" and node.attrs.get("to") == np_dtype_to_tensor_dtype(old):
            editor.nodes[index] = node._replace(attrs={**node.attrs, "to": np_dtype_to_tensor_dtype(new)})
    return editor
