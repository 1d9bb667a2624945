"""Fuzzing around a user's own models."""

import time
from collections.abc import Mapping
from dataclasses import replace

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.settings import Settings
from onnxfuzz.campaign.targets import target_of
from onnxfuzz.case import codec
from onnxfuzz.case.model import Array, Case
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.resize import resize_alike
from onnxfuzz.generate.retype import data_dtypes
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.regions import distinct_regions
from onnxfuzz.triage.ingest import each_case

_SMALL = 8
_LARGEST_SEED = corpus.MAX_CASE_BYTES * 3 // 4
"""Of its tensors."""


def around_models(settings: Settings) -> Settings:
    """Store the models' regions as seeds, and give the settings that focus on what they use."""

    def refuse(problem: BadInput) -> None:
        raise problem

    began, ops, dtypes = time.monotonic(), set[str](), set[str]()
    with Engine(settings.engines[0]) as engine:
        for loaded in each_case(settings.models, refuse):
            ops.update(node.key for node in loaded.case.graph.all_nodes())
            for region in distinct_regions(engine, loaded.case):
                dtypes.update(NAMES[dtype] for dtype in data_dtypes(Editor.of(region)))
                folder = settings.corpus / "seeds" / target_of([node.key for node in region.graph.nodes])
                for seed in (region, _shrunk(region)):
                    if _bytes(seed.tensors()) < _LARGEST_SEED:
                        corpus.put(folder, codec.encode(seed), ".onnx")
    if ops.isdisjoint(OPS):
        raise BadInput(f"{', '.join(settings.models)}: onnxfuzz can generate none of its operators")
    seconds = settings.seconds and max(settings.seconds - (time.monotonic() - began), settings.seconds / 2)
    return replace(
        settings,
        models=(),
        seconds=seconds,
        ops=settings.ops or tuple(sorted(ops & OPS.keys())),
        dtypes=settings.dtypes or tuple(sorted(dtypes)),
    )


def _shrunk(region: Case) -> Case:
    """With its largest sizes cut down as far as it stays valid: a mutant costs as much as its parent."""
    for size in sorted({n for x in region.tensors().values() for n in x.shape if n > _SMALL}, reverse=True):
        if _bytes(region.tensors()) < corpus.BULKY:
            break
        editor = Editor.of(region)
        resize_alike(editor, size, _SMALL)
        smaller, expected = editor.seal()
        if not expected.invalid and not expected.too_large:
            region = smaller
    return region


def _bytes(tensors: Mapping[str, Array]) -> int:
    return sum(x.nbytes for x in tensors.values())
