"""A comparison as the terminal shows it."""

from collections.abc import Iterator

import click

from onnxfuzz.case.text import printable, shortened
from onnxfuzz.diffing.result import Comparison

_MOST_OUTPUTS, _MOST_REASONS = 10, 6


def diff_lines(result: Comparison) -> Iterator[str]:
    word, colour = ("differs", "red") if result.differs else ("same", "green")
    yield click.style(word.ljust(12), fg=colour) + printable(f"{result.second} against {result.first}")
    for heading, text in _rows(result):
        yield f"{heading:12}{shortened(printable(text), 600)}"


def _rows(result: Comparison) -> Iterator[tuple[str, str]]:
    outputs = sorted(result.outputs, key=lambda output: (not output.differs, -output.error))
    for output in outputs[:_MOST_OUTPUTS]:
        verdict = (
            output.note or f"{'over' if output.differs else 'within'} the tolerance of {result.tolerance:g}"
        )
        yield "output", f"{output.name!r}: error {output.error:.3g}; {verdict}"
    if len(outputs) > _MOST_OUTPUTS:
        yield "", f"and {len(outputs) - _MOST_OUTPUTS} more outputs, which --json lists"
    if result.differs:
        yield "blame", f"the {result.blame}" if result.blame else "not known"
        yield from (("", reason.detail) for reason in result.reasons[:_MOST_REASONS])
        if len(result.reasons) > _MOST_REASONS:
            yield "", f"There are {len(result.reasons) - _MOST_REASONS} more reasons, which --json lists."
        if result.blame == "model" and all(reason.blame != "engine" for reason in result.reasons):
            yield "", "No kernel was found outside our bounds."
        for place, tensor in enumerate(result.worst()):
            yield "" if place else "adds most", f"{tensor.added:<9.3g} {tensor.node}, tensor {tensor.name!r}"
    yield from (("note", note) for note in result.notes)
