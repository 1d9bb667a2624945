"""Making more models that share one set of bounds, since bounds cost more than a load.

A runtime uses different code to fold and pack constants, to split work among threads and to walk a large
batch. None of that changes what the results must be.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from onnxfuzz.case.model import Array, Case, Port
from onnxfuzz.generate.feeds import Feeds, alone
from onnxfuzz.generate.graph_variants import graph_variant
from onnxfuzz.generate.source import Source

_SHARE = 0.4
"""The share of graphs that get a variant. A lone node whose feeds are bounded together always gets some."""
_MOST_RECASTS = 4
"""Such a node gets one variant for each operand that may be either fed or constant, up to this many times."""


def variants(source: Source, group: Feeds) -> list[Feeds]:
    """Return variants of a group whose feeds have all been judged."""
    if group.case.earlier:
        return []
    if source.max_nodes > 1 and not source.regions:
        return [graph_variant(source, group)]
    if source.max_nodes == 1 and group.together is not None and group.count > 1:
        recasts = min(max(len(group.case.tensors()) - len(group.varied), 1), _MOST_RECASTS)
        return [*(_recast(source, group) for _ in range(recasts)), _merged(source, group)]
    return [_recast(source, group)] if source.rng.random() < _SHARE else []


def _recast(source: Source, group: Feeds) -> Feeds:
    """The same rows, with other operands as constants and other options."""
    graph = group.case.graph
    case = _arranged(source, group.case, group.case.tensors(), graph.outputs, group.varied)
    stacks = {port.name: stack for port, stack in zip(graph.inputs, group.stacks, strict=True)}
    for port, feed in zip(case.graph.inputs, case.feeds, strict=True):
        if port.name not in stacks:
            stacks[port.name] = np.repeat(feed[None], group.count, 0)
    return group._replace(case=case, stacks=[stacks[port.name] for port in case.graph.inputs])


def _merged(source: Source, group: Feeds) -> Feeds:
    """Merge all the rows into one larger batch, which is how our kernel evaluated them."""
    assert group.together is not None
    expected, ports = copy(group.together), group.case.graph.outputs
    expected.finish([port.name for port in ports])
    values = expected.values
    tensors = {name: values[name].lo.astype(x.dtype) for name, x in group.case.tensors().items()}
    outputs = tuple([port._replace(shape=values[port.name].shape) for port in ports])
    return alone(_arranged(source, group.case, tensors, outputs, frozenset()), expected)


def _arranged(
    source: Source, like: Case, tensors: dict[str, Array], outputs: tuple[Port, ...], fed: frozenset[str]
) -> Case:
    """The nodes of `like` on `tensors`, of which one or two change between fed and constant."""
    graph, random = like.graph, source.rng.random
    chance = min(2 / max(len(tensors), 1), 0.5)
    before = {port.name: (port, feed.shape) for port, feed in zip(graph.inputs, like.feeds, strict=True)}
    inputs, feeds, constants = [], [], {}
    for name, values in tensors.items():
        if name in fed or values.dtype.names or (name in before) != (random() < chance):
            port, shape = before.get(name, (None, None))
            inputs.append(port if port and shape == values.shape else Port(name, values.dtype, values.shape))
            feeds.append(values)
        else:
            constants[name] = values
    arranged = replace(graph, inputs=tuple(inputs), constants=constants, outputs=outputs, serialised=None)
    return Case(arranged, tuple(feeds), source.options())
