import pytest

from onnxfuzz.report import history


def test_the_folder_and_each_timeline_stay_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "KEPT", 3)
    timeline = [history.Point(seconds=t, cases=t, blocks=0, features=0) for t in range(5000)]
    for number in range(5):
        history.record_run(tmp_path, history.Run(history.timestamp(), cases=number, timeline=timeline))
    runs = history.read_runs(tmp_path)
    assert [run.cases for run in runs] == [2, 3, 4]
    assert 100 < len(runs[0].timeline) <= 240 and runs[0].timeline[-1]["cases"] == 4999


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        ('"cases": "many"', "Expected `int`, got `str` - at `$.cases`"),
        ('"timeline": [{"seconds": 1}]', "missing required field `cases` - at `$.timeline[0]`"),
    ],
)
def test_a_damaged_record_hides_no_other(tmp_path, damage, says):
    damaged, _ = (history.record_run(tmp_path, history.Run("", cases=number)) for number in (1, 2))
    damaged.write_text(f'{{"format": 1, "started": "", {damage}}}')
    problems = {}
    assert [run.cases for run in history.read_runs(tmp_path, problems)] == [2]
    assert says in str(problems[damaged])
