"""The form of a case: what stays the same when it only gets other sizes and values."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from onnxfuzz.case.model import Case, Graph, Node


def form_of(case: Case) -> Hashable:
    """Return the case's opset, its operators with their attributes, and the dtypes of its leaves."""
    leaves = case.tensors()
    dtypes = (leaves[n].dtype if n in leaves else bool(n) for node in case.graph.nodes for n in node.inputs)
    return case.graph.opset, tuple(map(_call, case.graph.all_nodes())), tuple(map(str, dtypes))


def _call(node: Node) -> Hashable:
    return node.key, frozenset((name, _setting(value)) for name, value in node.attrs.items())


def _setting(value: Any) -> Hashable:
    """Return what counts of an attribute: only the dtype of a tensor, and nothing of a nested graph.

    The nodes of a nested graph are listed with all the others.
    """
    if isinstance(value, np.ndarray):
        return str(value.dtype)
    return None if isinstance(value, Graph) else repr(value)
