"""The page that `diff` writes, where it goes, and its behaviour in a real browser."""

import math
import re
import subprocess
from dataclasses import replace

import onnx
import pytest
from playwright.sync_api import expect

from onnxfuzz.diffing.result import Comparison, OutputError, Reason, TensorError
from onnxfuzz.errors import BadInput
from onnxfuzz.oracle.verdict import Culprit
from onnxfuzz.report.diff_page import render_diff_page, write_diff_page
from support.findings import HOSTILE, cli

LONG = "/encoder/layer.0/attention" * 8
STEPS = [
    ("Gather", 0, 0),
    ("MatMul", 1e-6, 1e-6),
    ("Add", 1e-4, 0),
    ("Erf", 1e-2, 0),
    ("Softmax", 1, 0.5),
    ("MatMul", 0.3, 0),
    ("Div", math.inf, math.inf),
]
TENSORS = tuple(
    TensorError(f"{LONG}{n}{HOSTILE}", HOSTILE, Culprit(name=HOSTILE, op=op, index=10 * n), *errors, HOSTILE)
    for n, (op, *errors) in enumerate(STEPS)
)
PARTING = TENSORS[4].node
RESULT = Comparison(
    differs=True,
    outputs=(OutputError(HOSTILE, math.inf, math.inf, True, HOSTILE), OutputError("pooled", 0, 0, False)),
    tensors=TENSORS,
    node=PARTING,
    blame="model",
    reasons=(Reason("model", "computation", PARTING, HOSTILE, f"It computes something else. {HOSTILE}"),),
    first=HOSTILE,
    second=HOSTILE,
    tolerance=0.01,
    notes=(HOSTILE,),
)


@pytest.fixture
def show(browser, tmp_path):
    tab = browser.new_page(viewport={"width": 1200, "height": 800})

    def show(result=RESULT):
        tab.goto(write_diff_page(result, tmp_path).as_uri())
        return tab

    yield show
    assert not tab.page_errors()
    tab.close()


def listed(page):
    return [
        int(re.search(r"node (\d+)", row)[1]) for row in page.locator("tr[data-x]:visible").all_inner_texts()
    ]


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_the_page_refers_to_nothing_outside_and_escapes_all_text():
    page = render_diff_page(RESULT)
    assert "<img" not in page and "\x1b" not in page and page.count("</script>") == 1
    assert not re.search(r"""(src|href)=["'](?!#)|url\((?!#)|@import""", page)


def test_git_does_not_see_the_page_in_its_default_place(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert write_diff_page(RESULT, tmp_path / "reports") == tmp_path / "reports/private/diff/index.html"
    assert subprocess.check_output(["git", "-C", tmp_path, "status", "--porcelain"]) == b""


def test_a_second_page_replaces_the_first(tmp_path):
    write_diff_page(RESULT, tmp_path)
    assert "the engine is to blame" in write_diff_page(replace(RESULT, blame="engine"), tmp_path).read_text()


@pytest.mark.parametrize("name", ["private", "private/diff/index.html", "private/diff/.gitignore", "my.html"])
def test_a_users_file_is_left_as_it_is(tmp_path, name):
    (theirs := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    theirs.write_text("mine")
    with pytest.raises(BadInput, match="is in the way"):
        write_diff_page(RESULT, tmp_path, theirs if name == "my.html" else None)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [theirs]
    assert theirs.read_text() == "mine"


def test_the_plot_is_logarithmic_and_marks_the_tolerance_the_parting_and_the_worst_nodes(show):
    page = show()
    expect(page.locator(".verdict")).to_contain_text("the model is to blame. It computes something else.")
    xs, ys = zip(*map(centre, page.locator("#plot circle").all()), strict=True)
    assert ys[0] > ys[1] > ys[2] > ys[3] > ys[5] > ys[4] > ys[6]
    assert ys[1] - ys[2] == pytest.approx(ys[3] - ys[4], abs=1)
    assert centre(page.locator("#tolerance line"))[1] == pytest.approx(ys[3], abs=1)
    assert centre(page.locator("#parting line"))[0] == pytest.approx(xs[4], abs=1)
    for rank, position in (("1", 6), ("2", 4), ("3", 1)):
        marker = page.locator("#plot .rank", has_text=rank)
        assert centre(marker) == pytest.approx((xs[position], ys[position]), abs=1)
    page.mouse.click(xs[2] + 9, ys[4])
    expect(page.locator("#reading")).to_contain_text("Add (node 20)")


def test_the_keyboard_walks_along_the_graph_and_sorts_and_searches_the_tensors(show):
    page = show()
    press = page.keyboard.press
    expect(page.locator("#reading")).to_contain_text("The error is 1, and this node adds 0.5.")
    press("Tab")
    press("ArrowLeft")
    expect(page.locator("#tensors [aria-current]")).to_contain_text("Erf (node 30)")
    press("Tab")
    press("Enter")
    expect(page.locator("#reading")).to_contain_text("Div (node 60)")
    expect(page.locator("#position")).to_be_focused()
    page.locator("[data-sort=added]").press("Enter")
    assert listed(page) == [60, 40, 10, 0, 20, 30, 50]
    page.locator("[name=over]").press("Space")
    assert listed(page) == [60, 40, 50]
    page.locator("[name=q]").fill("matmul")
    assert listed(page) == [50]
    expect(page.locator("#shown")).to_have_text("1 of 7")


def test_the_command_writes_a_page_that_opens_at_the_edited_node(show, tmp_path):
    for name, op in (("a", "Add"), ("b", "Sub")):
        graph = f"g (float[8] x) => (float[8] y) {{ s = Sigmoid(x) t = {op}(s, x) y = Tanh(t) }}"
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19]> {graph}')
        onnx.save(model, tmp_path / f"{name}.onnx")
    page = show()
    assert cli("diff", tmp_path / "a.onnx", tmp_path / "b.onnx", "--reports", tmp_path).exit_code == 1
    page.reload()
    expect(page.locator("#reading")).to_contain_text("Sub (node 1), tensor t.")
    expect(page.locator("#outputs")).to_contain_text("y differs")


def test_long_names_fit_a_phone(show):
    page = show()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("#tensors").evaluate("table => table.scrollWidth <= table.clientWidth")


@pytest.mark.parametrize(("count", "tolerance"), [(0, 0.01), (1, 0)])
def test_two_sides_that_agree_have_no_marks(show, count, tolerance):
    same = replace(RESULT, differs=False, node=None, blame=None, reasons=(), tensors=TENSORS[:count])
    page = show(replace(same, tolerance=tolerance))
    expect(page.locator(".verdict h2")).to_have_text("The outputs agree within the tolerance.")
    assert page.locator("#parting, .rank").count() == 0 and len(listed(page)) == count
