"""The page in a real browser, framed by a second page that works its controls and notes what it saw."""

import html
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from findings import HOSTILE, add, cli, division, finding
from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.native.crash import Crash
from onnxfuzz.report.history import Run, record_run, timestamp
from onnxfuzz.report.values import write_values
from onnxfuzz.triage.evidence import Evidence
from onnxfuzz.triage.known import mark
from onnxfuzz.triage.store import Store

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
SCRIPT = f"print({HOSTILE!r})\n"
DRIVER = """<iframe src="reports/index.html" width="1200" height="900"></iframe><pre id="seen"></pre><script>
onload = async () => {
  const view = frames[0], page = view.document, all = (css) => [...page.querySelectorAll(css)];
  const visible = () => all("#findings > details").filter((r) => r.offsetParent).map((r) => r.dataset.kind);
  const set = (css, value) => { all(css)[0].value = value; all(css)[0].dispatchEvent(new Event("input")); };
  const seen = {ranked: visible()};
  all("[data-sort=kind]")[0].click(); seen.up = visible();
  all("[data-sort=kind]")[0].click(); seen.down = visible();
  set("#search", "LSTM refuses"); seen.searched = visible(); set("#search", "");
  set("[data-filter=state]", "known"); seen.known = visible(); set("[data-filter=state]", "");
  view.navigator.clipboard.writeText = async (text) => { seen.copied = text; };
  all("[data-copy=script]")[0].click();
  seen.wrong = all("tr.wrong").map((row) => [...row.cells].map((cell) => cell.textContent.trim()));
  seen.nodes = all(".graph .node text").map((text) => text.textContent);
  Object.assign(seen, {title: page.title, injected: all("img, a[href^=javascript]").length,
    scripts: all("script").length, charts: all(".chart polyline").length,
    fetched: view.performance.getEntriesByType("resource").length});
  document.getElementById("seen").textContent = JSON.stringify(seen);
};
</script>"""


@pytest.fixture
def reports(tmp_path):
    store = Store(tmp_path / "reports")
    case = division(range(100), [1] * 100, names=(HOSTILE, "b", HOSTILE + "y"))
    wrong = finding(title=HOSTILE, detail=HOSTILE, needs=(HOSTILE,), matters={HOSTILE: HOSTILE})
    stored = add(store, wrong, case)
    actual = np.where(case.feeds[0] == 70, -1, case.feeds[0])
    write_values(stored.path, Evidence(wrong, case, case, (Bounds.exactly(case.feeds[0]),), (actual,), True))
    (stored.path / "repro.py").write_text(SCRIPT)
    add(store, finding("refuses", kind="error", ops=("LSTM",)))
    crash = add(store, finding("dies", kind="crash", crash=Crash("SIGSEGV", "run", memory_error=True)))
    mark(store.known_path, crash.finding.id, "known", issue="javascript:alert(1)", note=HOSTILE)
    timeline = [{"seconds": t, "cases": 90 * t, "blocks": 500 + t, "features": t} for t in range(1000)]
    features = {f"{HOSTILE}|int32|shape|empty": 4, "Div|float32|hazard|a|b": 2}
    record_run(store.reports, Run(timestamp(), engines={HOSTILE: "1"}, timeline=timeline, features=features))
    return store.reports


def test_the_page_refers_to_nothing_outside_and_escapes_all_text(reports):
    assert cli("report", "--reports", reports).exit_code == 0
    page = (reports / "index.html").read_text()
    assert "<img" not in page and "\x1b" not in page and page.count("</script>") == 1
    assert not re.search(r"""(src|href)=["'](?!#)|url\((?!#)|@import""", page)


def test_a_finding_whose_case_is_damaged_is_named_and_still_listed(reports):
    (reports / "findings" / finding("refuses").id / "model.onnx").write_bytes(b"\xff")
    result = cli("report", "--reports", reports)
    assert "not an ONNX model" in result.stderr
    assert (reports / "index.html").read_text().count("<details id=") == 3


def test_an_empty_folder_gives_a_page(tmp_path):
    result = cli("report", "--reports", tmp_path / "new", "-o", tmp_path / "page.html", "--json")
    assert json.loads(result.stdout) == {"path": str(tmp_path / "page.html")}
    assert "Nothing has been found" in (tmp_path / "page.html").read_text()


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_in_a_browser(reports, tmp_path):
    cli("report", "--reports", reports)
    (tmp_path / "driver.html").write_text(DRIVER)
    flags = (
        "--headless --no-sandbox --disable-gpu --disable-background-networking --allow-file-access-from-files"
    )
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    command = [BROWSER, *flags.split(), offline, f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    dom = subprocess.run(
        [*command, tmp_path / "driver.html"], capture_output=True, text=True, timeout=120
    ).stdout
    assert json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', dom, re.DOTALL)[1])) == {
        "ranked": ["crash", "mismatch", "error"],
        "up": ["crash", "error", "mismatch"],
        "down": ["mismatch", "error", "crash"],
        "searched": ["error"],
        "known": ["crash"],
        "copied": SCRIPT,
        "wrong": [["[70]", "70", "-1"]],
        "nodes": ["Div"] * 3,
        "title": "onnxfuzz report",
        "injected": 0,
        "scripts": 1,
        "charts": 3,
        "fetched": 0,
    }
