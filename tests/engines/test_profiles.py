"""The profile format, what its limits cover, and what its allowances let pass."""

from contextlib import contextmanager

import numpy as np
import pytest

from onnxfuzz.engines.adapter import Support
from onnxfuzz.engines.engine import Engine
from onnxfuzz.engines.lacking import covering, supported
from onnxfuzz.engines.outcome import Died, Returned
from onnxfuzz.engines.profile import Accuracy, Limit, Profile
from onnxfuzz.engines.profile_file import SHIPPED, read_profile
from onnxfuzz.engines.user_profiles import using
from onnxfuzz.errors import BadInput, NewerFormat
from onnxfuzz.generate.mutate import fresh
from onnxfuzz.generate.source import Source
from onnxfuzz.native.crash import Crash
from onnxfuzz.oracle.judge import assess
from onnxfuzz.oracle.outcomes import judge
from support.examples import example

X = np.float32([0.5, 1.0, 10.0])
TINY = np.float32([1e-40])


def single(op, *operands, opset=18, **attrs):
    tensors = dict(zip("abc", operands, strict=False))
    return example([(op, tuple(tensors), ("y",), attrs)], tensors, opset=opset)


@pytest.mark.parametrize("path", sorted(SHIPPED.iterdir()), ids=lambda path: path.stem)
def test_a_shipped_profile_is_valid_and_gives_its_sources(path):
    profile = read_profile(path)
    entries = (*profile.unsupported, *profile.error, *profile.accuracy)
    assert entries and all(entry.source for entry in entries)


@pytest.mark.parametrize(
    ("entry", "line", "words"),
    [
        ('[[unsupported]]\nops = ["Cnov"]', 5, "did you mean 'Conv'"),
        ('[[unsupported]]\nops = ["Pad mod=wrap"]', 5, "did you mean 'mode'"),
        ('[[unsupported]]\nops = ["Conv"]\ndtypes = ["flaot16"]', 6, "'float16'"),
        ('[[unsupported]]\nop = ["Conv"]', 5, "unknown field `op`"),
        ('[[unsupported]]\nops = "Conv"', 5, "array"),
        ('[[unsupported]]\nranks = ["5+"]', 5, "'5\\+'"),
        ('[[unsupported]]\nwith = "an empty tenser"', 5, "unknown condition"),
        ('[[unsupported]]\nsource = "everything"', 4, "every model"),
        ('[[unsuported]]\nops = ["Conv"]', 4, "unsuported"),
        ('[[error]]\npattern = "("\nabout = "Conv"', 5, "regular expression"),
        ('[[error]]\npattern = "a|"\nabout = "Conv"', 5, "empty message"),
        ('[[error]]\npattern = "a"\nabout = "named operator"', 5, "needs the group"),
        ('[[error]]\npattern = "a"\nabout = "Conv | Rleu"', 6, "Rleu"),
        ('[[error]]\npattern = "a"', 4, "about"),
        ("[[accuracy]]\nulps = 3", 4, "name them in ops"),
        ('[[accuracy]]\nops = ["Sin"]\nulps = nan', 6, ">= 0"),
        ('[[accuracy]]\nops = ["Sin"]\nulps = 1\ninputs = [1, 0]', 7, "lowest"),
        ("[[accuracy]]\nops = Sin", 5, ""),
    ],
)
def test_a_mistake_is_reported_with_its_line(tmp_path, entry, line, words):
    (path := tmp_path / "p.toml").write_text(f'format = 1\n[[unsupported]]\nops = ["Det"]\n{entry}\n')
    with pytest.raises(BadInput, match=rf"p\.toml.* line {line}\b.*{words}"):
        read_profile(path)


def test_a_file_from_windows_reads_and_a_newer_format_does_not(tmp_path):
    (path := tmp_path / "p.toml").write_text('\ufeffformat = 1\r\n[[unsupported]]\r\nops = ["Det"]\r\n')
    assert read_profile(path).unsupported == (Limit(("Det",)),)
    path.write_text("format = 2\nnew = 1\n")
    with pytest.raises(NewerFormat):
        read_profile(path)


@pytest.mark.parametrize(
    ("limit", "covered", "other"),
    [
        (Limit(("Abs",)), single("Abs", X), single("Neg", X)),
        (Limit(("Elu alpha",)), single("Elu", X, alpha=2.0), single("Elu", X)),
        (Limit(dtypes=("float64",)), single("Cast", X, to=11), single("Cast", X, to=10)),
        (
            Limit(("Gather",), ("int64",)),
            single("Gather", *[np.int64([0])] * 2),
            single("Gather", X, np.int64([0])),
        ),
        (Limit(opsets=(">20",)), single("Abs", X, opset=21), single("Abs", X, opset=20)),
        (Limit(("Abs",), ranks=(0, ">1")), single("Abs", X[None]), single("Abs", X)),
        (Limit(condition="an empty tensor"), single("Abs", X[:0]), single("Abs", X)),
    ],
)
def test_a_limit_covers_only_what_it_names(limit, covered, other):
    assert covering([limit], covered.case) is limit
    assert covering([limit], other.case) is None


def test_limits_steer_the_generator():
    limits = Limit(("Neg",)), Limit(dtypes=("float32",)), Limit(opsets=(">15",)), Limit(ranks=(">1",))
    source = Source(0, ["Abs", "Neg"], supported(Support(), Profile(unsupported=limits)))
    cases = [fresh(source).case for _ in range(200)]
    assert source.ops == ["Abs"] and {case.graph.opset for case in cases} == {13, 14, 15}
    assert sum(covering(limits, case) is not None for case in cases) < 20


@pytest.fixture(scope="module")
def engine():
    with Engine("reference") as running:
        yield running


@contextmanager
def declaring(engine, *limits):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "profile", Profile(unsupported=limits))
        yield


def test_only_a_limit_that_says_so_excuses_a_result_and_none_a_crash(engine):
    case, wrong = single("Abs", X), Returned([-X])
    with declaring(engine, Limit(("Abs",))):
        assert assess(engine, *case, wrong).kind == "mismatch"
    with declaring(engine, Limit(("Abs",), excuses="results")):
        assert assess(engine, *case, wrong).kind == "unsupported"
        assert assess(engine, *single("Neg", X), Returned([X])).kind == "mismatch"
        assert assess(engine, *case, Returned([X], clobbered=(0,))).kind == "mismatch"
        assert assess(engine, *case, Died(Crash("SIGSEGV", "run"))).kind == "crash"


def test_a_profile_holds_for_its_engine_and_that_ones_baseline():
    with using([Profile(engine="backend:*", unsupported=(Limit(("Abs",)),))]):
        for baseline_of, allowed in (("", True), ("backend:mine", False)):
            with Engine("reference", baseline_of=baseline_of) as engine:
                assert engine.support.allows("Abs", "float32") == allowed


def ulps(y, count):
    return y + np.spacing(y) * np.float32(count)


SINE = Accuracy(("Sin",), ("float32",), absolute=1e-3, inputs=(-3.2, 3.2))
FLUSHES = Accuracy(flushes_subnormals=True)
ADDED = example([("Sin", ("a",), ("t",), {}), ("Add", ("t", "t"), ("y",), {})], {"a": X[:2]})


@pytest.mark.parametrize(
    ("entry", "case", "allowed", "too_far"),
    [
        (SINE, single("Sin", X), np.sin(X) + [9e-4, 0, 0], np.sin(X) + [11e-4, 0, 0]),  # noqa: RUF005
        (SINE, single("Sin", X), np.sin(X) - [0, 9e-4, 0], np.sin(X) + [0, 0, 9e-4]),  # noqa: RUF005
        (SINE, ADDED, 2 * np.sin(X[:2]) + 19e-4, 2 * np.sin(X[:2]) + 21e-4),
        (
            Accuracy(("Atan",), ulps=4096),
            single("Atan", X),
            ulps(np.arctan(X), 4090),
            ulps(np.arctan(X), 4200),
        ),
        (
            Accuracy(("Exp",), ulps_per_input=50),
            single("Exp", X),
            ulps(np.exp(X), 50 * X),
            ulps(np.exp(X), 500),
        ),
        (
            Accuracy(("Div",), absolute=np.inf, operand=1, outside=(0, 2)),
            single("Div", X, X),
            [1, 1, np.nan],
            [1, 2, 1],
        ),
        (FLUSHES, single("Mul", TINY, np.float32([1e30])), [0], [2e-10]),
        (FLUSHES, single("Mul", *[np.float32([1e-20, 1e-18])] * 2), [0, 1e-36], [0, 0]),
        (FLUSHES, single("Sign", np.float32([1e-40, 1e-37])), [0, 1], [0, 0]),
    ],
)
def test_an_allowance_lets_pass_what_it_says_and_no_more(engine, monkeypatch, entry, case, allowed, too_far):
    def is_finding(values):
        return judge(*case, Returned([np.float32(values)]), engine=engine).is_finding

    assert is_finding(allowed)
    monkeypatch.setattr(engine.adapter, "accuracy", (entry,))
    assert not is_finding(allowed) and is_finding(too_far)


def test_an_allowance_keeps_to_its_operator_and_dtype(engine, monkeypatch):
    monkeypatch.setattr(engine.adapter, "accuracy", (SINE,))
    for op, x, function in (("Cos", X[:2], np.cos), ("Sin", np.float64(X[:2]), np.sin)):
        assert judge(*single(op, x), Returned([function(x) + 9e-4]), engine=engine).is_finding
