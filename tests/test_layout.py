"""Imports point one way, and the public names stay."""

import ast
import re

import onnxfuzz
from making import ROOT
from onnxfuzz import fuzzing, kernels

PACKAGE = ROOT / "harness" / "onnxfuzz"


def test_a_package_imports_only_those_below_it_in_the_documented_order():
    order = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE)
    assert sorted(order) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))
    wrong = []
    for path in PACKAGE.glob("*/**/*.py"):
        above = order[: order.index(path.relative_to(PACKAGE).parts[0])]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and re.match(
                rf"onnxfuzz\.({'|'.join(above)})\b(?<!\.)", node.module
            ):
                wrong.append(f"{path.relative_to(PACKAGE)} imports {node.module}")
    assert not wrong


def test_the_public_names():
    errors = {"InvalidOperands", "UndefinedResult"}
    assert set(kernels.__all__) == {"div", "div_bounds", "lstm", "lstm_bounds", "Bounds", *errors}
    assert fuzzing.__all__ == ["fuzz_main"]
    assert onnxfuzz.__all__ == ["check", "diff"]


def test_the_example_of_the_kernels_runs_as_it_says():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "oracle.md").read_text(), re.DOTALL)
    lines = [line for line in example.splitlines() if "raises" not in line]
    names = {}
    exec("\n".join(lines[:-1]), names)
    assert eval(lines[-1], names)


def test_links_between_the_documents_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("reports/upstream/README.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
