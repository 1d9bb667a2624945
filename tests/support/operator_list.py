"""Writes docs/operator-list.md from the registry."""

import importlib
import pkgutil
from collections import defaultdict
from pathlib import Path

import onnxfuzz.ops
from onnxfuzz.ops.registry import OPS

PAGE = Path(__file__).parents[2] / "docs" / "operator-list.md"
HEADINGS = {"": "Standard operators"}
INTRODUCTION = """# The list of operators

`--op` takes a standard operator by its name, and any other as `DOMAIN.NAME`. A family is a file of
`harness/onnxfuzz/ops/`. [operators.md](operators.md) says what the bounds accept.

`python tests/support/operator_list.py` writes this page from the registry.
"""


def page():
    domains = defaultdict(lambda: defaultdict(list))
    for family in sorted(module.name for module in pkgutil.iter_modules(onnxfuzz.ops.__path__)):
        described = getattr(importlib.import_module(f"onnxfuzz.ops.{family}"), "OPS", ())
        for op in described if described is not OPS else ():
            domains[op.domain][family].append(op.name)
    lines = [INTRODUCTION]
    for domain, families in sorted(domains.items()):
        count = sum(map(len, families.values()))
        lines += [f"## {HEADINGS.get(domain, domain)} ({count})", "", "| Family | Operators |", "|---|---|"]
        lines += [f"| `{family}` | {', '.join(sorted(names))} |" for family, names in families.items()]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
