"""The feature table: what was judged per operator, and what the engine supports but never was."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onnxfuzz.campaign.targets import source_for
from onnxfuzz.engines.adapter import Support
from onnxfuzz.generate.mutate import fresh
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.oracle.features import uses

_SAMPLE = 1500


class Row(NamedTuple):
    op: str
    cases: int
    judged: dict[str, list[str]]
    """Per aspect, "dtype" among them, the values that were judged."""
    holes: dict[str, list[str]]


def feature_rows(counts: Mapping[str, int], targets: Sequence[str], support: Support) -> list[Row]:
    """A hole is a dtype that the engine claims, or a value that fresh cases show to be possible."""
    possible: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for target in targets:
        source = source_for(target, support, seed=0)
        if source is None:
            continue
        for op in source.ops:
            possible[op] |= {("dtype", NAMES[d]) for opset in source.opsets for d in source.dtypes(op, opset)}
        for _ in range(_SAMPLE):
            with np.errstate(all="ignore"):
                case, expected = fresh(source)
            expected = expected or evaluate(case)
            for use in () if expected.invalid else uses(case, expected):
                possible[use.op] |= {
                    (feature.split("|")[2], feature.split("|", 3)[3]) for feature in use.features()
                }
    judged: dict[str, set[tuple[str, str]]] = defaultdict(set)
    cases: dict[str, dict[tuple[str, str], int]] = defaultdict(lambda: defaultdict(int))
    for feature, count in counts.items():
        op, dtype, aspect, value = feature.split("|", 3)
        judged[op] |= {("dtype", dtype), (aspect, value)}
        cases[op][aspect, value] += count
    return [
        Row(
            op,
            max(cases[op].values(), default=0),
            _by_aspect(judged[op]),
            _by_aspect(possible[op] - judged[op]),
        )
        for op in sorted({*possible, *judged})
    ]


def _by_aspect(values: set[tuple[str, str]]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = defaultdict(list)
    for aspect, value in sorted(values):
        grouped[aspect].append(value)
    return dict(grouped)
