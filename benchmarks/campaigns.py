"""What the benchmarks of whole campaigns share."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from onnxfuzz.campaign.settings import Settings

_PUBLISHED = Path(__file__).parent.parent / "reports" / "upstream" / "onnxruntime"


@contextmanager
def scratch(settings: Settings, published: bool = False) -> Iterator[Settings]:
    """The settings with an empty corpus and no seeds. The `published` bugs spare it their triage."""
    with tempfile.TemporaryDirectory() as folder:
        if published:
            shutil.copytree(_PUBLISHED, Path(folder, "reports", "upstream"))
        yield replace(settings, corpus=Path(folder, "corpus"), reports=Path(folder, "reports"), seeds=False)
