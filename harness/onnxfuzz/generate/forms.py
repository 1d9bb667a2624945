"""What stays the same when a case only gets other sizes and values."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from onnxfuzz.case.model import Case, Graph, Node


def form_of(case: Case) -> Hashable:
    """Its opset, and its nodes' operators and attributes, and the dtypes of its inputs and constants."""
    leaves = case.tensors()
    dtypes = (leaves[n].dtype if n in leaves else bool(n) for node in case.graph.nodes for n in node.inputs)
    return case.graph.opset, tuple(map(_call, case.graph.all_nodes())), tuple(map(str, dtypes))


def _call(node: Node) -> Hashable:
    return node.key, frozenset((name, _setting(value)) for name, value in node.attrs.items())


def _setting(value: Any) -> Hashable:
    """A tensor is data, so only its dtype counts. The nodes of a nested graph are listed with all others."""
    if isinstance(value, np.ndarray):
        return str(value.dtype)
    return None if isinstance(value, Graph) else repr(value)
