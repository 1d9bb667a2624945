"""The layout of the repository: the direction of imports, the names of classes and the links in the docs."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter

import pytest

import onnxfuzz
from onnxfuzz import fuzzing, kernels
from support.paths import ROOT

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


@pytest.fixture(scope="module")
def modules():
    """The syntax tree of each module of the package, by its dotted name."""
    return {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
            path.read_text()
        )
        for path in PACKAGE.rglob("*.py")
    }


def test_no_modules_import_each_other_even_inside_a_function_or_for_annotations(modules):
    def imported(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from (name if name in modules else node.module for name in names)

    imports = {name: set(imported(tree)) for name, tree in modules.items()}
    assert set(TopologicalSorter(imports).static_order()) >= modules.keys()  # A cycle raises CycleError.


def test_a_name_is_imported_from_the_module_that_defines_it(modules):
    def imports(nodes):
        return [(node.module, a) for node in nodes if isinstance(node, ast.ImportFrom) for a in node.names]

    packages = {name.rpartition(".")[0] for name in modules}
    passed_on = {
        (name, alias.asname or alias.name)
        for name in modules.keys() - packages
        for _, alias in imports(modules[name].body)
    }
    taken = {(source, alias.name) for tree in modules.values() for source, alias in imports(ast.walk(tree))}
    assert taken & passed_on == set()


def test_no_two_classes_have_one_name(modules):
    counts = Counter(
        node.name for tree in modules.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_helpers_of_the_tests_are_in_their_own_folder():
    files = [*ROOT.glob("tests/*.py"), *ROOT.glob("tests/*/*.py")]
    helpers = [path for path in files if not path.name.startswith(("test_", "conftest"))]
    assert {path.parent.name for path in helpers} == {"support"}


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
