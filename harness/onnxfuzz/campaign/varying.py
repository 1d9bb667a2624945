"""How many feeds a model gets, and how many variants follow it."""

from onnxfuzz.case.model import Case
from onnxfuzz.generate.feeds import Feeds, alone, more_feeds
from onnxfuzz.generate.source import Source
from onnxfuzz.generate.variants import variants
from onnxfuzz.ops.evaluate import Expected
from onnxfuzz.ops.recurrent import STEPWISE
from onnxfuzz.oracle import tightness

_SMALL = 6000
"""The most elements, over all its tensors, that a graph may hold and still be cheap to vary."""
_LONG = 50
_PROMISING = 5
"""A graph that gained more than this gets a variant, whatever that costs."""
_CHANCE = 0.15
"""The chance that any other graph gets a variant, if that is cheap. More would lower the blocks reached."""
_APART = 0.06
"""The share of graphs whose inputs all get further feeds, however much lies downstream of them."""


def feeds_for(source: Source, case: Case, expected: Expected | None, room: int) -> Feeds:
    """At most `room` feeds for a new model, with their bounds."""
    if expected is not None and expected.outputs is None:
        return alone(case, expected)
    lone = source.max_nodes == 1
    if lone and _is_long_layer(case):
        room = 1
    # Feeds that must be judged one by one cost nearly as much as new models, unless loading is slow.
    apart = 3 if lone or source.rng.random() < _APART else 1
    # A recurrent node's feeds often need another reading or fail together, and then go one by one too.
    usual = 8 if case.graph.nodes[0].key in STEPWISE else 12
    most, most_apart = (48, 12) if source.support.slow_load else (usual, apart)
    feeds = more_feeds(source, case, min(most, room), most_apart, expected)
    # The kernels run now, so that their branches are credited to this case.
    for row in () if feeds.together else range(feeds.count):
        feeds.example(row)
    return feeds


def variants_for(source: Source, feeds: Feeds, gain: float) -> list[Feeds]:
    """The variants of a model that passed, and that gained this much coverage."""
    if source.support.slow_load:
        return []
    if source.max_nodes == 1:
        return variants(source, feeds)
    expected = feeds.example(0).expected
    if expected.outputs is None:
        return []
    wanted = gain > _PROMISING or (source.rng.random() < _CHANCE and _is_cheap(expected))
    return variants(source, feeds) if wanted else []


def _is_long_layer(case: Case) -> bool:
    """Whether a recurrent node has so many steps that further feeds would only get loose bounds."""
    node = case.graph.nodes[0]
    x = case.tensors().get(node.inputs[0]) if node.key in STEPWISE and node.inputs else None
    return x is not None and x.ndim == 3 and x.shape[node.attrs.get("layout") == 1] > _LONG


def _is_cheap(expected: Expected) -> bool:
    """Whether variants are cheap to judge. With loose bounds, each would cost more than a new model."""
    small = sum([x.size for x in expected.values.values()]) <= _SMALL
    return small and tightness.share_of(expected.outputs or (), expected.undefined).enough
