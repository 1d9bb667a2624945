"""A place in a runtime's source, and how to read one from a message or a Python traceback.

A `Location` is stored in findings and shown in files that people share. Its file is therefore never a path
on this machine: it starts at the root of the runtime's source if we recognise that root, and is otherwise a
bare file name. Workers import this module, so it needs only the standard library.
"""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from dataclasses import dataclass
from types import TracebackType

TRACEBACK, MESSAGE, PANIC, SANITIZER = "a traceback", "the error message", "a panic", "a sanitizer"
DEBUG_INFORMATION, SYMBOLS, CLASSES = "debug information", "the symbol table", "the names of classes"
OPERATOR, OPTIMISER = "the failing operator", "the optimiser at fault"
_WHOLE_PARTS = (CLASSES, OPERATOR, OPTIMISER)


@dataclass(frozen=True)
class Location:
    file: str = ""
    """Such as "onnxruntime/core/providers/cpu/math/clip.h". It is empty if only the function is known."""
    line: int = 0
    """It is 0 if it is not known."""
    function: str = ""
    """Without its parameters and template arguments. It may also be a class, an operator or an optimiser."""
    known_from: str = ""
    """Where the location came from: one of this module's constants, worded to follow "from"."""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return " in ".join(filter(None, (place, self.function)))

    def words(self) -> str:
        """Word the location for a report, as in "clip.h:23 in Clip::Compute (from the error message)"."""
        if self.known_from not in _WHOLE_PARTS:
            return f"{self} (from {self.known_from})"
        part = {CLASSES: "the class", OPERATOR: "the code for", OPTIMISER: "the optimiser"}[self.known_from]
        named = f"{part}{'s' * ('+' in self.function)} {self.function.replace('+', ' and ')}"
        return f"{named}, probably in {self.file}" if self.file else named

    def differs_from(self, other: Location, *, same_build: bool) -> bool:
        """Whether the two are surely different places. A part that either one lacks is not compared.

        Lines move between releases, so they count only within one build. Folders never count, because two
        builds may spell them differently.
        """
        pairs: list[tuple[object, object]] = [(os.path.basename(self.file), os.path.basename(other.file))]
        if same_build:
            pairs.append((self.line, other.line))
        if self.known_from == other.known_from or not {self.known_from, other.known_from} & {*_WHOLE_PARTS}:
            pairs.append((self.function.rpartition("::")[2], other.function.rpartition("::")[2]))
        return any(ours and theirs and ours != theirs for ours, theirs in pairs)


_ROOTS = re.compile(
    r"(?:^|/)((?:include/)?onnxruntime/(?:core|contrib_ops)/.*)"
    r"|/registry/src/[^/]+/(.*)"  # A crate that Cargo downloaded.
    r"|^/rustc/\w+/(.*)"
    r"|^/project/(.*)"  # Where cibuildwheel builds.
)


def shareable(path: str) -> str:
    """A source file's path without the folders of the machine that it was built on or lies on."""
    path = os.path.normpath(path.replace("\\", "/"))
    if root := _ROOTS.search(path):
        return root[root.lastindex or 0]
    return os.path.basename(path) if re.match(r"/|\.\./|~|\w:", path) else path


def bare_function(signature: str) -> str:
    """ "void a::B<T>::f(int) const" gives "a::B::f". A lambda gives the function that it is written in."""
    name = signature.replace("(anonymous namespace)::", "").replace("{anonymous}::", "")
    name = re.sub(r"\[abi:\w+\]|(?<=operator)\W+?(?=\()", "", name)
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    words = name.partition("(")[0].removesuffix("::").split()
    return re.sub(r"\.(cold|isra|part|constprop)\b.*", "", words[-1].lstrip("*&")) if words else ""


_PLACE = re.compile(
    r"(?<![^\s\"\[(])(?P<file>[\w./\\+~@:-]+\.(?:cc|cpp|cxx|c|hpp|h|rs|cu)):(?P<line>\d{1,7})\b"
    r"(?: (?P<function>[\w:<>*&~{}, ]*::[^(\n]*\(|[A-Z]\w+(?= )))?"
)
_RELAYS = re.compile(r"src/inference/src/|unconverted_ops_report\.cpp")
"""OpenVINO's files that only pass on an error from elsewhere."""


def in_message(message: str) -> Location | None:
    """The last place that an error names, because each layer of a runtime puts its own place in front."""
    places = [place for place in _PLACE.finditer(message) if not _RELAYS.search(place["file"])]
    if not places:
        return None
    file, line, function = places[-1].groups("")
    if "::" not in function and "[ONNXRuntimeError]" not in message:
        function = ""  # Only onnxruntime follows a place with a bare name. Elsewhere it starts a sentence.
    if not file.startswith(("src/", "/")):
        file = f"/{file}"  # It may be the end of an absolute path that has a space in it.
    return Location(shareable(file), int(line), bare_function(function), MESSAGE)


_BYSTANDERS = frozenset(
    ("onnxfuzz", "numpy", "ml_dtypes", "tvm_ffi", "tract", "openvino", "ai_edge_litert", "onnxruntime")
)
"""Packages whose Python code is ours, a library that any runtime calls, or a thin binding to native code."""
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_GLUE = re.compile(r"^<|\.(pxi|pyx)$|/tvm[-_/]ffi/")


def in_traceback(error: BaseException) -> Location | None:
    """Return the runtime's innermost frame, from the original error of a chain of exceptions."""
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and cause not in chain:
        chain.append(cause)
    return next(filter(None, (_innermost(link.__traceback__) for link in reversed(chain))), None)


def _innermost(trace: TracebackType | None) -> Location | None:
    found = None
    while trace is not None:
        code, module = trace.tb_frame.f_code, str(trace.tb_frame.f_globals.get("__name__", ""))
        path = code.co_filename
        standard = path.startswith(_STANDARD_LIBRARY) and "-packages/" not in path
        if path.endswith(".py") and not standard and module.partition(".")[0] not in _BYSTANDERS:
            function = code.co_qualname if sys.version_info >= (3, 11) else code.co_name
            found = Location(_from_package(path, module), trace.tb_lineno, function, TRACEBACK)
        elif not path.endswith(".py") and not _GLUE.search(path):  # TVM adds its C++ frames.
            found = Location(shareable(path), trace.tb_lineno, bare_function(code.co_name), TRACEBACK)
        trace = trace.tb_next
    return found


def _from_package(path: str, module: str) -> str:
    """The path of a module's file from the folder that it was imported from."""
    own = module.replace(".", "/") + ("/__init__.py" if path.endswith("/__init__.py") else ".py")
    return own if path.endswith(f"/{own}") else os.path.basename(path)
