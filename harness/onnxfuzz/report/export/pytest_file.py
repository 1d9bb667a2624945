"""A finding as a pytest file, which checks every element of every output against its own range."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np

from onnxfuzz.case import containers
from onnxfuzz.case.folder import write_folder
from onnxfuzz.case.model import Array
from onnxfuzz.case.protos import value_proto
from onnxfuzz.kernels.bounds import Bounds, Parts
from onnxfuzz.report import repro
from onnxfuzz.report.export.program import given, program
from onnxfuzz.report.export.subject import Subject
from onnxfuzz.report.source import TooLargeToInline, array_source, assignment, dtype_source, value_source
from onnxfuzz.report.values import narrowed, plain

_HERE = 'pathlib.Path(__file__).with_suffix("")'
_ASSERT_WITHIN = '''\
def assert_within(output, dtype, low, high):
    """Any result from low to high is right. From -inf to inf, NaN is right too."""
    y = np.asarray(output, object if dtype is object else None)
    assert (y.dtype, y.shape) == (dtype, low.shape), f"got {y.dtype} {y.shape}, not {dtype} {low.shape}"
    y = y.astype(low.dtype)
    right = (low <= y) & (y <= high)
    if low.dtype.kind == "f":
        right = right | np.isnan(y) & np.isnan(low) | (low == -np.inf) & (high == np.inf)
    for at in map(tuple, np.argwhere(~np.asarray(right)).tolist()):
        raise AssertionError(f"element {at} is {y[at]}, expected from {low[at]} to {high[at]}")
'''


def write_pytest(subject: Subject, into: Path) -> list[str]:
    """Write `test_NAME.py`, and beside it a folder of the same name for values that are too large for it."""
    file, case = into / f"test_{subject.name}.py", subject.evidence.case
    origin = case.graph.origin
    if repro.FILES not in subject.evidence.finding.repro_needs and not (origin and origin.locations):
        with suppress(TooLargeToInline):
            file.write_text(_text(subject, given(subject, inline=True), array_source), "utf-8")
            return []
    folder, numbers = file.with_suffix(""), count()
    write_folder(case, folder, external=subject.adapter.reads_files)
    if subject.adapter.model_file != "model.onnx":
        (folder / subject.adapter.model_file).write_bytes(subject.adapter.lower(case.graph))

    def stored(value: Array) -> str:
        name = f"bound_{next(numbers)}.pb"
        (folder / name).write_bytes(value_proto(value).SerializeToString())
        return repro.stored_source(value, name)

    file.write_text(_text(subject, given(subject, inline=False), stored), "utf-8")
    return [f"it reads its model and values from the folder {folder.name}, which must stay beside it."]


def _text(subject: Subject, model: list[str], source: Callable[[Array], str]) -> str:
    if (expected := subject.expected) is None:
        return program(subject, _HERE, model, [], "")
    checks = [f'assert len(outputs) == {len(expected)}, f"got {{len(outputs)}} outputs"']
    checks += [line for n, bounds in enumerate(expected) for line in _checks(f"outputs[{n}]", bounds, source)]
    return program(subject, _HERE, model, checks, _ASSERT_WITHIN)


def _checks(name: str, bounds: Bounds, source: Callable[[Array], str]) -> Iterator[str]:
    if not isinstance(bounds, Parts):
        low, high = (end if end.dtype.hasobject else plain(end) for end in narrowed(bounds))
        if np.array_equal(low, high, equal_nan=bounds.is_float):
            yield from assignment("low = high", source(low))
        else:
            yield from (*assignment("low", source(low)), *assignment("high", source(high)))
        yield f"assert_within({name}, {dtype_source(bounds.dtype)}, low, high)"
        return
    match containers.kind_of(bounds.dtype):
        case "optional":
            yield f"assert {name} is {'not ' * bool(bounds.parts)}None"
            for part in bounds.parts:
                yield from _checks(name, part, source)
        case "map":
            keys, held = bounds.parts
            yield from assignment("keys", value_source(keys.pick()))
            yield f"assert sorted({name}) == list(keys), {name}"
            yield f"values = np.array([{name}[key] for key in keys], {dtype_source(held.dtype)})"
            yield from _checks("values", held, source)
        case _:
            yield f'assert len({name}) == {bounds.size}, f"got a sequence of {{len({name})}}"'
            for index, part in enumerate(bounds.parts):
                yield from _checks(f"{name}[{index}]", part, source)
