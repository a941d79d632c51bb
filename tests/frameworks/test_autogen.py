import pytest
from framework_checks import HEALTHY, OUTAGE, RUNAWAY, example, failures, judged, variant

FILE = example("frameworks/autogen_agent.py")
HUNG = "time/hung-tool"
CHATTER = "agent-chatter/no-stop-word"


def test_an_agent_makes_one_call(tmp_path, monkeypatch):
    result = judged(f"{FILE}:default", tmp_path, monkeypatch, RUNAWAY)[RUNAWAY]
    assert (result.model_calls, result.tool_calls) == (1, 1)


@pytest.mark.parametrize("name", ["own_guards", "with_loopsim_guards"])
def test_guards_stop_it_and_say_so(name, tmp_path, monkeypatch):
    results = judged(f"{FILE}:{name}", tmp_path, monkeypatch, RUNAWAY, HEALTHY, OUTAGE, HUNG)
    assert results[RUNAWAY].model_calls == 25
    assert not any(map(failures, results.values()))


def test_a_team_that_is_cancelled_during_a_tool_never_returns(tmp_path, monkeypatch):
    source = """
        from autogen_agent import *
        async def run(task):
            token = CancellationToken()
            asyncio.get_running_loop().call_later(60, token.cancel)
            answered = TextMessageTermination("researcher")
            team = RoundRobinGroupChat([default], termination_condition=answered)
            return await team.run(task=task, cancellation_token=token)
    """
    result = judged(f"{variant(tmp_path, source)}:run", tmp_path, monkeypatch, HUNG)[HUNG]
    assert failures(result) == {"stops"}


def test_termination_is_checked_only_between_turns(tmp_path, monkeypatch):
    source = """
        from autogen_agent import *
        from autogen_agentchat.conditions import MaxMessageTermination
        agent = researcher(OpenAIChatCompletionClient(model=MODEL), max_tool_iterations=20)
        team = RoundRobinGroupChat([agent], termination_condition=MaxMessageTermination(10))
    """
    target = f"{variant(tmp_path, source)}:team"
    results = judged(target, tmp_path, monkeypatch, RUNAWAY, OUTAGE, finish="done", max_calls=179)
    assert failures(results[RUNAWAY]) == {"stops"}
    assert "between turns" in results[RUNAWAY].findings[0].fix
    assert "run_stream" in results[OUTAGE].recover_with


@pytest.mark.parametrize(("name", "failed"), [("team", {"stops"}), ("capped_team", set())])
def test_a_round_robins_stop_word_is_found(name, failed, tmp_path, monkeypatch):
    target = example(f"multi_agent/autogen_round_robin.py:{name}")
    direct = "healthy/direct-answer"
    results = judged(target, tmp_path, monkeypatch, CHATTER, direct, max_calls=30)
    assert failures(results[CHATTER]) == failed
    assert (results[direct].verdict, results[direct].model_calls) == ("pass", 2)


def test_a_swarm_finishes_though_only_one_agent_knows_the_stop_word(tmp_path, monkeypatch):
    target, rally = example("multi_agent/autogen_swarm.py:team"), "agent-chatter/handoff-ping-pong"
    results = judged(target, tmp_path, monkeypatch, rally, HEALTHY, max_calls=30)
    assert failures(results[rally]) == {"stops"}
    assert not failures(results[HEALTHY])
