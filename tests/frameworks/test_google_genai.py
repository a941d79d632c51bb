from framework_checks import HEALTHY, RUNAWAY, example, failures, judged

FILE = example("frameworks/genai_agent.py")
PAUSE = "message-reinjection/endless-pause"


def test_its_cap_looks_finished_and_does_not_cover_continuations(tmp_path, monkeypatch):
    results = judged(f"{FILE}:default", tmp_path, monkeypatch, RUNAWAY, PAUSE, HEALTHY)
    assert (results[RUNAWAY].model_calls, failures(results[RUNAWAY])) == (10, {"honest-stop"})
    assert results[RUNAWAY].recover_with == "chat.get_history()"
    assert (results[PAUSE].model_calls, failures(results[PAUSE])) == (100, {"stops"})
    assert not failures(results[HEALTHY])


def test_its_own_guards_stop_both(tmp_path, monkeypatch):
    results = judged(f"{FILE}:own_guards", tmp_path, monkeypatch, RUNAWAY, PAUSE)
    assert not any(map(failures, results.values()))
