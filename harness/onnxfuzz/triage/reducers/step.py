"""What a reducer offers."""

from collections.abc import Callable, Iterator

from onnxfuzz.generate.draft import Draft, Trial

Step = tuple[str, Draft]
"""A change in words, and the changed draft. It is strictly simpler, so that minimisation ends."""

Reducer = Callable[[Trial], Iterator[Step]]
