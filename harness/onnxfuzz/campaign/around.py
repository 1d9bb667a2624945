"""Fuzzing around a user's own models."""

import time
from dataclasses import replace

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.settings import Settings
from onnxfuzz.campaign.targets import target_of
from onnxfuzz.case import codec
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput
from onnxfuzz.generate.draft import Draft
from onnxfuzz.generate.retype import data_dtypes
from onnxfuzz.kernels.dtypes import NAMES
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.regions import distinct_regions
from onnxfuzz.triage.ingest import each_case


def around_models(settings: Settings) -> Settings:
    """Store the models' regions as seeds, and give the settings that focus on what they use."""

    def refuse(problem: BadInput) -> None:
        raise problem

    began, ops, dtypes = time.monotonic(), set[str](), set[str]()
    with Engine(settings.engines[0]) as engine:
        for loaded in each_case(settings.models, refuse):
            ops.update(node.key for node in loaded.case.graph.all_nodes())
            for region in distinct_regions(engine, loaded.case):
                dtypes.update(NAMES[dtype] for dtype in data_dtypes(Draft.of(region)))
                if len(data := codec.encode(region)) <= corpus.MAX_CASE_BYTES:
                    target = target_of([node.key for node in region.graph.nodes])
                    corpus.put(settings.corpus / "seeds" / target, data, ".onnx")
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
