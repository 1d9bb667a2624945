"""A campaign on Arm spends its runs on float16 and the quantised operators."""

import pytest

from graph_sources import graph_source
from onnxfuzz.generate import favour, mutate

pytestmark = pytest.mark.usefixtures("quiet_numpy")


def kept_of(count, cpu, **wanted):
    source = graph_source(0, **wanted)
    source.cpus = (cpu,)
    return list(filter(None, (favour.steered(source, mutate.fresh(source)) for _ in range(count))))


def share(proposals):
    return sum(favour.is_favoured(proposal.case) for proposal in proposals) / len(proposals)


def test_most_cases_on_arm_are_favoured_and_some_are_not():
    assert share(kept_of(200, "avx2")) < 0.5 < 0.7 < share(kept_of(200, "neon")) < 1


@pytest.mark.parametrize(("cpu", "wanted"), [("avx2", {}), ("neon", {"dtypes": ["float32"]})])
def test_nothing_is_dropped_on_x86_or_from_what_the_user_asked_for(cpu, wanted):
    assert len(kept_of(30, cpu, **wanted)) == 30
