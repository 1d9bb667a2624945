"""Folders of the repository that tests read."""

from pathlib import Path

SUPPORT = Path(__file__).parent
ROOT = SUPPORT.parents[1]
REGRESSIONS = ROOT / "corpus" / "regressions"
