"""The kernel or optimiser that each function of a stripped onnxruntime belongs to.

A class owns its virtual functions, the functions that construct it, and any function that only those call.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxfuzz.case.model import Array
from onnxfuzz.native import elf, symbols
from onnxfuzz.native.crash import Crash
from onnxfuzz.native.location import CLASSES, Location
from onnxfuzz.native.rtti import WORD, Class, classes_of

KERNEL, RULE, TRANSFORMER = (
    "onnxruntime::OpKernel",
    "onnxruntime::RewriteRule",
    "onnxruntime::GraphTransformer",
)
_ENTRY_SLOTS = {KERNEL: 2, RULE: 4, TRANSFORMER: 3}
"""The virtual function that does each kind's work: `Compute`, `Apply` and `ApplyImpl`."""
_KINDS = list(_ENTRY_SLOTS)
_SHARED = ""
_FELT_ELSEWHERE = ("heap corruption", "stack overflow")
"""With these faults, the place where the process dies says nothing about the cause."""
_CALL, _JUMP, _RIP_RELATIVE = 0xE8, 0xE9, 0x05
_LOADS = (0x8D, 0x8B, 0x7E, 0x6F, 0x10, 0x16, 0x28)
"""The last opcode byte of `lea`, and of the moves that read pointers."""


class Names(NamedTuple):
    labels: Array
    """The names of the classes. The first is "", which means no class."""
    starts: Array
    """The sorted start offsets of all functions, after a 0. A library with no such classes has only the 0."""
    owners: Array
    """For each function, the index in `labels` of the class that owns it."""
    instances: Array
    """A row for each kernel or optimiser: its label, its kind, and the function that does its work."""

    def function_at(self, offset: int) -> int:
        """Where the function that holds an offset starts, or 0."""
        return int(self.starts[bisect(self.starts, offset) - 1])

    def owners_at(self, offsets: Array) -> list[str]:
        labels = self.labels.tolist()
        return [
            labels[owner] for owner in self.owners[self.starts.searchsorted(offsets, "right") - 1].tolist()
        ]

    def entries_of(self, kind: str) -> dict[str, list[int]]:
        """Per class, the function that does the work in each instance of its template."""
        found = defaultdict(list)
        for label, own_kind, entry in sorted(self.instances.tolist()):
            if _KINDS[own_kind] == kind:
                found[str(self.labels[label])].append(entry)
        return found


@cache
def names_of(library: Path) -> Names:
    return Names(**elf.cached("names-3", library, lambda path: find_names(path)._asdict()))


def find_names(library: Path) -> Names:
    image = elf.image_of(library)
    classes = [c for c in classes_of(library, image) if not c.ancestors.isdisjoint(_ENTRY_SLOTS)]
    owners = {0: _SHARED} | (_owners(image, classes) if classes else {})
    labels = {name: label for label, name in enumerate(sorted({_SHARED, *(c.name for c in classes)}))}
    instances = [
        (labels[c.name], kind, entry)
        for c in classes
        for kind, (base, slot) in enumerate(_ENTRY_SLOTS.items())
        if base in c.ancestors and (entry := sum(c.methods[slot : slot + 1]))
    ]
    return Names(
        np.array([name.removeprefix("onnxruntime::") for name in labels]),
        np.array(list(owners), np.uint32),
        np.array([labels[name] for name in owners.values()], np.uint16),
        np.array(instances, np.uint32).reshape(-1, 3),
    )


def locate(crash: Crash, libraries: Iterable[Path]) -> Crash:
    """Add to a crash the faulting function, the nearest kernel or optimiser on the stack, and the line."""
    site, function, frames, places = "", 0, list[str](), []
    paths = {library.name: library for library in libraries}
    for frame in crash.backtrace:
        module, _, offset = frame.partition(" ")[0].rpartition("+")
        owner = ""
        if module in paths:
            # A return address may lie just past the end of a function whose last call never returns.
            names, place = names_of(paths[module]), int(offset, 16) - bool(frames)
            places.append(symbols.NativeFrame(paths[module], place, frame.partition(" ")[2]))
            (owner,) = names.owners_at(np.array([place]))
            if not function and module == crash.module:
                function = names.function_at(place)
        site = site or owner
        frames.append(f"{frame} in {owner}" if owner else frame)
    location = crash.location
    if location is None and crash.reason not in _FELT_ELSEWHERE:
        location = symbols.place_of(places) or (Location("", 0, site, CLASSES) if site else None)
    return replace(crash, site=site, function=function, backtrace=tuple(frames), location=location)


def _owners(image: elf.Image, classes: list[Class]) -> dict[int, str]:
    leads_to, takes = references(image)
    # Code takes a table's address, or that of the two words before it.
    tables = {c.table - before: c for c in classes if c.table for before in (0, 2 * WORD)}
    makes = {function: [tables[at] for at in taken if at in tables] for function, taken in takes.items()}
    data = set().union(*takes.values())
    holders = defaultdict(list)
    for c in classes:
        for slot, method in enumerate(c.methods):
            if slot and c.table + slot * WORD in data:
                break  # Another array of functions lies right behind the table.
            holders[method].append(c)
    holders.pop(0, None)
    # An inherited function belongs to the base class. A constructor also sets up its bases' tables.
    roots = {function: _most_derived(made) for function, made in makes.items()}
    roots |= {function: _common_base(having, classes) for function, having in holders.items()}

    owners = {function: owner for function, owner in roots.items() if owner}
    fixed = set(owners)

    def spread(functions: Iterable[int]) -> None:
        waiting = list(functions)
        while waiting:
            owner = owners[caller := waiting.pop()]
            for callee in leads_to[caller] - fixed:
                joined = owner if owners.get(callee, owner) == owner else _SHARED
                if owners.get(callee) != joined:
                    owners[callee] = joined
                    waiting.append(callee)

    spread(fixed)
    others = [start for start in leads_to if start not in owners]
    owners |= dict.fromkeys(others, _SHARED)
    spread(others)
    return dict(sorted(owners.items()))


def _most_derived(classes: list[Class]) -> str:
    names = {c.name for c in classes}.difference(*(c.ancestors for c in classes))
    return names.pop() if len(names) == 1 else _SHARED


def _common_base(having: list[Class], classes: list[Class]) -> str:
    common = frozenset.intersection(*(c.ancestors | {c.name} for c in having))
    return _most_derived([c for c in classes if c.name in common])


def references(image: elf.Image) -> tuple[dict[int, set[int]], dict[int, set[int]]]:
    """Return two maps: the functions that each function calls, jumps to or refers to, and the data it uses.

    This scans for byte patterns, since decoding would take seconds. Bytes that only look like such an
    instruction seldom point at a function.
    """
    starts, ends = np.array(image.functions).T
    first, memory = int(starts[0]), np.frombuffer(image.memory, np.uint8)
    one, two = memory[first - 1 : ends[-1] - 5], memory[first : ends[-1] - 4]
    branches = (two == _CALL) | (two == _JUMP) | ((one == 0x0F) & (two >> 4 == 8))
    fields = np.flatnonzero(branches | (two & 0xC7 == _RIP_RELATIVE)) + first + 1
    is_branch = branches[fields - first - 1]
    targets = fields + 4 + memory[fields[:, None] + np.arange(4)].view("<i4")[:, 0]
    functions = starts[starts.searchsorted(fields, "right") - 1]
    loads = ~is_branch & np.isin(memory[fields - 2], _LOADS)
    code = (is_branch | loads) & np.isin(targets, starts)
    data = loads & (targets >= ends[-1]) & (targets < len(memory))
    leads_to, takes = {start: set[int]() for start in starts.tolist()}, defaultdict[int, set[int]](set)
    for found, chosen in ((leads_to, code), (takes, data)):
        for function, target in zip(functions[chosen].tolist(), targets[chosen].tolist(), strict=True):
            found[function].add(target)
    return leads_to, takes
