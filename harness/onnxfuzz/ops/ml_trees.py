"""The tree ensembles of ai.onnx.ml."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.case.model import Attrs
from onnxfuzz.kernels import ml_trees
from onnxfuzz.kernels.dtypes import FLOAT32, FLOAT64, UINT8
from onnxfuzz.kernels.ml_scores import TRANSFORMS
from onnxfuzz.kernels.ml_trees import AGGREGATES, LEAF, MEMBER, MODES
from onnxfuzz.ops.description import Call, Site, Value
from onnxfuzz.ops.drawing import maybe
from onnxfuzz.ops.ml_features import examples, ml_op, numbers
from onnxfuzz.ops.ml_linear import class_labels


class _Node(NamedTuple):
    mode: int
    feature: int = 0
    if_true: int = 0
    if_false: int = 0


def _forest(site: Site, x: Value, modes: int, least_depth: int = 0) -> list[list[_Node]]:
    """Draw each tree's nodes, root first.

    Runtimes have separate code for many trees, and for a single mode.
    """
    rng = site.rng
    usable = [rng.randrange(modes)] if rng.random() < 0.5 else range(modes)
    many = rng.random() < 0.04

    def grown(nodes: list[_Node], depth: int) -> int:
        place = len(nodes)
        nodes.append(_Node(LEAF))
        if depth:
            depths = [depth - 1, rng.randrange(depth)]
            rng.shuffle(depths)
            children = [grown(nodes, each) for each in depths]
            nodes[place] = _Node(rng.choice(usable), rng.randrange(x.shape[-1]), *children)
        return place

    trees: list[list[_Node]] = [[] for _ in range(rng.randint(60, 130) if many else site.size(4, 1))]
    for nodes in trees:
        grown(nodes, rng.randint(least_depth, 1 if many else 3))
    return trees


def _weights(site: Site, count: int, trees: int) -> list[float]:
    """Draw leaf weights. At times they are fractions, as in a forest that gives probabilities."""
    weights = numbers(site, count)
    return [min(abs(weight), 1) / trees for weight in weights] if site.rng.random() < 0.4 else weights


def _numbered(site: Site, x: Value, prefix: str, targets: int) -> dict[str, Any]:
    """The attributes of the older encoding."""
    rng, trees = site.rng, _forest(site, x, MEMBER)
    attrs: dict[str, Any] = defaultdict(list)
    for tree, nodes in enumerate(trees):
        for place, node in enumerate(nodes):
            fields = ("treeids", "nodeids", "modes", "featureids", "truenodeids", "falsenodeids")
            for field, value in zip(fields, (tree, place, MODES[node.mode], *node[1:]), strict=True):
                attrs[f"nodes_{field}"].append(value)
            for target in rng.sample(range(targets), rng.choice((1, targets))) if node.mode == LEAF else ():
                for field, number in (("treeids", tree), ("nodeids", place), ("ids", target)):
                    attrs[f"{prefix}_{field}"].append(number)
    count = len(attrs["nodes_modes"])
    floats = {"nodes_values": numbers(site, count)}
    floats[f"{prefix}_weights"] = _weights(site, len(attrs[f"{prefix}_ids"]), len(trees))
    floats |= {"base_values": numbers(site, targets)} if rng.random() < 0.4 else {}
    floats |= {"nodes_hitrates": [1.0] * count} if rng.random() < 0.1 else {}
    if x.dtype == FLOAT64 and site.opset >= 16 and rng.random() < 0.6:
        attrs |= {f"{name}_as_tensor": np.array(values) for name, values in floats.items()}
    else:
        attrs |= floats
    return {**attrs, **_missing(site, count), **maybe(site, 0.6, post_transform=TRANSFORMS)}


def _missing(site: Site, count: int) -> dict[str, Any]:
    return maybe(site, 0.4, nodes_missing_value_tracks_true=[site.rng.choices((0, 1), k=count)])


def _draw_regressor(site: Site) -> Call:
    x, targets = examples(site), site.size(4, 1)
    attrs = _numbered(site, x, "target", targets) | maybe(site, 0.6, aggregate_function=AGGREGATES)
    return Call([x], {**attrs, "n_targets": targets})


def _draw_classifier(site: Site) -> Call:
    x, scores = examples(site), site.size(5, 1)
    attrs = _numbered(site, x, "class", scores) | class_labels(site, max(scores, 2), "int64s")
    return Call([x], attrs, (True, True))


def _draw_ensemble(site: Site) -> Call:
    rng, x, targets = site.rng, examples(site), site.size(4, 1)
    trees = _forest(site, x, MEMBER + 1, 1)
    named = [((tree, place), node) for tree, nodes in enumerate(trees) for place, node in enumerate(nodes)]
    inner = [(name, node) for name, node in named if node.mode != LEAF]
    leaves = [(name, node) for name, node in named if node.mode == LEAF]
    index = {name: place for group in (inner, leaves) for place, (name, _) in enumerate(group)}
    attrs: dict[str, Any] = defaultdict(list)
    members: list[float] = []
    for (tree, _), node in inner:
        attrs["nodes_featureids"].append(node.feature)
        for side, child in (("true", node.if_true), ("false", node.if_false)):
            attrs[f"nodes_{side}nodeids"].append(index[tree, child])
            attrs[f"nodes_{side}leafs"].append(int(trees[tree][child].mode == LEAF))
        if node.mode == MEMBER:
            members += [*rng.sample((0, 1, 2, 3, 4, -1, 0.5, 31, 32, 64), rng.randint(1, 4)), np.nan]
    attrs |= {
        "tree_roots": [index[tree, 0] for tree in range(len(trees))],
        "nodes_modes": np.array([node.mode for _, node in inner], UINT8),
        "nodes_splits": np.array(numbers(site, len(inner)), x.dtype),
        "leaf_targetids": [rng.randrange(targets) for _ in leaves],
        "leaf_weights": np.array(_weights(site, len(leaves), len(trees)), x.dtype),
        "n_targets": targets,
    }
    attrs |= {"membership_values": np.array(members, x.dtype)} if members else {}
    attrs |= maybe(site, 0.2, nodes_hitrates=[np.ones(len(inner), FLOAT32)]) | _missing(site, len(inner))
    attrs |= maybe(
        site, 0.6, post_transform=range(len(TRANSFORMS)), aggregate_function=range(len(AGGREGATES))
    )
    return Call([x], dict(attrs))


def _fewer_trees(attrs: Attrs) -> Iterator[Attrs]:
    """Yield the attributes with half of the trees, or with just one of the first few."""
    trees = list(dict.fromkeys(attrs.get("tree_roots") or attrs.get("nodes_treeids", ())))
    half = len(trees) // 2
    for kept in (trees[:half], trees[half:], *([tree] for tree in trees[:4])) if half else ():
        if "tree_roots" in attrs:
            yield {**attrs, "tree_roots": tuple(kept)}
        else:
            yield {name: _of_trees(attrs, name, kept) for name in attrs}


def _of_trees(attrs: Attrs, name: str, trees: list[int]) -> Any:
    value, owners = attrs[name], attrs.get(f"{name.partition('_')[0]}_treeids")
    if owners is None or len(owners) != len(value):
        return value
    kept = np.isin(owners, trees)
    return value[kept] if isinstance(value, np.ndarray) else tuple(compress(value, kept))


_WALK = "Each tree leads an example to a leaf; a feature that is NaN takes the false branch, unless told. "

OPS = [
    ml_op(
        "TreeEnsemble",
        ml_trees.tree_ensemble,
        _draw_ensemble,
        _WALK + "The leaves' weights are aggregated for each target, and post_transform is applied.",
        simpler=_fewer_trees,
    ),
    ml_op(
        "TreeEnsembleRegressor",
        ml_trees.tree_ensemble_regressor,
        _draw_regressor,
        _WALK + "The leaves' weights are aggregated for each target, the base values are added, and "
        "post_transform is applied.",
        simpler=_fewer_trees,
    ),
    ml_op(
        "TreeEnsembleClassifier",
        ml_trees.tree_ensemble_classifier,
        _draw_classifier,
        _WALK + "A class scores its base value plus the leaves' weights for it, after post_transform. The "
        "label is that of the highest score.",
        simpler=_fewer_trees,
    ),
]
