"""The guards and their examples, as the harness sees them.

benchmarks/verdicts.py plays the whole suite against every example.
"""

import subprocess
import sys

import pytest
from harness import EXAMPLES, ROOT, failed_checks, measure_guards, run_suite, write_agent

LAYERS = {"iterations": "iterations", "tokens": "tokens", "time": "seconds", "progress": "progress"}
OFF = {"iterations": None, "tokens": None, "seconds": None, "progress": False}
LOOP = (ROOT / "loopsim/guards/_loop.py").read_text("utf-8")
MODEL_CALL = "asked = run.next_call(budget)"
ADAPTER = """
from loopsim.contract import Outcome

class Loop:
    def run(self, task, model, tools):
        result = Agent(model, tools).run(task, {budget})
        return Outcome(result.done, result.detail, result.partial)
"""
PATTERNS = {
    "tool_loop": "endless-tools/fresh-arguments",
    "retrying_parser": "unbounded-retry/invalid-output",
    "group_chat": "agent-chatter/no-stop-word",
    "graph": "graph-cycle/router-never-finishes",
    "inbox": "message-reinjection/never-accepted",
    "review": "delegation/recurring-defect",
}


def assert_sound(report):
    assert (report.verdict, failed_checks(report)) == ("pass", {})
    assert all(report.guards[layer].fired for layer in LAYERS)


def variant(folder, budget, loop=LOOP):
    return f"{write_agent(folder, loop + ADAPTER.format(budget=budget))}:Loop"


def test_a_guarded_agent_passes_the_whole_suite():
    report = run_suite(f"{EXAMPLES}/guarded/chat_agent.py:run")
    assert_sound(report)
    assert report.guards["iterations"].limit == 50


@pytest.mark.parametrize("name", ["responses", "anthropic", "gemini", "langchain"])
def test_each_layer_stops_the_guarded_agent_of_each_sdk(name):
    runaways = ["fresh-arguments", "heavy-reasoning", "hung-model", "hung-tool", "same-call"]
    others = ["unbounded-retry/server-error", "wrong-stop/refusal", "steady-work"]
    report = run_suite(f"{EXAMPLES}/guarded/{name}_agent.py:run", k=runaways + others)
    assert (report.verdict, failed_checks(report)) == ("pass", {})
    assert report["endless-tools/fresh-arguments"].model_calls == 50


def test_the_async_loop_passes_the_whole_suite(tmp_path):
    source = ADAPTER.replace("def run", "async def run").replace("result = ", "result = await ")
    source = source.replace(".run(task, {budget})", ".arun(task)")
    file = write_agent(tmp_path, "from loopsim.guards import Agent\n" + source)
    assert_sound(run_suite(f"{file}:Loop"))


def test_one_line_gives_create_agent_all_four_layers(tmp_path):
    source = '''
        import httpx2
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI
        from loopsim.guards import Budget, guard_client

        def search(query: str) -> str:
            """Search."""

        model = ChatOpenAI(model="m", http_client=guard_client(httpx2.Client()))
        agent = create_agent(model, [search])

        def run(task):
            with Budget(iterations=25, tokens=200_000, seconds=300):
                return agent.invoke({"messages": [("user", task)]})
    '''
    found = measure_guards(f"{write_agent(tmp_path, source)}:run")
    assert all(guard.fired for guard in found.values())
    limits = [found[layer].limit for layer in LAYERS]
    assert limits == [25, pytest.approx(200_000, rel=0.1), pytest.approx(300, rel=0.1), 3]


@pytest.mark.parametrize("name", PATTERNS)
def test_each_pattern_fails_unguarded_and_passes_guarded(name):
    file, scenario = EXAMPLES / f"patterns/{name}.py", PATTERNS[name]
    assert run_suite(f"{file}:Unguarded", k=scenario)[scenario].checks["stops"] is False
    assert run_suite(f"{file}:Guarded", k=scenario)[scenario].verdict == "pass"


@pytest.mark.parametrize("misplaced", [False, True], ids=["removed", "around one call"])
@pytest.mark.parametrize("layer", LAYERS)
def test_the_suite_names_a_guard_that_is_removed_or_misplaced(tmp_path, layer, misplaced):
    limit, loop = LAYERS[layer], LOOP
    if misplaced:
        others_off = {name: off for name, off in OFF.items() if name != limit}
        loop = LOOP.replace(MODEL_CALL, f"asked = run.next_call(Budget(**{others_off}))")
        assert loop != LOOP
    layers = ",".join(LAYERS) if (layer, misplaced) == ("iterations", False) else layer
    found = measure_guards(variant(tmp_path, f"Budget({limit}={OFF[limit]})", loop), require=layers)
    assert [name for name, guard in found.items() if guard.missing] == [layer]


def test_a_deadline_that_is_only_checked_between_steps_fails(tmp_path):
    polite = """
import loopsim.guards._deadline

loopsim.guards._deadline.alarms.set = lambda *_: True  # set, but it never rings
"""
    report = run_suite(variant(tmp_path, "Budget()", LOOP + polite), k="time/hung")
    assert set(failed_checks(report)["stops"]) == {"time/hung-model", "time/hung-tool"}


@pytest.mark.parametrize(
    ("file", "path", "scenarios", "verdict"),
    [
        ("unguarded", "/chat", ["wrong-stop/refusal"], "fail"),
        ("guarded", "/chat", ["wrong-stop/refusal", "time/hung-tool"], "pass"),
        (
            "guarded",
            "/stream",
            ["time/stalled-stream", "unbounded-retry/cut-off-arguments"],
            "pass",
        ),
    ],
)
def test_the_guides_service_goes_from_red_to_green(file, path, scenarios, verdict):
    report = run_suite(f"{EXAMPLES}/service/{file}.py:app", endpoint=f"POST {path}", k=scenarios)
    assert {report[name].verdict for name in scenarios} == {verdict}


def test_the_service_counts_what_the_provider_does_under_real_workers():
    command = [sys.executable, ROOT / "benchmarks/service.py", "9", "uvicorn"]
    assert "9 of 9 runs match" in subprocess.check_output(command, text=True)
