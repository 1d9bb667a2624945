"""Forms that have one sensible result, but that a runtime may refuse."""

from contextvars import ContextVar

from onnxfuzz.kernels.errors import CannotJudge

DOUBTS: ContextVar[list[str] | None] = ContextVar("doubts", default=None)
"""The list in which the caller of a kernel collects such forms as hazards."""


def doubt(form: str) -> None:
    """Record a doubtful form. The kernel still gives bounds, but a clean error is acceptable too."""
    doubts = DOUBTS.get()
    if doubts is None:
        raise CannotJudge(f"{form}, which only some runtimes accept")
    if form not in doubts:
        doubts.append(form)
