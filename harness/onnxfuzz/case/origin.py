"""The files that a model was read from, so that a runtime can load those very files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_Stamp = tuple[int, int, int] | None


class Origin(NamedTuple):
    path: Path
    """The binary model. Links are not followed, since external data is looked for beside the link."""
    locations: tuple[str, ...]
    """Its files of external data, as the model names them."""
    stamps: tuple[_Stamp, ...]

    @classmethod
    def of(cls, path: Path, locations: Iterable[str]) -> "Origin":
        unstamped = cls(path.absolute(), tuple(sorted(set(locations))), ())
        return unstamped._replace(stamps=unstamped._stamps_now())

    def is_intact(self) -> bool:
        """Whether the files are still the ones that were read. Files unpacked from an archive get deleted."""
        return self._stamps_now() == self.stamps

    def _stamps_now(self) -> tuple[_Stamp, ...]:
        return tuple(map(_stamp, [self.path, *(self.path.parent / name for name in self.locations)]))


def _stamp(path: Path) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
