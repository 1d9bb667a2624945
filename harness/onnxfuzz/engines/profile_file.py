"""Reading a profile. Every name is checked, as a typo would silently excuse too much or too little."""

import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cache
from math import inf
from pathlib import Path

import msgspec
import onnx

from onnxfuzz.case.model import operator_key
from onnxfuzz.case.text import decode_text
from onnxfuzz.engines import formulas
from onnxfuzz.engines.lacking import ANYTHING, NAMED, VENDORS, WORDS
from onnxfuzz.engines.limit_conditions import is_condition
from onnxfuzz.engines.profile import FORMAT, Accuracy, ErrorPattern, Limit, Profile
from onnxfuzz.errors import BadInput, NewerFormat
from onnxfuzz.kernels.dtypes import BY_NAME, FORMATS
from onnxfuzz.ops.description import OLDEST_OPSET
from onnxfuzz.ops.registry import OPS
from onnxfuzz.ops.schema import NEWEST_OPSET, signature

SHIPPED = Path(__file__).with_name("profiles")


class _Mistake(Exception):
    """A mistake in a profile. The arguments are the message, and the key that it is about."""


@cache
def shipped_profile(name: str) -> Profile:
    """Read a profile that ships with onnxfuzz. A test checks its names, so that is skipped here."""
    return msgspec.toml.decode((SHIPPED / f"{name}.toml").read_bytes(), type=Profile)


def read_profile(path: Path) -> Profile:
    try:
        text = decode_text(path.read_bytes())
        document = tomllib.loads(text)
    except OSError as error:
        raise BadInput(f"{path}: the profile cannot be read: {error.strerror}") from None
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise BadInput(f"{path}: {error}") from None
    version = document.get("format")
    if type(version) is not int or version < 1:
        raise BadInput(f"{path}, line 1: a profile begins with `format = {FORMAT}`")
    if version > FORMAT:
        raise NewerFormat(f"{path}: format {version} is from a newer onnxfuzz; this one reads {FORMAT}")

    @contextmanager
    def at(table: str, index: int) -> Iterator[None]:
        try:
            yield
        except _Mistake as mistake:
            message, key = mistake.args
            raise BadInput(f"{path}, line {_line_of(text, table, index, key)}: {message}") from None

    try:
        profile = msgspec.convert(document, Profile)
    except msgspec.ValidationError as error:
        message, _, place = str(error).partition(" - at `$")
        entry = re.match(r"\.(\w+)\[(\d+)]", place)
        keys = re.findall(r"unknown field `(.*)`", message) or re.findall(r"\.(\w+)", place)[-1:]
        with at(*((entry[1], int(entry[2])) if entry else ("", 0))):
            raise _Mistake(message.replace("Object", "this table"), "".join(keys)) from None
    for index, limit in enumerate(profile.unsupported):
        with at("unsupported", index):
            _check_limit(limit)
    for index, pattern in enumerate(profile.error):
        with at("error", index):
            _check_error(pattern)
    for index, accuracy in enumerate(profile.accuracy):
        with at("accuracy", index):
            _check_accuracy(accuracy)
    return profile


def _line_of(text: str, table: str, index: int, key: str) -> int:
    """Find a key's line by searching for the entry's header, then the key. TOML readers keep no positions."""
    headers = list(re.finditer(rf"(?m)^[ \t]*\[\[\s*{table}\s*]]", text))
    start = headers[index].start() if index < len(headers) else 0
    found = re.compile(rf"""(?m)^[ \t\["']*{re.escape(key)}["' \t]*[=\]]""").search(text, start)
    return text.count("\n", 0, found.start() if found and key not in ("", table) else start) + 1


def _check_limit(limit: Limit) -> None:
    if not (limit.ops or limit.dtypes or limit.opsets or limit.ranks or limit.condition):
        raise _Mistake("this entry would cover every model: give ops, dtypes, opsets, ranks or with", "")
    for op in limit.ops:
        _check_operator(op, "ops")
    for dtype in limit.dtypes:
        _check_name(dtype, [*BY_NAME, "container"], "dtype", "dtypes")
    for key, numbers in (("opsets", limit.opsets), ("ranks", limit.ranks)):
        for number in numbers:
            if not re.fullmatch(r"\d+" if isinstance(number, int) else r"[<>]\d+", str(number)):
                raise _Mistake(f'{number!r} is neither a number from 0 nor a text such as ">5" or "<5"', key)
    _check_condition(limit.condition, "with")


def _check_error(entry: ErrorPattern) -> None:
    try:
        pattern = re.compile(entry.pattern)
    except re.error as error:
        raise _Mistake(f"the pattern is not a regular expression: {error}", "pattern") from None
    if pattern.search(""):
        raise _Mistake("the pattern matches an empty message, so it says nothing about an error", "pattern")
    if entry.about in (NAMED, VENDORS) and "op" not in pattern.groupindex:
        raise _Mistake(rf"{entry.about!r} needs the group (?P<op>\w+) in the pattern", "pattern")
    if entry.about not in (ANYTHING, NAMED, VENDORS):
        subjects, _, condition = entry.about.partition(" with ")
        for subject in re.split(r" [|&] ", subjects):
            if subject not in WORDS and subject not in BY_NAME:
                _check_operator(subject, "about")
        _check_condition(condition, "about")


def _check_accuracy(entry: Accuracy) -> None:
    for key, ops in (("ops", entry.ops), ("other_than", entry.other_than)):
        for op in ops:
            _check_name(op, _operators(), "operator", key)
    if entry.ops and entry.other_than:
        raise _Mistake("give either ops or other_than", "other_than")
    for dtype in entry.dtypes:
        _check_name(dtype, [known.name for known in FORMATS], "float dtype", "dtypes")
    if entry.inherits:
        try:
            formulas.parsed(entry.inherits)
        except ValueError as error:
            raise _Mistake(str(error), "inherits") from None
    allows = entry.has_allowance or entry.inherits
    general = "flushes_subnormals" if entry.flushes_subnormals else "assumes_finite" * entry.assumes_finite
    if not (allows or general):
        keys = "ulps, absolute, inherits, flushes_subnormals or assumes_finite"
        raise _Mistake(f"this entry allows nothing: give {keys}", "")
    if allows and not entry.ops:
        raise _Mistake("an allowance is for single functions: name them in ops", "")
    for key, ends in (("inputs", entry.inputs), ("outside", entry.outside)):
        if ends and not ends[0] <= ends[1]:
            raise _Mistake(f"{key} must be [lowest, highest]", key)
        if general and ends not in (None, (-inf, inf)):
            raise _Mistake(f"{general} holds for all inputs: give it an entry of its own", key)


def _check_operator(subject: str, key: str) -> None:
    """Check an operator's key and any trait after it.

    Traits that an operator words itself are not checked.
    """
    op, _, trait = subject.partition(" ")
    if "." not in op or op.startswith("ai.onnx"):  # A vendor may have operators that we do not know.
        _check_name(op, _operators(), "operator", key)
    if not trait or trait == "fed operand" or op not in OPS or OPS[op].traits is not None:
        return
    signatures = (signature(OPS[op], opset) for opset in range(OLDEST_OPSET, NEWEST_OPSET + 1))
    traits = set[str]()
    for sig in filter(None, signatures):
        traits.update(sig.defaults or (), (f"input {one.name}" for one in sig.inputs if one.optional))
    _check_name(trait.partition("=")[0], traits, f"attribute or optional input of {op}", key)


def _check_condition(condition: str, key: str) -> None:
    if condition and not is_condition(condition):
        raise _Mistake(f"unknown condition {condition!r}: docs/profiles.md lists them", key)


def _check_name(name: str, known: Collection[str], what: str, key: str) -> None:
    if name not in known:
        hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(name, known, 1))
        raise _Mistake(f"{name!r} is not a known {what}{hint}", key)


@cache
def _operators() -> frozenset[str]:
    return frozenset(OPS).union(operator_key(s.domain, s.name) for s in onnx.defs.get_all_schemas())
