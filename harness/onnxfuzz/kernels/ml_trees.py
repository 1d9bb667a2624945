"""The tree ensembles of ai.onnx.ml. Where a feature's bounds lie across a threshold, both branches count."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from onnxfuzz.kernels.arithmetic import Terms, add, divide, neg, sub
from onnxfuzz.kernels.bounds import Bounds, select
from onnxfuzz.kernels.casting import convert
from onnxfuzz.kernels.doubts import doubt
from onnxfuzz.kernels.dtypes import FLOAT32, FLOAT64, FORMATS, INT64, UINT8, Array, DType
from onnxfuzz.kernels.errors import CannotJudge, affordable, require
from onnxfuzz.kernels.ml_features import one_list
from onnxfuzz.kernels.ml_scores import (
    TRANSFORMS,
    classified,
    columns,
    labelled,
    may_be_top,
    table,
    transformed,
    unspecified,
)

Ints = Sequence[int]
MODES = (
    "BRANCH_LEQ",
    "BRANCH_LT",
    "BRANCH_GTE",
    "BRANCH_GT",
    "BRANCH_EQ",
    "BRANCH_NEQ",
    "BRANCH_MEMBER",
    "LEAF",
)
AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
"""`MODES` and `AGGREGATES` are in the order of TreeEnsemble's numbers for them."""
MEMBER, LEAF = 6, 7
_TRUE_WHEN = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1], [0, 1, 0], [1, 0, 1], [0, 1, 0]], bool)
"""For each mode, whether a feature below, at and above the threshold takes the true branch."""


class Forest(NamedTuple):
    """The trees. Every field but `roots` and `members` has an entry for each node, leaves included."""

    roots: Array
    modes: Array
    features: Array
    thresholds: Array
    if_true: Array
    if_false: Array
    nan_is_true: Array
    members: Mapping[int, Array]


class Votes(NamedTuple):
    """The leaves' votes. Every field has an entry for each vote."""

    leaves: Array
    targets: Array
    weights: Array


def tree_ensemble(
    X: Bounds,
    *,
    tree_roots: Ints,
    nodes_modes: Array,
    nodes_featureids: Ints,
    nodes_splits: Array,
    nodes_truenodeids: Ints,
    nodes_trueleafs: Ints,
    nodes_falsenodeids: Ints,
    nodes_falseleafs: Ints,
    leaf_targetids: Ints,
    leaf_weights: Array,
    n_targets: int = 0,
    aggregate_function: int = 1,
    post_transform: int = 0,
    membership_values: Array | None = None,
    nodes_missing_value_tracks_true: Ints = (),
    nodes_hitrates: Array | None = None,
) -> Bounds:
    inner, leaves = nodes_modes.size, leaf_weights.size
    require(X.ndim == 2, "X must have rank 2")
    require(nodes_modes.dtype == UINT8 and np.all(nodes_modes <= MEMBER), "nodes_modes must hold modes")
    tensors = (nodes_splits, leaf_weights, X if membership_values is None else membership_values)
    require(all(tensor.dtype == X.dtype for tensor in tensors), "splits and weights must have X's dtype")
    require(0 <= aggregate_function < len(AGGREGATES), "there is no such aggregate_function")
    require(0 <= post_transform < len(TRANSFORMS), "there is no such post_transform")

    def column(values: Any, at_leaves: int = 0, dtype: DType = INT64) -> Array:
        return np.concatenate([_column(values, inner, dtype), np.full(leaves, at_leaves, dtype)])

    def branches(ids: Ints, to_leaves: Ints) -> Array:
        index, leaf = _column(ids, inner), _column(to_leaves, inner) != 0
        require(np.all((index >= 0) & (index < np.where(leaf, leaves, inner))), "a branch leads nowhere")
        return column(index + leaf * inner)

    require(all(0 <= root < inner for root in tree_roots), "a root is no node")
    forest = Forest(
        np.array(tree_roots, INT64),
        column(nodes_modes, LEAF),
        column(nodes_featureids),
        column(nodes_splits, dtype=FLOAT64),
        branches(nodes_truenodeids, nodes_trueleafs),
        branches(nodes_falsenodeids, nodes_falseleafs),
        column(nodes_missing_value_tracks_true or [0] * inner) != 0,
        _members(np.flatnonzero(nodes_modes == MEMBER), membership_values),
    )
    weights = _column(leaf_weights, leaves, FLOAT64)
    votes = Votes(inner + np.arange(leaves), _column(leaf_targetids, leaves), weights)
    scores = _aggregated(X, forest, votes, n_targets, AGGREGATES[aggregate_function], X.dtype)
    return transformed(scores, TRANSFORMS[post_transform])


def tree_ensemble_regressor(
    X: Bounds,
    *,
    n_targets: int = 0,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **attrs: Any,
) -> Bounds:
    require(aggregate_function in AGGREGATES, f"there is no aggregate_function {aggregate_function!r}")
    forest, votes = _numbered(X, attrs, "target")
    scores = _aggregated(table(X), forest, votes, n_targets, aggregate_function, FLOAT32)
    return transformed(_with_base(scores, attrs), post_transform)


def tree_ensemble_classifier(
    X: Bounds, *, post_transform: str = "NONE", **attrs: Any
) -> tuple[Bounds, Bounds]:
    labels, (forest, votes) = one_list(attrs, "classlabels"), _numbered(X, attrs, "class")
    if labels.size == 2 and len(set(votes.targets.tolist())) == 1:
        if _floats(attrs, "base_values").size > 1:
            raise CannotJudge("what two base values mean for one score is not said")
        score = _aggregated(table(X), forest, votes._replace(targets=0 * votes.targets), 1, "SUM", FLOAT32)
        return _binary(_with_base(score, attrs)[:, 0], labels, post_transform, signed=votes.weights.min() < 0)
    sums = _aggregated(table(X), forest, votes, labels.size, "SUM", FLOAT32)
    scores = _with_base(sums, attrs)
    label, result = classified(scores, labels, post_transform)
    if scores is sums and (unvoted := (sums.lo <= 0) & (sums.hi >= 0)).any():
        # A class for which no leaf voted scores 0, or else does not take part.
        running = Bounds(np.where(unvoted, -np.inf, sums.lo), sums.hi, FLOAT32)
        label = labelled(may_be_top(running) | may_be_top(result), labels)
    return label, result


def _binary(score: Bounds, labels: Array, post_transform: str, *, signed: bool) -> tuple[Bounds, Bounds]:
    """Classify two classes from one score, which exporters give to the second class.

    The score is a logit or, with no transform, a probability.
    """
    logits, shares = columns(neg(score), score), columns(sub(Bounds.scalar(1, FLOAT32), score), score)
    if post_transform == "LOGISTIC":
        return classified(logits, labels, post_transform)
    if post_transform == "NONE" and not signed:
        return classified(shares, labels, post_transform)
    label = labelled(may_be_top(logits) | may_be_top(shares), labels)
    settled = np.array([False, post_transform == "NONE"])
    return label, select(settled, logits, unspecified(score, post_transform))


def _numbered(X: Bounds, attrs: Mapping[str, Any], prefix: str) -> tuple[Forest, Votes]:
    """The older encoding, in which a node is named by the ids of its tree and of itself."""
    if X.dtype != FLOAT64 and any(name.endswith("_as_tensor") for name in attrs):
        doubt("attributes as tensors for an input that is not float64")
    trees, names = attrs.get("nodes_treeids", ()), attrs.get("nodes_modes", ())
    count = len(trees)
    require(set(names) <= set(MODES) - {MODES[MEMBER]}, "there is no such mode")
    modes = _column([MODES.index(name) for name in names], count)
    ids = _column(attrs.get("nodes_nodeids", ()), count).tolist()
    places = {node: place for place, node in enumerate(zip(trees, ids, strict=True))}
    require(count and len(places) == count, "each node must have an id of its own")

    def found(tree_ids: Ints, attribute: str) -> Array:
        nodes = _column(attrs.get(attribute, ()), len(tree_ids)).tolist()
        return np.array([places.get(node, -1) for node in zip(tree_ids, nodes, strict=True)], INT64)

    if_true, if_false = found(trees, "nodes_truenodeids"), found(trees, "nodes_falsenodeids")
    children = np.concatenate([if_true[modes != LEAF], if_false[modes != LEAF]])
    require(np.all(children >= 0), "a branch leads nowhere")
    roots = np.setdiff1d(np.arange(count), children)
    require(
        len(roots) == len(set(trees)) == len({trees[root] for root in roots}), "each tree must have one root"
    )
    if not np.array_equal(roots, np.flatnonzero(np.diff(trees, prepend=np.nan))):
        raise CannotJudge("each tree is expected in one stretch of the lists, with its root first")
    leaves = found(attrs.get(f"{prefix}_treeids", ()), f"{prefix}_nodeids")
    require(leaves.size and np.all((leaves >= 0) & (modes[leaves] == LEAF)), "votes are due, and at leaves")
    features = _column(attrs.get("nodes_featureids", ()), count)
    thresholds = _column(_floats(attrs, "nodes_values"), count, FLOAT64)
    nan_is_true = _column(attrs.get("nodes_missing_value_tracks_true") or [0] * count, count) != 0
    targets = _column(attrs.get(f"{prefix}_ids", ()), leaves.size)
    weights = _column(_floats(attrs, f"{prefix}_weights"), leaves.size, FLOAT64)
    forest = Forest(roots, modes, features, thresholds, if_true, if_false, nan_is_true, {})
    return forest, Votes(leaves, targets, weights)


def _column(values: Any, length: int, dtype: DType = INT64) -> Array:
    column = np.asarray(values, dtype)
    require(column.shape == (length,), "the attributes of the nodes, or of the leaves, must have one length")
    return column


def _floats(attrs: Mapping[str, Any], name: str) -> Array:
    tensor = attrs.get(f"{name}_as_tensor")
    require(tensor is None or (name not in attrs and tensor.dtype in FORMATS), f"one list of {name} is due")
    return np.asarray(attrs.get(name, ()) if tensor is None else tensor, FLOAT64)


def _members(nodes: Array, values: Array | None) -> dict[int, Array]:
    """Return the set of values of each node that tests membership. In `values`, a NaN ends each set."""
    listed = np.zeros(0) if values is None else values.astype(FLOAT64).ravel()
    sets = np.split(listed, np.flatnonzero(np.isnan(listed)) + 1)
    sets = sets if sets[-1].size else sets[:-1]
    require(len(sets) == len(nodes), "membership_values must hold a set for each node that tests one")
    return dict(zip(nodes.tolist(), sets, strict=True))


def _with_base(scores: Bounds, attrs: Mapping[str, Any]) -> Bounds:
    base = _floats(attrs, "base_values")
    if not base.size:
        return scores
    require(base.shape == scores.shape[1:], "there must be a base value for each score")
    return add(scores, Bounds(base, base, FLOAT32))


def _aggregated(X: Bounds, forest: Forest, votes: Votes, targets: int, function: str, dtype: DType) -> Bounds:
    require(
        targets > 0 and np.all((votes.targets >= 0) & (votes.targets < targets)), "a target is out of range"
    )
    require(forest.roots.size, "there must be a tree")
    if not X.shape[1]:
        doubt("examples with no features")
    shape = (X.shape[0], forest.roots.size, targets)
    affordable(shape)
    affordable((forest.modes.size, targets))
    combine, absent = {"MIN": (np.minimum, np.inf), "MAX": (np.maximum, -np.inf)}.get(function, (np.add, 0.0))
    values, sizes = np.full((forest.modes.size, targets), absent), np.zeros((forest.modes.size, targets))
    combine.at(values, (votes.leaves, votes.targets), votes.weights)
    np.add.at(sizes, (votes.leaves, votes.targets), np.abs(votes.weights))
    walks, leaves = _reached(X if X.is_float else convert(X, FLOAT32), forest)

    def over_leaves(pick: np.ufunc, per_node: Array) -> Array:
        """For each example, tree and target, the least or the greatest among the leaves that it may reach."""
        starts = np.flatnonzero(np.diff(walks, prepend=-1))
        return np.asarray(pick.reduceat(per_node[leaves], starts), FORMATS[dtype].wide).reshape(shape)

    lo, hi = over_leaves(np.minimum, values), over_leaves(np.maximum, values)
    if function in ("MIN", "MAX"):
        lo, hi = combine.reduce(lo, 1), combine.reduce(hi, 1)
        # The specification does not say what a target with no votes gets: 0, or the search's starting value.
        with_zero = Bounds(np.minimum(lo, 0), np.maximum(hi, 0), FLOAT64)
        extreme = select((lo == absent) | (hi == absent), with_zero, Bounds(lo, hi, FLOAT64))
        return convert(extreme, dtype).undefined_where(np.isnan(lo + hi))
    size = over_leaves(np.maximum, sizes).sum(1)
    length = shape[1] * int(np.bincount(votes.leaves).max(initial=1))
    total = Terms((lo + hi).sum(1) / 2, (hi - lo).sum(1) / 2, size, length, dtype).total()
    total = divide(total, Bounds.scalar(shape[1], dtype)) if function == "AVERAGE" else total
    return select(size == 0, Bounds.scalar(0, dtype), total)


def _reached(x: Bounds, forest: Forest) -> tuple[Array, Array]:
    """Return each (example, tree) pair's number with each leaf that it may reach, sorted by that number."""
    inner = forest.modes != LEAF
    require(np.all((forest.features[inner] >= 0) & (forest.features[inner] < x.shape[1])), "no such feature")
    _require_no_cycle(forest)
    trees, count, undefined = forest.roots.size, forest.modes.size, x.undefined
    states = np.arange(x.shape[0] * trees) * count + np.tile(forest.roots, x.shape[0])
    while True:
        walks, nodes = np.divmod(states, count)
        going = inner[nodes]
        if not going.any():
            return walks, nodes
        walks, nodes = walks[going], nodes[going]
        at = (walks // trees, forest.features[nodes])
        true, false = _branches(forest, nodes, x.lo[at], x.hi[at])
        true, false = true | undefined[at], false | undefined[at]
        onward = [
            (walks * count + to[nodes])[taken]
            for to, taken in ((forest.if_true, true), (forest.if_false, false))
        ]
        states = np.unique(np.concatenate([states[~going], *onward]))
        affordable(states.shape)


def _require_no_cycle(forest: Forest) -> None:
    """Refuse a tree with a cycle, whether or not any example reaches it."""
    ends = forest.modes == LEAF
    while not ends.all():
        more = ~ends & ends[forest.if_true] & ends[forest.if_false]
        require(more.any(), "a tree has a cycle")
        ends = ends | more


def _branches(forest: Forest, nodes: Array, lo: Array, hi: Array) -> tuple[Array, Array]:
    """Whether features within these bounds may take each node's true branch, and its false one."""
    threshold, modes = forest.thresholds[nodes], forest.modes[nodes]
    if np.isnan(threshold[modes != MEMBER]).any():
        raise CannotJudge("a threshold is NaN")
    sides = np.stack([lo < threshold, (lo <= threshold) & (threshold <= hi), hi > threshold], 1)
    for index in np.flatnonzero(modes == MEMBER):
        members = forest.members[int(nodes[index])]
        inside = np.any((lo[index] <= members) & (members <= hi[index]))
        sides[index] = (not inside or lo[index] < hi[index], inside, False)
    missing, nan_is_true, rule = np.isnan(lo), forest.nan_is_true[nodes], _TRUE_WHEN[modes]
    true = np.where(missing, nan_is_true, (sides & rule).any(1))
    return true, np.where(missing, ~nan_is_true, (sides & ~rule).any(1))
