"""The page, and its behaviour in a real browser."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from findings import HOSTILE, add, cli, division, finding
from onnxfuzz.case.model import Case, Function, Graph, Node, Port
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.native.crash import Crash
from onnxfuzz.report.history import EngineRun, Run, record_run, timestamp
from onnxfuzz.report.values import write_values
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.known import mark
from onnxfuzz.triage.store import Store

SCRIPT = f"print({HOSTILE!r})\n"
WRONG, REFUSES, DIES, TRAPS = (finding(name).id for name in ("one", "refuses", "dies", "traps"))
ALIAS = "abcdef012345"


def wide_and_nested():
    """An If whose branch sums ten outer values, and a call of a function."""
    x, names = np.ones(2, np.float32), [f"a_long_name_{n}" for n in range(10)]
    port = Port("s", x.dtype, None)
    branch = Graph((Node("Sum", tuple(f"r{n}" for n in range(10)), ("s",), {}),), (), {}, (port,), 17)
    nodes = [Node("Relu", (name,), (f"r{n}",), {}) for n, name in enumerate(names)]
    nodes.append(Node("If", ("c",), ("t",), {"then_branch": branch, "else_branch": branch}))
    nodes.append(Node("Twice", ("t",), ("s",), {}, "mine"))
    twice = Function("Twice", "mine", ("a",), ("b",), (Node("Add", ("a", "a"), ("b",), {}),), {}, 17)
    constants = {"c": np.array(True), **dict.fromkeys(names, x)}
    return Case(Graph(tuple(nodes), (), constants, (port,), 17, functions=(twice,)), ())


def fill(folder):
    store = Store(folder)
    case = division(range(100), [1] * 100, names=(HOSTILE, "b", HOSTILE + "y"))
    wrong = finding(title=HOSTILE, detail=HOSTILE, needs=(HOSTILE,), matters={HOSTILE: "passes"})
    stored = add(store, wrong, case)
    actual = np.where(case.feeds[0] == 70, -1, case.feeds[0])
    write_values(stored.path, Evidence(wrong, case, case, (Bounds.exactly(case.feeds[0]),), (actual,), True))
    (stored.path / "repro.py").write_text(SCRIPT)
    add(store, finding("refuses", kind="error", ops=("LSTM",), engine="tvm"), wide_and_nested())
    add(store, finding("traps", kind="div-signal", crash=Crash("SIGFPE", "run"), aliases=(ALIAS,)))
    add(store, finding("dies", kind="crash", crash=Crash("SIGSEGV", "run", memory_error=True)))
    mark(store.known_path, DIES, "known", issue="javascript:alert(1)", note=f"zebra {HOSTILE}")
    mark(store.known_path, TRAPS, "known")
    mark(store.known_path, REFUSES, "fixed")
    store.observe(REFUSES, fails=True)

    def timeline(blocks):
        return [{"seconds": t, "cases": 90 * t, "blocks": blocks, "features": t} for t in range(1000)]

    old = {f"{HOSTILE}|int32|shape|empty": 4}
    record_run(folder, Run(timestamp(), engines={HOSTILE: "1"}, timeline=timeline(1), features=old))
    supported = {"Div": ["float32", "int8"], **{f"Op{n}": ["float32"] for n in range(60)}}
    features = {"Div|float32|hazard|a|b": 2, "Op0|float32|shape|empty": 1}
    code = {"kernels": {"DivKernel": [1, 1], "LoopKernel": [0, 1]}, "divisions": {"Pool": [2, 5]}}
    parts = {
        "onnxruntime": EngineRun(timeline(777), features, supported, code),
        "tvm": EngineRun(timeline(333), {"Abs|int8|shape|empty": 1}),
    }
    record_run(folder, Run(timestamp(), engines=dict.fromkeys(parts, "1"), by_engine=parts))
    return folder


@pytest.fixture
def reports(tmp_path):
    return fill(tmp_path / "reports")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = fill(tmp_path_factory.mktemp("reports"))
    assert cli("report", "--reports", folder).exit_code == 0
    return (folder / "index.html").as_uri()


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def page(tab, address):
    tab.set_viewport_size({"width": 1200, "height": 800})
    tab.goto(address)
    yield tab
    assert not tab.page_errors()


def listed(page, only=""):
    rows = page.locator(f"#findings > details{only}:visible").all()
    return [row.get_attribute("data-ids").split()[0] for row in rows]


def test_the_page_refers_to_nothing_outside_and_escapes_all_text(reports):
    assert cli("report", "--reports", reports).exit_code == 0
    page = (reports / "index.html").read_text()
    assert "<img" not in page and "\x1b" not in page and page.count("</script>") == 1
    assert not re.search(r"""(src|href)=["'](?!#)|url\((?!#)|@import""", page)


def test_a_finding_whose_case_is_damaged_is_named_and_still_listed(reports):
    (reports / "findings" / REFUSES / "model.onnx").write_bytes(b"\xff")
    result = cli("report", "--reports", reports)
    assert "not an ONNX model" in result.stderr
    assert (reports / "index.html").read_text().count("<details data-ids=") == 4


def test_an_empty_folder_gives_a_page(tmp_path):
    result = cli("report", "--reports", tmp_path / "new", "-o", tmp_path / "page.html", "--json")
    assert json.loads(result.stdout) == {"path": str(tmp_path / "page.html")}
    assert "Nothing has been found" in (tmp_path / "page.html").read_text()


def test_news_comes_first_and_the_controls_filter_and_sort(page):
    assert listed(page) == [REFUSES, WRONG, DIES, TRAPS]
    for tile, ids in [("new or regressed", [REFUSES, WRONG]), ("crashes", [DIES, TRAPS])]:
        page.locator(".tiles a", has_text=tile).click()
        assert listed(page) == ids
    page.select_option("[name=kind]", "div-signal")
    assert listed(page) == [TRAPS]
    page.locator(".tiles a", has_text="in all").click()
    for words, ids in [("lstm REFUSES", [REFUSES]), ("critical", [DIES]), ("zebra", [DIES]), ("nope", [])]:
        page.fill("[name=q]", words)
        assert listed(page) == ids
    page.click("#none a")
    page.click("[data-sort=kind]")
    assert listed(page) == [DIES, TRAPS, REFUSES, WRONG]
    page.click("[data-sort=kind]")
    assert listed(page) == [WRONG, REFUSES, TRAPS, DIES]


def test_the_address_holds_what_is_shown_and_back_works(page):
    page.select_option("[name=state]", "known")
    page.locator("[name=q]").press_sequentially("traps")
    page.locator("#findings summary:visible").click()
    page.reload()
    assert listed(page) == listed(page, "[open]") == [TRAPS]
    assert (page.input_value("[name=q]"), page.input_value("[name=state]")) == ("traps", "known")
    for ids in ([TRAPS], [DIES, TRAPS], [REFUSES, WRONG, DIES, TRAPS]):
        page.go_back()
        assert (listed(page), listed(page, "[open]")) == (ids, [])


def test_a_link_takes_a_short_id_or_an_alias_and_says_when_it_knows_none(page, address):
    for link, opened in [(DIES, DIES), (f"id={WRONG[:4]}", WRONG), (f"state=new&id={ALIAS[:6]}", TRAPS)]:
        page.goto(f"{address}#{link}")
        assert listed(page, "[open]") == [opened] and page.is_hidden("#unknown")
    page.goto(f"{address}#0000")
    expect(page.locator("#unknown")).to_have_text("No finding on this page has an id that starts with 0000.")


def test_a_cut_table_says_so_and_copy_claims_only_what_it_did(page, address):
    page.goto(f"{address}#{WRONG}")
    assert page.inner_text("tr.wrong").split() == ["[70]", "70", "-1"]
    expect(page.locator("caption")).to_contain_text("Only 12 of its 100 elements are shown")
    assert page.title() == "onnxfuzz report" and page.locator("img, a[href^=javascript]").count() == 0
    button = page.locator("[data-copy=script]")
    page.evaluate("() => { navigator.clipboard.writeText = async (text) => { window.copied = text; }; }")
    button.click()
    expect(button).to_have_text("Copied")
    assert page.evaluate("window.copied") == SCRIPT
    page.evaluate("() => { navigator.clipboard.writeText = async () => { throw new Error('refused'); }; }")
    button.click()
    expect(button).to_contain_text("Not copied")
    assert page.evaluate("getSelection().toString()").strip() == SCRIPT.strip()


def test_a_phone_shows_the_runtime_and_a_wide_nested_graph_legibly(page, address):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"{address}#{REFUSES}")
    opened = page.locator("details[open]")
    expect(opened.locator(".engine")).to_have_text("tvm")
    assert opened.locator(".engine").is_visible()
    assert opened.locator("figcaption").all_inner_texts() == [
        "then_branch of the If that gives t",
        "else_branch of the If that gives t",
        "The function mine.Twice",
    ]
    assert opened.locator(".graph text").first.bounding_box()["height"] >= 10
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_coverage_keeps_runtimes_apart_and_shows_what_was_missed(page):
    def shown(selector):
        return [item.get_attribute("data-name") for item in page.locator(f"{selector}:visible").all()]

    page.click("button[value=coverage]")
    assert page.locator(".chart:visible b").first.inner_text() == "777"
    assert shown(".code li") == ["LoopKernel", "DivKernel", "Pool"] and page.is_visible(".legend")
    assert page.locator("[data-name=Div] summary .heat").all_inner_texts() == ["1", "0"]
    table = page.locator(".features:visible")
    table.evaluate("table => table.scrollTop = 500")
    assert table.locator(".heading").bounding_box()["y"] == pytest.approx(table.bounding_box()["y"], abs=2)
    page.check("[name=gaps]")
    assert shown(".code li") == ["LoopKernel", "Pool"] and shown(".features details")[:2] == ["Div", "Op1"]
    page.uncheck("[name=gaps]")
    page.click("button[value=tvm]")
    assert page.locator(".chart:visible b").first.inner_text() == "333"
    assert shown(".features details") == ["Abs"]
    page.locator("button[name=of]").last.click()
    assert len(shown(".features details")) == 1 and "did not record" in page.inner_text(".legend:visible")
