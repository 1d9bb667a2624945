"""Executes the steps of a CI job as its runner would, and records everything that leaves the runner.

Shell steps really run, except for `pip install`. `onnxfuzz ci` is replaced by `planted_night`, or else
cut down to a few cases of Div.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from onnxfuzz.campaign.night_reports import begin, conclude
from onnxfuzz.case import codec
from onnxfuzz.files import write_atomic
from onnxfuzz.report.nightly import exit_code
from onnxfuzz.triage.store import Store
from support.findings import add, division, finding

SECRET, PRIVATE = "marked_overrun", "marked_weights"
OVERRUN = finding("overrun", title=SECRET, detail=SECRET, symptom="unwritten output")
ORDINARY = finding("ordinary")
_SHIM = """#!/bin/sh
if [ "$1" = ci ] && [ "$2" != --merge ]; then
  {night}
fi
exec "{python}" -m onnxfuzz "$@"
"""
_PLANTED = """exec "{python}" -c 'import sys, support.ci_runner as ci; sys.exit(ci.planted_night())' "$@" """
_SHORT = 'set -- "$@" div --dtype int32 --runs 20 --jobs 1 --seed 1'
# An environment of the real `venv` would have the real pip. Its packages come through PYTHONPATH.
_PYTHON = """#!/bin/sh
if [ "$2" = venv ]; then set -- "$@" --without-pip; fi
exec "{python}" "$@"
"""


def planted_night():
    """Leaves a memory error wherever a night can, and real weights in the private folder."""
    if "--reports" in sys.argv:
        os.chdir(Path(sys.argv[sys.argv.index("--reports") + 1]).parent)
    store, case = Store(Path("reports")), division(names=(SECRET, "b", "y"))
    night = begin(store)
    add(store, OVERRUN, case)
    for path in (
        add(store, ORDINARY).path / "original.onnx",
        f"reports/findings/{ORDINARY.id}/experiment.onnx",
        "reports/runs/experiment.onnx",
        "reports/pending/onnxruntime/a.onnx",
        "reports/unconfirmed/a.onnx",
        "reports/findings/0123456789ab/model.onnx",  # Damaged, so nobody can tell what it is.
        "reports/upstream/a/case.onnx",
        f"corpus/work/onnxruntime/div/{'a' * 40}",
        "crash-a",
    ):
        write_atomic(Path(path), codec.encode(case))
    write_atomic(Path("reports/private/a/model.onnx"), PRIVATE)
    night.names, night.failed, night.cases = ["onnxruntime"], [OVERRUN.id, ORDINARY.id], 1
    return exit_code(night, conclude(store.reports, night, "low"), "low")


def readable(folder):
    """Every name and byte below a folder that needs no passphrase, with archives opened."""
    parts = []
    for path in (path for path in folder.rglob("*") if path.is_file()):
        parts += [str(path.relative_to(folder)).encode(), path.read_bytes()]
        if path.suffix == ".tgz":
            with tarfile.open(path) as archive:
                parts += [one.name.encode() + archive.extractfile(one).read() for one in archive]
    return b"\n".join(parts).decode("latin-1")


class Service:
    """One repository on a CI service. All that leaves its runners lands in `outside`.

    Each runner gets a copy of the git `repository`, if there is one. The last commit is the pull request.
    """

    def __init__(self, root, private=False, passphrase="", repository=None, planted=True):
        self.repository = repository
        self.root, self.private, self.passphrase = root, private, passphrase
        self.outside = root / "outside"
        self.cache, self.artifacts = self.outside / "cache", self.outside / "artifacts"
        self.outside.mkdir(parents=True)
        shim = _SHIM.replace("{night}", _PLANTED if planted else _SHORT)
        for name, text in (("onnxfuzz", shim), ("pip", "#!/bin/sh\n"), ("python", _PYTHON)):
            write_atomic(root / "bin" / name, text.format(python=sys.executable))
            (root / "bin" / name).chmod(0o755)

    def github(self, job, matrix=None, failing=None, cancelled=None):
        """Returns whether it passed. The steps named `failing` and `cancelled` end in that way."""
        self._fresh_runner()
        values = {
            "runner.temp": str(self.temp),
            "github.event.repository.private": self.private,
            "secrets.ONNXFUZZ_PASSPHRASE": self.passphrase,
            "failure()": False,
            "cancelled()": False,
            **{f"matrix.{key}": str(value) for key, value in (matrix or {}).items()},
        }
        for step in job["steps"]:
            outcome, name = "skipped", step.get("name", "")
            if _expanded(step.get("if", "${{ !failure() && !cancelled() }}"), values):
                passed = name != failing and self._step(step, values)
                outcome = "cancelled" if name == cancelled else "success" if passed else "failure"
            values[f"steps.{step.get('id')}.outcome"] = outcome
            values[f"{outcome}()"] = True
        return not (values["failure()"] or values["cancelled()"])

    def gitlab(self, job):
        self._fresh_runner()
        cached, (uploaded,) = job["cache"] and job["cache"]["paths"], job["artifacts"]["paths"]
        variables = {
            "CI_MERGE_REQUEST_DIFF_BASE_SHA": "HEAD^",
            "CI_PROJECT_DIR": str(self.checkout),
            "CI_PROJECT_VISIBILITY": "private" if self.private else "public",
            "ONNXFUZZ_PASSPHRASE": self.passphrase,
        }
        for path in cached:
            _copy(self.cache, self.checkout / path)
        passed = self._shell("\n".join(job["script"]), variables)
        self._shell("\n".join(job["after_script"]), variables)
        for path in cached:
            _copy(self.checkout / path, self.cache)
        _copy(self.checkout / uploaded, self.artifacts / "reports")
        shutil.copy(self.checkout / job["artifacts"]["reports"]["junit"], self.outside)
        return passed

    def _fresh_runner(self):
        self.checkout, self.temp = self.root / "checkout", self.root / "temp"
        for folder in (self.checkout, self.temp):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        if self.repository:
            _copy(self.repository, self.checkout)

    def _step(self, step, values):
        given, variables = (
            {key: _expanded(str(value), values) for key, value in step.get(part, {}).items()}
            for part in ("with", "env")
        )
        path = self.checkout / given.get("path", "")
        match step.get("uses", "").partition("@")[0]:
            case "":
                variables |= {"RUNNER_TEMP": str(self.temp)}
                variables |= {"GITHUB_STEP_SUMMARY": str(self.outside / "step-summary")}
                return self._shell(_expanded(step["run"], values), variables)
            case "actions/cache/restore":
                _copy(self.cache, path)
            case "actions/cache/save":
                _copy(path, self.cache)
            case "actions/upload-artifact":
                _copy(path, self.artifacts / given["name"])
            case "actions/download-artifact":
                for artifact in self.artifacts.glob(given["pattern"]):
                    _copy(artifact, path / artifact.name)
            case "github/codeql-action/upload-sarif":
                shutil.copy(self.checkout / given["sarif_file"], self.outside)
            case action:
                assert action in ("actions/checkout", "actions/setup-python"), f"what does {action} take?"
        return True

    def _shell(self, script, variables):
        environment = {
            **os.environ,
            "ONNXFUZZ_PASSPHRASE": "",
            "GITHUB_STEP_SUMMARY": "",
            "TMPDIR": str(self.temp),
            **variables,
            "PATH": f"{self.root / 'bin'}:{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        with (self.outside / "log").open("a") as log:
            done = subprocess.run(
                ["bash", "-ec", script],
                cwd=self.checkout,
                env=environment,
                stdout=log,
                stderr=log,
                check=False,
            )
        return done.returncode == 0


def _copy(source, target):
    if source.exists():
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target)


def _expanded(text, values):
    """GitHub's expressions, as far as our workflows use them. A false value becomes an empty text."""

    def term(match):
        operators = {"&&": " and ", "||": " or ", "!": " not "}
        return match[0] if match[0][0] == "'" else operators.get(match[0]) or repr(values.get(match[0], ""))

    def value(match):
        python = re.sub(r"'[^']*'|&&|\|\||!(?!=)|[a-z][\w.]*(\(\))?", term, match[1])
        return "" if "format(" in match[1] else str(eval(python.strip(), {}) or "")

    return re.sub(r"\$\{\{(.*?)\}\}", value, text)
