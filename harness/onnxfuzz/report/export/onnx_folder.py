"""A finding as a test folder that the runners of ONNX and onnxruntime read, with a runner of its own."""

import json
from pathlib import Path

from onnxfuzz.case.folder import write_folder
from onnxfuzz.report import repro
from onnxfuzz.report.export.program import given, program
from onnxfuzz.report.export.subject import Subject
from onnxfuzz.report.export.tolerance import fitted

_ASSERT_CLOSE = """\
def assert_close(actual, expected):
    if expected is None:
        assert actual is None, actual
    elif isinstance(expected, dict):
        assert sorted(actual) == sorted(expected), actual
        for key, value in expected.items():
            assert_close(np.asarray(actual[key], np.asarray(value).dtype), np.asarray(value))
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"got {len(actual)} values, not {len(expected)}"
        for pair in zip(actual, expected):
            assert_close(*pair)
    elif expected.dtype == object:
        np.testing.assert_array_equal(np.asarray(actual, object), expected, strict=True)
    else:
        import json

        y, limits = np.asarray(actual), json.loads((here / "data.json").read_text())
        assert (y.dtype, y.shape) == (expected.dtype, expected.shape), f"got {y.dtype} {y.shape}"
        np.testing.assert_allclose(y.astype(float), expected.astype(float), limits["rtol"], limits["atol"])
"""


def write_onnx(subject: Subject, into: Path) -> list[str]:
    subject.require_plain_run("an ONNX test folder")
    folder, fit, notes, checks = into / f"test_{subject.name}", fitted(subject), [], []
    write_folder(subject.evidence.case, folder, fit.outputs if fit else None, external=True)
    if fit:
        rtol, atol = fit.tolerance
        (folder / "data.json").write_text(json.dumps({"rtol": rtol, "atol": atol}) + "\n", "utf-8")
        (folder / "config.txt").write_text(
            f"per_sample_tolerance: {atol!r}\nrelative_per_sample_tolerance: {rtol!r}\n", "utf-8"
        )
        outputs = (
            repro.stored_source(y, f"test_data_set_0/output_{n}.pb") for n, y in enumerate(fit.outputs)
        )
        checks = ["expected = [", *(f"    {y}," for y in outputs), "]", "assert_close(outputs, expected)"]
    else:
        asked = "the model runs without an error" if subject.must_run else "the process survives"
        notes.append(
            f"it has no expected outputs, and asks only that {asked}. Run it with its run.py, because other "
            "runners expect outputs."
        )
    if subject.evidence.finding.flaky:
        notes.append("it does not fail every time. Its run.py repeats it, but other runners do not.")
    text = program(
        subject,
        "pathlib.Path(__file__).parent",
        given(subject, inline=False),
        checks,
        _ASSERT_CLOSE if fit else "",
    )
    (folder / "run.py").write_text(text, "utf-8")
    return notes
