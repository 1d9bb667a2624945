"""Take the script out of every published report, and see it fail in an environment without onnxfuzz.

Each runtime is installed into a fresh virtual environment, in the release that its bugs were found in.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from uv import find_uv_bin

from onnxfuzz.engines import environments, registry
from onnxfuzz.engines.scripts import Launch, Scripts
from onnxfuzz.report import catalogue, rerun
from onnxfuzz.triage.catalogue import Record

REPORTS = Path(__file__).parents[1] / "reports"


def environment(folder: Path, engine: str, release: str) -> str:
    """An interpreter with the runtime, and the libraries that scripts may import."""
    adapter = registry.adapter_for(engine)
    tool = engine.split(":")[1].partition(".")[0] if adapter.name == "rewrite" else ""
    # A runtime may call its release "2026.5.1-123-abc".
    wanted = [f"{adapter.distribution or tool}=={release.partition('-')[0]}", "onnx", "iced-x86"]
    wanted += ["onnxruntime"] if tool else []
    python = str(folder / "bin" / "python")
    subprocess.run([find_uv_bin(), "venv", "--quiet", "--python", sys.executable, folder], check=True)
    install = [find_uv_bin(), "pip", "install", "--quiet", "--python", python]
    subprocess.run([*install, *wanted, *adapter.companions(release)], check=True)
    assert subprocess.run([python, "-I", "-c", "import onnxfuzz"], capture_output=True).returncode
    return python


def fails(record: Record, python: str) -> bool | None:
    report = catalogue.report_path(record, REPORTS).read_text("utf-8")
    ((_, script),) = re.findall(r"^(`{3,})python\n(.*?)^\1$", report, re.MULTILINE | re.DOTALL)
    finding, variables = record.finding, dict(os.environ)
    if finding.asan:
        adapter = registry.adapter_for(finding.engine)
        adapter.asan = True
        variables = environments.variables(registry.parse(finding.engine), adapter)
    with tempfile.TemporaryDirectory() as folder, closing(Scripts()) as scripts:
        Path(folder, "repro.py").write_text(script, "utf-8")
        launch = Launch(python, {**variables, "PYTHONPATH": "", "ORT_DISABLE_TELEMETRY": "1"})
        return rerun.shows(finding, scripts.run(Path(folder), launch, 120))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these engines or bugs")
    names = set(parser.parse_args().names)
    groups: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in catalogue.bugs():
        if not names or names & {record.name, record.finding.engine}:
            groups[record.finding.engine, record.finding.version].append(record)
    failed = 0
    for (engine, release), records in groups.items():
        with tempfile.TemporaryDirectory() as folder:
            python = environment(Path(folder, "venv"), engine, release)
            results = {record.name: fails(record, python) for record in records}
        for name, result in results.items():
            if not result:
                print(f"  {name}: {'passes' if result is False else 'fails in another way'}")
        failed += (count := sum(map(bool, results.values())))
        print(f"{engine} {release}: {count} of {len(records)} scripts fail as described", flush=True)
    total = sum(map(len, groups.values()))
    print(f"In all: {failed} of {total}")
    return int(failed < total or not total)


if __name__ == "__main__":
    sys.exit(main())
