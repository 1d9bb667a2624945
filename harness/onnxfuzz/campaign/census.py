"""What a replay of a corpus reaches in an engine, and what it misses."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from onnxfuzz.campaign import corpus, reach
from onnxfuzz.campaign.replay import Replay
from onnxfuzz.campaign.solver import Solver
from onnxfuzz.campaign.targets import TARGETS
from onnxfuzz.engines.engine import Engine
from onnxfuzz.errors import BadInput
from onnxfuzz.generate.source import Source
from onnxfuzz.native.coverage import Coverage, Reach
from onnxfuzz.report.history import EngineRun, united


@dataclass
class DivisionSite:
    """A division instruction that was reached."""

    place: str
    movable: bool
    """Whether its divisor depends on some size, attribute or operand of the case."""
    traps: bool


@dataclass
class Census:
    engine: str
    version: str
    cases: int
    replay: EngineRun
    """The operators and dtypes that the replay tried, as a campaign would record them."""
    problems: list[str]
    blocks: int = 0
    libraries: list[Reach] = field(default_factory=list)
    kernels: dict[str, bool] = field(default_factory=dict)
    optimisers: dict[str, bool] = field(default_factory=dict)
    divisions: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each kernel or optimiser, the number of its division sites that were reached, and the total."""
    sites: list[DivisionSite] = field(default_factory=list)


def take_census(spec: str, folder: Path) -> Census:
    with Engine(spec, coverage=True) as engine, np.errstate(all="ignore"):
        paths = corpus.stored(folder, engine.name)
        if not paths:
            raise BadInput(f"the corpus {folder} has no cases for {engine.name}; `onnxfuzz run` fills it")
        targets = sorted({path.parent.name for path in paths} & TARGETS.keys())
        # Replay the shipped seeds too, because a campaign keeps no case for what they already reach.
        shipped = [path for target in targets for path in corpus.entries(corpus.SHIPPED / target)]
        replay, solver = Replay(engine), Solver(Source(0, (), engine.support), engine)
        firsts = []
        for path, result in replay.run(list({path.name: path for path in (*shipped, *paths)}.values())):
            firsts.append((path, result.new_blocks))
            solver.add(path, result.new_blocks, comparisons=False)
        tried = EngineRun(supported=reach.supported(engine.support), trials=united(replay.executor.trials))
        problems = [f"{path}: {problem}" for path, problem in replay.problems.items()]
        if engine.coverage_note:
            problems.append(f"{spec} has no native coverage: {engine.coverage_note}")
        census = Census(spec, engine.version, len(firsts), tried, problems)
        if coverage := engine.coverage:
            census.blocks, census.libraries = coverage.blocks, coverage.summary()
            fired = [case for _, case in corpus.read([path for path, new in firsts if len(new)], {})]
            code = reach.code_reached(engine, fired, (), ())
            census.kernels, census.optimisers = (
                {name: bool(bits) for name, (bits, _) in code.get(group, {}).items()}
                for group in (reach.KERNELS, reach.OPTIMISERS)
            )
            census.divisions = {
                name: (bits.bit_count(), total)
                for name, (bits, total) in code.get(reach.DIVISIONS, {}).items()
            }
            census.sites = _sites(engine, coverage, solver, replay)
        return census


def _sites(engine: Engine, coverage: Coverage, solver: Solver, replay: Replay) -> list[DivisionSite]:
    """Find the divisions that trap, by steering each divisor to zero, and each pair of operands to MIN and
    -1.
    """
    sites = coverage.divisions()
    reached = sites[coverage.reached()[sites]].tolist()
    while solver.has_work:
        proposal, probe = solver.next()
        if proposal and probe:
            solver.run(proposal.case, probe)
        elif proposal:
            replay.executor.execute(proposal.case)
    traps = replay.executor.traps
    return [
        DivisionSite(coverage.describe(site), site in solver.movable, site in traps)
        for site in sorted({*reached, *traps})
    ]
