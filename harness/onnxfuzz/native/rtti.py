"""The C++ classes of a stripped library, from the type information that its relocations still point at."""

import ctypes
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxfuzz.native import elf

_RELOCATION = np.dtype([("at", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_ABSOLUTE, _RELATIVE = 1, 8
_PLAIN, _ONE_BASE, _MANY_BASES = (
    f"_ZTVN10__cxxabiv1{kind}class_type_infoE" for kind in ("17__", "20__si_", "21__vmi_")
)
WORD = 8


class Class(NamedTuple):
    name: str
    """With its namespaces, and without template arguments."""
    ancestors: frozenset[str]
    table: int
    """The vtable address that its objects begin with, or 0 if the library creates no such object."""
    methods: tuple[int, ...]
    """The virtual functions by slot. A pure one, or one of another library, is 0."""


def classes_of(library: Path, image: elf.Image) -> list[Class]:
    """Return the library's classes, with a separate entry for each instance of a template."""
    pointers, imported = _pointers(library)
    records = {at: kind for at, kind in imported.items() if kind in (_PLAIN, _ONE_BASE, _MANY_BASES)}
    names = {}
    for record in records:
        if (text := pointers.get(record + WORD)) is not None:
            names[record] = _readable(bytes(image.memory[text : image.memory.index(0, text)]))

    def ancestors(record: int) -> Iterator[str]:
        fields = [record + 2 * WORD] if records[record] == _ONE_BASE else []
        if records[record] == _MANY_BASES:
            count = int.from_bytes(image.memory[record + 20 : record + 24], "little")
            fields = [record + (3 + 2 * base) * WORD for base in range(count)]
        for base in map(pointers.get, fields):
            if base in names:
                yield names[base]
                yield from ancestors(base)

    # A primary table is an offset of 0, a pointer to the record, and the functions.
    starts, tables = {start for start, _ in image.functions}, {}
    for at, record in pointers.items():
        relocated = at - WORD in pointers or at - WORD in imported
        if record in names and not relocated and not any(image.memory[at - WORD : at]):
            methods, slot = [], at + WORD
            while pointers.get(slot) in starts or (slot in imported and slot not in records):
                methods.append(pointers.get(slot, 0))
                slot += WORD
            if methods:
                tables[record] = at + WORD, tuple(methods)
    return [Class(names[r], frozenset(ancestors(r)), *tables.get(r, (0, ()))) for r in names]


def _pointers(library: Path) -> tuple[dict[int, int], dict[int, str]]:
    """Return two maps by address: pointers into the library itself, and the names of imported symbols."""
    with elf.opened(library) as file:
        section, table = file.get_section_by_name(".rela.dyn"), file.get_section_by_name(".dynsym")
        if section is None or table is None:
            return {}, {}
        relocations = np.frombuffer(section.data(), _RELOCATION)
        own, named = (relocations[relocations["type"] == kind] for kind in (_RELATIVE, _ABSOLUTE))
        symbols = {index: table.get_symbol(index) for index in set(named["symbol"].tolist())}
    pointers, imported = dict(zip(own["at"].tolist(), own["addend"].tolist(), strict=True)), {}
    for at, _, index, addend in named.tolist():
        if symbols[index]["st_value"] and "__cxxabiv1" not in symbols[index].name:
            pointers[at] = symbols[index]["st_value"] + addend
        else:
            imported[at] = symbols[index].name
    return pointers, imported


def demangled(mangled: bytes) -> str:
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    text = ctypes.c_void_p(demangle(mangled.lstrip(b"*"), None, None, None))
    name = (ctypes.string_at(text) if text else mangled).decode(errors="replace")
    ctypes.CDLL(None).free(text)
    return name


def _readable(mangled: bytes) -> str:
    name, count = demangled(mangled), 1
    while count:
        name, count = re.subn(r"<[^<>]*>", "", name)
    return name.replace("(anonymous namespace)::", "").strip()
