"""The causes of a case, as the pipeline gives them when it knows no bug and stores nothing."""

import tempfile
from pathlib import Path

from onnxfuzz.report.publish import publish
from onnxfuzz.triage.index import Index
from onnxfuzz.triage.pipeline import Pipeline
from onnxfuzz.triage.probe import after
from onnxfuzz.triage.regions import starting_points
from onnxfuzz.triage.store import Store


def investigate(engine, case, *, seconds):
    with tempfile.TemporaryDirectory() as folder:
        pipeline = Pipeline(engine, Store(Path(folder)), publish)
        pipeline.memory.index = Index()
        probe = pipeline.probe(case, None, after(seconds))
        start, first = next(starting_points(probe)), probe.first_verdict
        return list(pipeline.causes(probe, start, first if first.kind == "hang" else None))
