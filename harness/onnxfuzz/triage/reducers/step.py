"""The type of a reducer, and of the simplifications that it yields."""

from collections.abc import Callable, Iterator

from onnxfuzz.generate.editor import Editor, Example

Step = tuple[str, Editor]
"""A change in words, and the changed case. It is strictly simpler, so that minimisation ends."""

Reducer = Callable[[Example], Iterator[Step]]
