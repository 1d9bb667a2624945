import json
import re
import sys

import pytest

from onnxfuzz.report.streams import guarded_output
from onnxfuzz.triage.store import Store
from support.findings import add, cli, finding

ORDERS = "a\n::error::x\n \t::stop-commands::y\r::set-output z ##[error]q ##vso[task.x] std::vector"
COMMAND = re.compile(r"(^|[\r\n])\s*::|##\w*\[")


@pytest.mark.parametrize("piece", [1, 2, 3, 100])
def test_no_command_gets_through_however_it_is_written(capsys, piece):
    with guarded_output():
        for start in range(0, len(ORDERS), piece):
            sys.stdout.write(ORDERS[start : start + piece])
            sys.stderr.write(ORDERS[start : start + piece])
    for text in capsys.readouterr():
        assert not COMMAND.search(text) and text.endswith(" std::vector")
        assert text.replace("\\u003a", ":").replace("\\u005b", "[") == ORDERS


def test_show_prints_no_command_and_its_json_keeps_the_text(tmp_path):
    stored = add(Store(tmp_path), finding(kind="error", detail=ORDERS))
    text, document = (
        cli("show", stored.finding.id, "--reports", tmp_path, *more).output for more in ([], ["--json"])
    )
    assert "error::x" in text and not COMMAND.search(text) and not COMMAND.search(document)
    assert json.loads(document)["detail"] == ORDERS
