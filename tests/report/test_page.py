"""The page, and its behaviour in a real browser."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from onnxfuzz.case.containers import container, sequence_of
from onnxfuzz.case.model import Case, Function, Graph, Node, Port
from onnxfuzz.kernels.bounds import Bounds, Parts
from onnxfuzz.native.crash import Crash
from onnxfuzz.report.conformance import Cell, ConformanceTable, table_path, write_table
from onnxfuzz.report.history import EngineRun, OperatorCounts, Run, record_run, timestamp
from onnxfuzz.report.values import write_values
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.known import mark
from onnxfuzz.triage.store import Store
from support.findings import HOSTILE, add, cli, division, finding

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
    add(
        store,
        finding("refuses", kind="error", ops=("LSTM",), engine="tvm", detail="ValueError: model"),
        wide_and_nested(),
    )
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
    supported = {"Div": ["float32", "int8", "int32"], "Not": ["bool"]}
    trials = {
        "Div|float32": OperatorCounts(2, True),
        "Not|bool": OperatorCounts(1, True),
        "local.f0_4|int8": OperatorCounts(1, True),
    }
    code = {"kernels": {"DivKernel": [1, 1], "Not": [0, 1]}, "divisions": {"Pool": [2, 5]}}
    parts = {
        "onnxruntime": EngineRun(timeline(777), {}, supported, code, trials),
        "tvm": EngineRun(timeline(333), {"Abs|int8|shape|empty": 1}),
    }
    record_run(folder, Run(timestamp(), engines=dict.fromkeys(parts, "1"), by_engine=parts))
    cells = [Cell("Div", "float32", "unsupported", note=HOSTILE), Cell("Div", "int8", "right", (14,), 9)]
    write_table(table_path(folder, "tvm"), ConformanceTable("tvm", "1", timestamp(), 1, True, cells))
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


def names(page, selector):
    return page.locator(f"{selector}:visible").evaluate_all("items => items.map(item => item.dataset.name)")


def test_coverage_keeps_runtimes_apart_and_shows_what_was_missed(page):
    page.click("button[value=coverage]")
    assert page.locator(".chart:visible b").first.inner_text() == "777"
    assert names(page, ".code li") == ["Not", "DivKernel", "Pool"]
    assert "its operator passed through other code" in page.inner_text("li[data-name=Not]")
    page.check("[name=gaps]")
    assert names(page, ".code li") == ["Not", "Pool"]
    page.click("button[value=tvm]")
    assert page.locator(".chart:visible b").first.inner_text() == "333"


def test_the_table_sets_engines_side_by_side_and_a_wrong_cell_leads_to_its_findings(page):
    def results(engine):
        cells = page.locator(f"[data-name=Div] [data-engine={engine}] .cell")
        return dict(title.split(": ") for title in cells.evaluate_all("all => all.map(one => one.title)"))

    page.click("button[value=conformance]")
    assert not [name for name in names(page, ".matrix details") if "local" in name or HOSTILE[:5] in name]
    page.fill("[name=op]", "div")
    assert names(page, ".matrix details") == ["Div"]
    ours = {"float32": "right", "int32": "wrong", "int8": "untested", "uint8": "unsupported"}
    assert results("onnxruntime").items() >= ours.items()
    assert results("tvm").items() >= {"float32": "unsupported", "int8": "right"}.items()
    cell = page.locator("[data-name=Div] a.is-wrong")
    heading = page.locator(".matrix .heading").get_by_text("int32", exact=True).bounding_box()
    assert cell.bounding_box()["x"] < heading["x"] < cell.bounding_box()["x"] + cell.bounding_box()["width"]
    cell.click()
    expect(page.locator("#shown")).to_have_text("3 of 4")
    assert listed(page) == [WRONG, DIES, TRAPS]
    page.go_back()
    page.fill("[name=op]", "")
    page.select_option("[name=result]", "wrong")
    assert {"Div", "If"} <= set(names(page, ".matrix details")) and "Not" not in names(
        page, ".matrix details"
    )


@pytest.mark.parametrize("width", [1200, 390])
def test_the_focus_never_hides_behind_the_header_of_the_table(page, address, width):
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(f"{address}#view=conformance")
    page.locator(".matrix [data-name=Erf] summary").focus()
    for _ in range(20):
        page.keyboard.press("Shift+Tab")
        header, focus = page.locator(".matrix .heading").bounding_box(), page.locator(":focus").bounding_box()
        assert focus["y"] >= header["y"] + header["height"] - 1
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_link_puts_the_focus_in_its_finding(page, address):
    page.goto("about:blank")
    page.goto(f"{address}#id={DIES}")
    page.keyboard.press("Tab")
    expect(page.locator("details[open] :focus")).to_be_in_viewport()


@pytest.mark.parametrize(
    ("words", "ids"),
    [
        ("Mod", []),
        ("mod*", None),
        ("ValueError", [REFUSES]),
        ("valueerror:", [REFUSES]),
        (TRAPS[:5], [TRAPS]),
    ],
)
def test_a_search_takes_whole_words_and_reads_the_error(page, words, ids):
    page.fill("[name=q]", words)
    assert REFUSES in listed(page) if ids is None else listed(page) == ids


def test_a_tile_keeps_the_search_and_the_order(page):
    page.fill("[name=q]", "high")
    page.click("[data-sort=kind]")
    page.locator(".tiles a", has_text="new or regressed").click()
    expect(page.locator("[name=state]")).to_have_value("failing")
    assert listed(page) == [WRONG] and "sort=kind" in page.url and page.input_value("[name=q]") == "high"
    expect(page.locator(".tiles [aria-current=true]")).to_contain_text("new or regressed")


def test_a_sequence_of_the_wrong_length_shows_its_values(tab, tmp_path):
    dtype, wrong, case = sequence_of(np.dtype("int32")), finding(), division()
    expected = Parts(dtype, [Bounds.exactly(np.int32([n])) for n in (5, 6)])
    stored = add(Store(tmp_path), wrong)
    write_values(
        stored.path, Evidence(wrong, case, case, (expected,), (container(dtype, [np.int32([7])]),), True)
    )
    assert cli("report", "--reports", tmp_path).exit_code == 0
    tab.goto(f"{(tmp_path / 'index.html').as_uri()}#id={WRONG}")
    assert tab.inner_text("tr.wrong").split() == ["[0]", "5", "7"]
    expect(tab.locator("caption").last).to_contain_text("y[1] is missing, and should be int32[1]")
