"""The fuzz targets: which operators each one draws from."""

from collections.abc import Sequence
from typing import NamedTuple

from onnxfuzz.case import codec
from onnxfuzz.engines.adapter import Support
from onnxfuzz.errors import BadInput
from onnxfuzz.generate.mutate import in_focus
from onnxfuzz.generate.source import Source
from onnxfuzz.kernels.dtypes import BY_NAME
from onnxfuzz.ops.registry import OPS


class Target(NamedTuple):
    ops: tuple[str, ...]
    max_nodes: int = 1


_ONNX_OPS = tuple(name for name, op in OPS.items() if op.domain != "tflite")

TARGETS = {
    "div": Target(("Div",)),
    "lstm": Target(("LSTM",)),
    "rnn": Target(("GRU", "RNN")),
    "tflite-div": Target(("tflite.TfliteDiv",)),
    "tflite-lstm": Target(tuple(name for name in OPS if name.startswith("tflite.") and "LSTM" in name)),
    "graph": Target(_ONNX_OPS, 40),
}


def operator_keys(names: Sequence[str]) -> list[str]:
    """Resolve the names given to `--op`. Each means the standard operator, or else one of any domain."""
    return [
        key
        for name in names
        for key in ([name] if name in OPS else [op.key for op in OPS.values() if op.name == name] or [name])
    ]


def check_names(targets: Sequence[str], ops: Sequence[str], dtypes: Sequence[str]) -> None:
    for kind, names, known in (
        ("target", targets, TARGETS),
        ("operator", operator_keys(ops), OPS),
        ("dtype", dtypes, BY_NAME),
    ):
        for name in names:
            if name not in known:
                raise BadInput(f"there is no {kind} {name!r}; choose from {', '.join(sorted(known))}")


def source_for(
    target: str,
    support: Support,
    seed: int,
    ops: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    regions: Sequence[bytes] = (),
) -> Source | None:
    """Return the target's generator, or None if the engine, `ops`, `dtypes` and `regions` leave nothing to
    generate.
    """
    check_names([target], ops, dtypes)
    names, max_nodes = TARGETS[target]
    if target == "div":
        names += TARGETS["tflite-div"].ops
    # An engine that claims all of ONNX does not claim other domains.
    usable = [name for name in names if name in OPS and (not OPS[name].domain or name in (support.ops or ()))]
    source = Source(seed, usable, support, focus=operator_keys(ops), dtypes=dtypes, max_nodes=max_nodes)
    lone = [[name] for name in source.ops]
    source.keep_to(
        [
            region
            for region in map(codec.decode, regions)
            if in_focus(source, region)
            and (source.max_nodes > 1 or [node.key for node in region.graph.nodes] in lone)
        ]
    )
    return source if source.ops and (source.focus or not ops) and (source.regions or not regions) else None


def target_of(ops: Sequence[str]) -> str:
    """The target whose corpus a case with these nodes belongs in."""
    return next((name for name, target in TARGETS.items() if len(ops) == 1 and ops[0] in target.ops), "graph")
