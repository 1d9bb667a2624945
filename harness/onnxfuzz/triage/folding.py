"""Folding together findings that separate runs stored for one cause, as the shards of a night do."""

from collections.abc import Collection

from onnxfuzz.engines.engine import Engine
from onnxfuzz.generate.editor import Example
from onnxfuzz.ops.evaluate import evaluate
from onnxfuzz.triage.experiment import Experiment
from onnxfuzz.triage.index import Index
from onnxfuzz.triage.probe import Probe
from onnxfuzz.triage.replay import own_engine
from onnxfuzz.triage.store import Store


def fold(store: Store, arrivals: Collection[str]) -> dict[str, str]:
    """Remove each of the `arrivals` that has the cause of another finding, which takes its id as an alias.

    Returns the id that each removed finding goes by now. It starts an engine only where two may be one.
    """
    findings = sorted(
        store.all(), key=lambda s: (s.finding.id in arrivals, not s.finding.minimal, s.finding.found)
    )
    heirs = {}
    for name in dict.fromkeys(one.finding.engine for one in findings if one.finding.id in arrivals):
        own = [one for one in findings if one.finding.engine == name]
        doubtful = [one for one in own[1:] if one.finding.id in arrivals and one.failing]
        if not doubtful:
            continue
        known = Index()
        with Engine(own_engine(own[0].finding)) as engine:
            for stored in own:
                finding, case = stored.finding, stored.case()
                if stored in doubtful and finding.kind != "hang":
                    failure = Experiment(Probe(engine, case), Example(case, evaluate(case)))
                    if same := known.find(failure):
                        store.amend(same.finding.id, finding.ids)
                        store.remove(finding.id)
                        heirs[finding.id] = same.finding.id
                        continue
                known.learn(finding)
    return heirs
