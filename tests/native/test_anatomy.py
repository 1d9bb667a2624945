import signal

import pytest

from onnxfuzz.native import anatomy
from support import sample_engine
from support.sample_engine import MIN, case


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "with coverage"])
def engine(request):
    with sample_engine.start(coverage=request.param) as started:
        yield started


def test_a_division_trap_is_located(engine):
    crash = engine.run(case("Div", [MIN], [-1])).crash
    assert (crash.signal, crash.code, crash.phase) == ("SIGFPE", "FPE_INTDIV", "run")
    assert (crash.module, crash.division, crash.memory_error) == ("libsample.so", "overflow", False)
    assert crash.instruction.startswith("idiv ")
    assert crash.backtrace[0] == f"libsample.so+{crash.offset:#x} Div"
    assert len(crash.backtrace) > 2


@pytest.mark.parametrize("form", range(6), ids=["register", "indexed", "global", "64", "16", "high byte"])
def test_both_causes_are_told_apart_with_the_same_dividend(engine, form):
    causes = [engine.run(case("DivForm", [form], [divisor])).crash.division for divisor in (0, -1)]
    assert causes == ["zero-divisor", "overflow"]


@pytest.mark.parametrize(
    ("op", "name", "reason", "memory_error"),
    [
        ("Null", "SIGSEGV", "null pointer", False),
        ("Recurse", "SIGSEGV", "stack overflow", False),
        ("DoubleFree", "SIGABRT", "heap corruption", True),
        ("Abort", "SIGABRT", "", False),
    ],
)
def test_other_deaths_are_named(engine, op, name, reason, memory_error):
    crash = engine.run(case(op)).crash
    assert (crash.signal, crash.reason, crash.memory_error) == (name, reason, memory_error)
    assert (crash.module, crash.division) == ("libsample.so", "")


@pytest.mark.parametrize("status", [0, 3])
def test_a_runtime_that_exits_has_died(engine, status):
    crash = engine.run(case("Exit", [status])).crash
    assert (crash.signal, crash.code) == ("exit", str(status))


def panic(message):
    return (
        f"thread '<unnamed>' (77) panicked at /build/core/src/ops/math.rs:42:9:\n{message}\n"
        "thread '<unnamed>' (77) panicked at /rustc/library/core/src/panicking.rs:225:5:\n"
        "panic in a function that cannot unwind\n"
    )


def aborted(stderr):
    return anatomy.examine(-signal.SIGABRT, "run", bytes(anatomy.RECORD_SIZE), stderr)


@pytest.mark.parametrize(
    ("message", "division"),
    [
        ("attempt to divide by zero", "zero-divisor"),
        ("attempt to calculate the remainder with a divisor of zero", "zero-divisor"),
        ("attempt to divide with overflow", "overflow"),
        ("attempt to calculate the remainder with overflow", "overflow"),
        ("attempt to add with overflow", ""),
    ],
)
def test_a_panic_on_a_division_counts(message, division):
    crash = aborted(panic(message))
    assert (crash.division, crash.reason, crash.source) == (
        division,
        f"panic: {message}",
        "src/ops/math.rs:42",
    )


@pytest.mark.parametrize(
    ("stderr", "reason"),
    [
        (
            panic("index out of bounds: the len is 3 but the index is 17"),
            "panic: index out of bounds: the len is N but the index is N",
        ),
        (panic("shapes [2, 3, 4] and [-1] at 0x7f00"), "panic: shapes [N] and [N] at N"),
        (
            "terminate called after throwing an instance of 'rt::Failure'\n"
            "  what():  /src/rt/gemm.cc:91 void rt::Gemm(T*, int) [with T = float] size 12 was false.\n",
            "uncaught Failure: size N was false.",
        ),
        ("terminate called after throwing an instance of 'std::bad_alloc'\n", "out of memory"),
        ("python: /src/a.c:3: f: Assertion `n < 16' failed.\n", "Assertion `n < N' failed"),
        ("malloc(): corrupted top size\n", "heap corruption"),
    ],
)
def test_a_reason_holds_no_number_or_path(stderr, reason):
    assert aborted(stderr).reason == reason


def test_the_first_panic_is_kept_and_not_the_backtrace_of_the_second():
    first = "thread 'main' panicked at ops/div.rs:9:5:\nattempt to divide by zero"
    second = "\nthread 'main' panicked at core/panicking.rs:1:1:\ncannot unwind\n" + "  9: frame\n" * 900
    assert anatomy.examine(-6, "run", bytes(anatomy.RECORD_SIZE), first + second).stderr == first
