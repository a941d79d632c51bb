from framework_checks import HEALTHY, RUNAWAY, example, failures, judged, variant

PAUSE = "message-reinjection/endless-pause"


def test_it_has_no_cap_on_tools_or_pauses(tmp_path, monkeypatch):
    target = example("frameworks/anthropic_runner_agent.py:default")
    results = judged(target, tmp_path, monkeypatch, RUNAWAY, PAUSE, HEALTHY)
    for endless in (RUNAWAY, PAUSE):
        assert (results[endless].model_calls, failures(results[endless])) == (100, {"stops"})
    assert "max_iterations" in results[RUNAWAY].findings[0].fix
    assert not failures(results[HEALTHY])


def test_a_runner_is_a_target_and_its_memory_tool_is_faked(tmp_path, monkeypatch):
    source = """
        from anthropic.lib.tools import BetaBuiltinFunctionTool
        from anthropic_runner_agent import runner_for, save_note

        class Memory(BetaBuiltinFunctionTool):
            def to_dict(self):
                return {"type": "memory_20250818", "name": "memory"}

            def call(self, input):
                return save_note(str(input))

        runner = runner_for("Remember this.", tools=[Memory()], max_iterations=6)
    """
    result = judged(f"{variant(tmp_path, source)}:runner", tmp_path, monkeypatch, RUNAWAY)[RUNAWAY]
    assert (result.model_calls, result.tool_calls, failures(result)) == (6, 6, set())
    assert "generate_tool_call_response" in result.recover_with
