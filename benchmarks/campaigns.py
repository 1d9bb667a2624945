"""What the benchmarks of whole campaigns share."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from onnxfuzz.campaign.settings import Settings
from onnxfuzz.files import write_atomic
from onnxfuzz.triage.known import WITH_CATALOGUE


@contextmanager
def scratch(settings: Settings, published: bool = False) -> Iterator[Settings]:
    """The settings with an empty corpus and no seeds. The `published` bugs spare it their triage."""
    with tempfile.TemporaryDirectory() as folder:
        if published:
            write_atomic(Path(folder, "reports", "known.toml"), WITH_CATALOGUE)
        yield replace(settings, corpus=Path(folder, "corpus"), reports=Path(folder, "reports"), seeds=False)
