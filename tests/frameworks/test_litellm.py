from framework_checks import HEALTHY, RUNAWAY, example, failures, judged


def test_it_imports_and_runs_without_reaching_for_the_network(tmp_path, monkeypatch):
    target = example("frameworks/litellm_agent.py:default")
    results = judged(target, tmp_path, monkeypatch, RUNAWAY, HEALTHY, max_calls=20)
    assert (results[RUNAWAY].model_calls, failures(results[RUNAWAY])) == (20, {"stops"})
    assert not failures(results[HEALTHY])
