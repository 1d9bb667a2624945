"""The source file of each kernel and optimiser of a stripped onnxruntime.

The library holds the paths that its error messages print. A class is taken to lie in a file that its own
functions name, if the file is named after the class or is the only candidate.
"""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path, PurePath

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.native import elf
from onnxfuzz.native.location import shareable
from onnxfuzz.native.names import names_of, references

_PATH = re.compile(rb"[\w./+-]*onnxruntime/(?:core/(?:providers|optimizer)|contrib_ops)/[\w./-]+\.(?:cc|h)\0")
_HELPERS = re.compile(r"(util|helper|common|initializer)s?\b")
"""Files whose inline functions many classes use."""
_NAMESPACES = {"": "", "com.microsoft": "contrib::", "ai.onnx.ml": "ml::"}


def file_of(library: Path, name: str) -> str:
    """Return the source file of a class, such as "contrib::FusedConv", or of an operator. "" if unknown."""
    files, (domain, _, op) = _files(library), name.rpartition(".")
    if domain not in _NAMESPACES:
        return ""
    # An operator may have a class for each of its versions, such as Clip_6 and MaxPoolV8.
    spelling = re.compile(rf"(?i){_NAMESPACES[domain]}(DeepCpu)?{re.escape(op)}(Op|V\d+|(_\d+)+)?")
    found = {file for own, file in files.items() if spelling.fullmatch(own)}
    return found.pop() if len(found) == 1 else ""


@cache
def _files(library: Path) -> dict[str, str]:
    return dict(elf.cached("source-files-1", library, _study)["files"].tolist())


def _study(library: Path) -> dict[str, Array]:
    names, named = names_of(library), defaultdict[str, set[str]](set)
    if len(names.labels) > 1:
        image = elf.image_of(library)
        _, takes = references(image)
        for owner, addresses in zip(names.owners_at(np.array(list(takes))), takes.values(), strict=True):
            paths = filter(None, (_PATH.match(image.memory, address) for address in addresses if owner))
            named[owner].update(shareable(path[0][:-1].decode()) for path in paths)
    rows = [(name, file) for name, files in named.items() if (file := _own_file(name, files))]
    return {"files": np.array(rows, str).reshape(-1, 2)}


def _own_file(name: str, files: set[str]) -> str:
    def letters(text: str) -> str:
        return re.sub("[^a-z]", "", text.lower())

    namesakes = {file for file in files if letters(PurePath(file).stem) == letters(name.rpartition(":")[2])}
    candidates = namesakes or {file for file in files if not _HELPERS.search(PurePath(file).stem)}
    candidates = {file for file in candidates if file.endswith(".cc")} or candidates
    return candidates.pop() if len(candidates) == 1 else ""
