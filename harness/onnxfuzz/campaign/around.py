"""Fuzzing around a user's own models."""

import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace

from onnxfuzz.campaign import corpus
from onnxfuzz.campaign.settings import Settings
from onnxfuzz.campaign.targets import target_of
from onnxfuzz.case import codec
from onnxfuzz.case.model import Array, Case
from onnxfuzz.case.text import printable
from onnxfuzz.engines import deadline
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput, OutOfTime
from onnxfuzz.generate.editor import Editor
from onnxfuzz.generate.resize import resize_alike
from onnxfuzz.ops.registry import OPS
from onnxfuzz.oracle.regions import distinct_regions
from onnxfuzz.privacy.disguise import disguised
from onnxfuzz.privacy.door import Door
from onnxfuzz.report.publish import publish
from onnxfuzz.triage.baseline import baseline_of
from onnxfuzz.triage.ingest import Generated, each_case
from onnxfuzz.triage.pipeline import Pipeline
from onnxfuzz.triage.probe import after
from onnxfuzz.triage.store import Store

_SMALL = 8
_MINIMISING = 0.8
_TRIAGE_SHARE, _TRIAGE_SECONDS = 0.4, 60
_LARGEST_SEED = corpus.MAX_CASE_BYTES * 3 // 4
"""The most bytes that the tensors of a seed may have."""


def around_models(settings: Settings) -> Settings:
    """Store disguises of the models' regions as seeds, and return settings that limit a campaign to them."""

    began, ops, regions = time.monotonic(), set[str](), list[bytes]()
    with Engine(settings.engines[0]) as engine:
        for loaded in each_case(settings.models, _refuse):
            ops.update(node.key for node in loaded.case.graph.all_nodes())
            for real in distinct_regions(engine, loaded.case):
                region = _with_initialisers(real if isinstance(loaded, Generated) else disguised(real))
                folder = settings.corpus / "seeds" / target_of([node.key for node in region.graph.nodes])
                seeds = [
                    codec.encode(x) for x in (region, _shrunk(region)) if _bytes(x.tensors()) < _LARGEST_SEED
                ]
                for seed in seeds:
                    corpus.put(folder, seed, ".onnx")
                regions += seeds[-1:]
    if ops.isdisjoint(OPS):
        raise BadInput(
            "onnxfuzz can generate none of its operators, so --from has nothing to fuzz in this model"
        )
    if not regions:
        raise BadInput("every region of the model is too large to be a seed, so --from has nothing to fuzz")
    seconds = settings.seconds and max(settings.seconds - (time.monotonic() - began), settings.seconds / 2)
    return replace(
        settings,
        models=(),
        seconds=seconds,
        ops=settings.ops or tuple(sorted(ops & OPS.keys())),
        regions=tuple(dict.fromkeys(regions)),
        seeds=False,
    )


def triage_models(settings: Settings) -> list[str]:
    """Triage the models as they are, and return the findings' ids.

    This is needed because the disguised seeds have other values, which may pass.
    """
    seconds = settings.seconds * _TRIAGE_SHARE if settings.seconds else _TRIAGE_SECONDS
    stop, end = after(seconds * _MINIMISING), time.monotonic() + seconds
    found: list[str] = []
    with ExitStack() as stack:
        for spec in dict.fromkeys(settings.engines):
            engine = stack.enter_context(Engine(spec, asan=settings.asan))
            old = stack.enter_context(baseline_of(engine, settings.baseline, settings.reports))
            pipeline = Pipeline(engine, Store(settings.reports), publish, baseline=old)
            with deadline.within(end - time.monotonic()), suppress(OutOfTime):
                for loaded in each_case(settings.models, _refuse):
                    for evidence in Door(pipeline, loaded, stop).evidence():
                        found.append(pipeline.keep(evidence).finding.id)
    return found


def _refuse(problem: BadInput) -> None:
    """Print the problem, and raise an error without its text.

    A night records its errors in shared files, and this one may quote private paths and names.
    """
    print(printable(str(problem)), file=sys.stderr)
    raise BadInput("a model of --from cannot be read; standard error says why") from problem


def _with_initialisers(region: Case) -> Case:
    """Replace the region's Constant nodes with initialisers, so that mutation can change them too."""
    graph, ends = region.graph, {port.name for port in region.graph.outputs}
    values = {
        node.outputs[0]: node.attrs["value"]
        for node in graph.nodes
        if node.key == "Constant" and "value" in node.attrs and ends.isdisjoint(node.outputs)
    }
    nodes = tuple(node for node in graph.nodes if values.keys().isdisjoint(node.outputs))
    return region._replace(
        graph=replace(graph, nodes=nodes, constants={**graph.constants, **values}, serialised=None)
    )


def _shrunk(region: Case) -> Case:
    """Cut the region's largest sizes down as far as it stays valid, because a large seed has slow mutants."""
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
