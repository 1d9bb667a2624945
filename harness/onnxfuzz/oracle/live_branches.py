"""A model without the branches that do not run. Running it shows whether an error comes from one of them."""

from collections.abc import Mapping, Sequence

import numpy as np

from onnxfuzz.case.model import Case, Graph, Node
from onnxfuzz.generate.editor import Editor
from onnxfuzz.ops.evaluate import NEVER_RUN, Expected
from onnxfuzz.ops.nesting import edited, with_graphs


def with_live_branches(case: Case) -> tuple[Node, ...] | None:
    """Return the case's nodes with each dead branch replaced by a copy of the branch that runs.

    Only nodes that hold a doubtful graph which never runs are changed. Return None if no branch was replaced.
    """
    editor = Editor.of(case)
    with np.errstate(all="ignore"):
        expected = editor.evaluate(scopes=True)
    doubtful = {node.outputs for node, hazard in expected.hazards if hazard == NEVER_RUN}
    replaced: list[Node] = []
    nodes = tuple(
        _live_only(node, expected.scopes or {}, replaced) if node.outputs in doubtful else node
        for node in editor.nodes
    )
    return nodes if replaced else None


def _live_only(node: Node, scopes: Mapping[Graph, Sequence[Expected]], replaced: list[Node]) -> Node:
    ran = [graph for graph in node.graphs.values() if any(scope.live for scope in scopes.get(graph, ()))]
    if node.key == "If" and len(ran) == 1:
        replaced.append(node)
        node = with_graphs(node, lambda _: ran[0])
    return with_graphs(
        node, lambda graph: edited(graph, nodes=tuple(_live_only(n, scopes, replaced) for n in graph.nodes))
    )
