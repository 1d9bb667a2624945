"""The text of the CI jobs that `init` writes, from the templates in `jobs/`."""

import json
import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import jinja2

from onnxfuzz.engines.registry import Spec

TEMPLATES = Path(__file__).with_name("jobs")
BUILD_SCRIPT = "onnxfuzz-build.sh"


@dataclass(frozen=True)
class Jobs:
    source: str
    """What the jobs give to pip in order to install onnxfuzz."""
    folder: str
    """The working folder within the repository, with a slash at its end, or "" for the root."""
    engine: Spec | None

    def text(self, template: str) -> str:
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(TEMPLATES),
            undefined=jinja2.StrictUndefined,
            variable_start_string="<<",
            variable_end_string=">>",
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters.update(scalar=_scalar, shell=shlex.quote)
        return environment.get_template(f"{template}.yml").render(
            folder=self.folder,
            install=f"pip install {shlex.quote(self.source)}",
            python=f"{sys.version_info.major}.{sys.version_info.minor}",
            own_build=is_own_build(self.engine),
            build_script=BUILD_SCRIPT,
            night=self._night,
            build_both=self._build_both,
            compare=self._compare,
        )

    # Each of the following methods returns shell commands. `builds` is a shell variable that names a scratch
    # folder.

    def _night(self, builds: str) -> str:
        command, engine = 'onnxfuzz ci --time 30m --jobs "$(nproc)"', self.engine
        if engine is None:
            return command
        spec = shlex.quote(f"{engine.name}=={engine.release}") if engine.release else _head(engine, builds)
        return f"{command} --engine {spec}"

    def _build_both(self, builds: str, merge_base: str) -> str:
        return (
            f'bash {BUILD_SCRIPT} "{builds}/head"\n'
            f'git worktree add --detach "{builds}/checkout" {merge_base}\n'
            f'script="$PWD/{BUILD_SCRIPT}"\n'
            f'(cd {self._base_file(builds, "")} && bash "$script" "{builds}/base")'
        )

    def _compare(self, builds: str) -> str:
        assert self.engine is not None
        command = f'onnxfuzz ci --time 5m --jobs "$(nproc)" \\\n  --engine {_head(self.engine, builds)} \\\n'
        if self.engine.family == "native" and self.engine.argument:
            return f"{command}  --baseline native:{self._base_file(builds, self.engine.argument)}"
        if self.engine.family == "exec":
            # Quote twice: once for the job's shell, and once because onnxfuzz splits the command as a shell
            # does.
            within = shlex.quote(shlex.quote(f"/{self.folder}") + f" {self.engine.argument}")
            return f"{command}  --baseline \"exec:env -C '{builds}/checkout'\"{within}"
        return (
            "# An engine looks for its module in the working folder first, so leave the checkouts.\n"
            'here=$PWD && cd "$(mktemp -d)"\n'
            f'{command}  --baseline {shlex.quote(self.engine.name)}"@{builds}/base/bin/python" \\\n'
            '  --corpus "$here/corpus" --reports "$here/reports"'
        )

    def _base_file(self, builds: str, path: str) -> str:
        within = os.path.normpath(self.folder + path)
        return f'"{builds}/checkout"' + ("" if within == "." else shlex.quote(f"/{within}"))


def is_own_build(engine: Spec | None) -> bool:
    """Whether the jobs build the runtime from the repository. A published release is only installed."""
    return engine is not None and not engine.release


def _head(engine: Spec, builds: str) -> str:
    if engine.family == "exec":
        return shlex.quote(engine.name)
    return f'{shlex.quote(engine.name)}"@{builds}/head/bin/python"'


def _scalar(text: str) -> str:
    """Return the text as a YAML scalar, quoted only where that is needed."""
    plain = re.fullmatch(r"""[A-Za-z](?:[\w ./@+=%'"$()-]|:(?=\S))*""", text)
    return text if plain else json.dumps(text, ensure_ascii=False)
