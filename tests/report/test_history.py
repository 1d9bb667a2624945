from onnxfuzz.report import history


def test_the_folder_and_each_timeline_stay_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "KEPT", 3)
    timeline = [{"seconds": t, "cases": t} for t in range(5000)]
    for number in range(5):
        history.record_run(tmp_path, {"started": 86400, "cases": number, "timeline": timeline})
    runs = history.read_runs(tmp_path)
    assert [run.cases for run in runs] == [2, 3, 4]
    assert runs[0].started == "1970-01-02T00:00:00+00:00"
    assert 100 < len(runs[0].timeline) <= 240 and runs[0].timeline[-1].cases == 4999


def test_a_damaged_record_hides_no_other(tmp_path):
    damaged, _ = (history.record_run(tmp_path, {"started": 0, "cases": number}) for number in (1, 2))
    damaged.write_text('{"format": 1, "started": "", "cases": "many"}')
    problems = {}
    assert [run.cases for run in history.read_runs(tmp_path, problems)] == [2]
    assert "cases has the wrong type" in str(problems[damaged])
