"""A bug of our own on one case must not end a night's fuzzing, nor pass in silence."""

import traceback
from types import TracebackType

from onnxfuzz.campaign.settings import Tally
from onnxfuzz.errors import HarnessError, OnnxfuzzError


class Faults:
    """A context that notes an unexpected exception and goes on, until they become frequent."""

    def __init__(self, tally: Tally) -> None:
        self._tally, self._count = tally, 0

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        if not isinstance(error, Exception) or isinstance(error, OnnxfuzzError | OSError):
            return False
        self._count += 1
        where = "".join(traceback.format_exception(error, limit=-4))
        if self._count > 20 + self._tally.models // 100:
            raise HarnessError(f"onnxfuzz itself keeps failing:\n{where}")
        if self._count <= 3:
            self._tally.note(f"onnxfuzz itself failed on a case, and went on:\n{where}")
        return True
