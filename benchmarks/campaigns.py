"""What the benchmarks of whole campaigns share."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from onnxfuzz.campaign.settings import Settings


@contextmanager
def scratch(settings: Settings) -> Iterator[Settings]:
    """The settings with an empty corpus, no seeds and no stored findings."""
    with tempfile.TemporaryDirectory() as folder:
        yield replace(settings, corpus=Path(folder, "corpus"), reports=Path(folder, "reports"), seeds=False)
