"""Handles bugs in onnxfuzz itself. One must be reported, but must not end a whole night of fuzzing."""

import traceback
from types import TracebackType

from onnxfuzz.campaign.settings import Tally
from onnxfuzz.errors import HarnessError, OnnxfuzzError


class Faults:
    """A context manager that counts unexpected exceptions and reports each kind.

    It raises once they become frequent.
    """

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._places: set[tuple[str, int | None]] = set()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        if not isinstance(error, Exception) or isinstance(error, OnnxfuzzError | OSError):
            return False
        self._tally.faults += 1
        where = "".join(traceback.format_exception(error, limit=-8))
        if self._tally.faults > 20 + self._tally.models // 50:
            raise HarnessError(f"onnxfuzz itself keeps failing:\n{where}")
        last = traceback.extract_tb(trace)[-1]
        if (place := (last.filename, last.lineno)) not in self._places:
            self._places.add(place)
            self._tally.note(f"onnxfuzz itself failed on a case, and went on:\n{where}")
        return True
