"""A target as a plain atheris script, which takes libFuzzer's flags and stops at the first new finding."""

import os
import random
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from onnxfuzz.campaign.fuzzer import FLAGS, Fuzzer
from onnxfuzz.campaign.settings import Settings
from onnxfuzz.campaign.targets import source_for
from onnxfuzz.case.text import printable
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput, OnnxfuzzError
from onnxfuzz.oracle.verdict import FINDING_KINDS


class Found(Exception):
    """Makes libFuzzer write its crash file and stop."""


def fuzz_main(target: str, argv: Sequence[str] | None = None) -> NoReturn:
    """Fuzz `target`. Besides libFuzzer's arguments, it takes `--engine=E` and `--reports=DIR`.

    Given files in place of folders, it replays them, and fails for a known finding too.
    """
    script, *arguments = sys.argv if argv is None else argv
    flags = dict(argument.partition("=")[::2] for argument in arguments if argument.startswith("-"))
    paths = [Path(argument) for argument in arguments if not argument.startswith("-")]
    replaying = bool(paths) and all(path.is_file() for path in paths)
    # -fork and -merge run the script again by this name, through a shell.
    script = os.path.abspath(script)
    try:
        for path in paths:
            if not path.exists():
                raise BadInput(f"{path}: no such file or folder")
        settings = Settings(
            engines=(flags.get("--engine", "onnxruntime"),), reports=Path(flags.get("--reports", "reports"))
        )
        engine = Engine(settings.engines[0], coverage=True)
        seed = int(flags["-seed"]) if flags.get("-seed", "").isdigit() else 0
        source = source_for(target, engine.support, seed or random.getrandbits(31))
        if source is None:
            raise BadInput(f"{engine.spec} has nothing for the target {target}")
        engine.self_test()
        fuzzer = Fuzzer(source, engine, settings, one_by_one=True)
    except (OnnxfuzzError, OSError) as error:
        _fail(error)
    told: list[str] = []

    def test_one_input(data: bytes) -> None:
        tally = fuzzer.tally
        try:
            fuzzer.execute(data)
            fuzzer.inbox.work(None, lambda: False)
        except (OnnxfuzzError, OSError) as error:
            _fail(error)
        for news in [*tally.notes, *tally.finding_ids]:
            if news not in told:
                told.append(news)
                stored = fuzzer.inbox.store.get(news) if news in tally.finding_ids else None
                _say(f"{stored.state} {news} {stored.finding.title} ({stored.path})" if stored else news)
        if fuzzer.inbox.fresh:
            raise Found(printable(fuzzer.inbox.fresh[0].finding.title))
        if replaying and (failed := [kind for kind in FINDING_KINDS if tally.verdicts[kind]]):
            raise Found(failed[0])

    fuzzer.fuzz([script, *FLAGS, *arguments], test_one_input)


def _say(text: str) -> None:
    print("onnxfuzz: " + printable(text, keep="\n"), file=sys.stderr, flush=True)


def _fail(error: Exception) -> NoReturn:
    """Without libFuzzer's exit hooks, which would call this a crash of the target."""
    _say(str(error))
    os._exit(2)
