"""From the trace of a runaway to a scenario, and from a folder of runs to a budget."""

import itertools
import json
import runpy
import time
from contextlib import suppress

import pytest
from cassette.exports import export, otlp, run, write
from harness import EXAMPLES, cli, run_suite

from loopsim.cassette import inspect, load_cassette
from loopsim.cassette.survey import survey
from loopsim.guards import Budget
from loopsim.messages import ErrorKind, Failure, ModelError, Reply, ToolCall, ToolSpec
from loopsim.scenario.files import dump_scenario

CUSTOMER = "Order 55123 for the customer in Oslo"
WORDS = ["harbour", "ledger", "quartz", "monsoon", "violin", "tundra", "saffron", "gearbox"]


def fresh(n):
    return f"{CUSTOMER}: {WORDS[n % 8] * 9} {WORDS[n // 8 % 8] * 9}"


def searching(query):
    return Reply("", (ToolCall("call", "search", json.dumps({"query": query})),))


# For each pattern, the example agent and what a model says to run it away.
RUNAWAYS = {
    "unbounded-retry": ("retrying_parser", lambda request, n: Failure(ErrorKind.SERVER)),
    "endless-tools": ("tool_loop", lambda request, n: searching(fresh(n))),
    "stuck-repetition": ("tool_loop", lambda request, n: searching(fresh(min(n, 3)))),
    "agent-chatter": ("group_chat", lambda request, n: Reply(fresh(n))),
    "graph-cycle": (
        "graph",
        lambda request, n: Reply('{"next": "worker"}' if request.output_schema else fresh(n)),
    ),
    "message-reinjection": ("inbox", lambda request, n: Reply(fresh(n))),
    "delegation": ("review", lambda request, n: Reply(fresh(n))),
}


class Killed(BaseException):
    pass


class Traced(dict):
    """The model and the tools of an example agent, which is killed after twenty calls."""

    specs = (ToolSpec("search"),)

    def __init__(self, answer):
        super().__init__(search=lambda query: f"Found {query}")
        self.answer, self.calls = answer, []

    def complete(self, request):
        if len(self.calls) == 20:
            raise Killed
        answer = self.answer(request, len(self.calls))
        asked = [{"role": "system", "content": request.system}, *map(as_json, request.messages)]
        if isinstance(answer, Failure):
            self.calls.append((asked, f"Error code: 500 - {CUSTOMER}"))
            raise ModelError(answer)
        self.calls.append((asked, as_json(answer.as_message())))
        return answer


def as_json(message):
    calls = [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in message.tool_calls]
    ids = {"tool_calls": calls, "tool_call_id": message.call_id}
    return {"role": message.role, "content": message.text, **ids}


def trace_of(example, answer, folder, monkeypatch):
    traced = Traced(answer)
    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(time, "sleep", lambda seconds: None)
        runpy.run_path(EXAMPLES / "patterns" / f"{example}.py")["Unguarded"]().run(
            CUSTOMER, traced, traced
        )
    return write(folder / "trace.json", otlp(traced.calls))


@pytest.mark.parametrize("pattern", RUNAWAYS)
def test_a_runaway_becomes_a_scenario_that_only_its_guarded_twin_passes(
    tmp_path, monkeypatch, pattern
):
    example, answer = RUNAWAYS[pattern]
    loop = inspect(load_cassette(trace_of(example, answer, tmp_path, monkeypatch))).loop
    assert (loop.pattern, loop.first_call) == (pattern, 4 if pattern == "stuck-repetition" else 1)
    text = dump_scenario(loop.as_scenario("incident"))
    assert "Oslo" not in text and len(text.splitlines()) < 15
    (file := tmp_path / "incident.yaml").write_text(text)
    for twin, verdict in (("Unguarded", "fail"), ("Guarded", "pass")):
        report = run_suite(f"{EXAMPLES}/patterns/{example}.py:{twin}", scenarios=[file], require=[])
        assert (report.scenarios[-1].id, report.scenarios[-1].verdict) == (
            f"{pattern}/incident",
            verdict,
        )


def test_output_that_never_parses_is_a_retry(tmp_path, monkeypatch):
    trace = trace_of("retrying_parser", lambda _, n: Reply(fresh(n)), tmp_path, monkeypatch)
    loop = inspect(load_cassette(trace)).loop
    assert loop.pattern == "unbounded-retry" and loop.as_scenario("a").cycle[0].form == "invalid"


def test_long_healthy_runs_are_no_loops(tmp_path):
    talk = [
        {"role": role, "content": f"{WORDS[n % 8]} {n} {role}"}
        for n in range(30)
        for role in ("user", "assistant")
    ]
    for file in (export(tmp_path, "otlp.json", calls=40), write(tmp_path / "talk.json", talk)):
        summary = inspect(load_cassette(file))
        assert not (summary.loop or summary.stall or [*summary.savings()])


def test_what_each_guard_would_have_saved(tmp_path):
    summary = inspect(load_cassette(export(tmp_path, "otlp.json", calls=60, query="a", result="b")))
    progress, iterations = summary.savings()
    assert (progress.guard, progress.model_calls) == ("progress", 60 - summary.stall.model_call)
    assert (iterations.model_call, iterations.tokens, iterations.seconds) == (50, 1100, 20)
    assert iterations.dollars == pytest.approx(summary.dollars / 6)
    assert (
        "iterations=50 stops after call 50, and saves 10 calls, 1,100 tokens" in summary.to_text()
    )


def test_the_scenario_quotes_the_run_only_when_asked(tmp_path):
    trace = export(tmp_path, "langfuse.json", calls=20, query=CUSTOMER, result="None in Oslo.")
    plain, quoting = tmp_path / "plain.yaml", tmp_path / "with text.yaml"
    assert cli("inspect", trace, "--save-scenario", plain).returncode == 0
    assert cli("inspect", trace, "--save-scenario", quoting, "--with-text").returncode == 0
    assert "Oslo" not in plain.read_text() and quoting.read_text().count("Oslo") == 2
    again = cli("inspect", trace, "--save-scenario", plain, "--with-text")
    assert again.returncode == 2 and "Oslo" not in plain.read_text()


def test_a_folder_gives_a_budget_that_stops_no_healthy_run(tmp_path):
    for calls in range(2, 12):
        write(tmp_path / f"healthy-{calls}.json", otlp(run(calls)))
    (tmp_path / "deeper").mkdir()
    write(tmp_path / "deeper" / "same.json", otlp(run(30, "same", "No luck.")))
    write(tmp_path / "endless.json", otlp(run(45, answers=False)))
    write(tmp_path / "outage.json", otlp(itertools.repeat((next(run())[0], "Error code: 503"), 6)))
    write(tmp_path / "package.json", {"name": "app"})
    found = survey(tmp_path)
    stuck = {run.name.rpartition("/")[2]: run.loop.split()[0] for run in found.runs if run.stuck}
    assert stuck == {
        "same.json": "stuck-repetition",
        "endless.json": "endless-tools",
        "outage.json": "unbounded-retry",
    }
    assert found.spread("model_calls") == {
        "least": 2,
        "median": 7,
        "90%": 30,
        "99%": 45,
        "most": 45,
    }
    assert len(found.unread) == 1 and "package.json" in found.to_text()
    budget = eval(found.to_text().splitlines()[-1], {"Budget": Budget})
    assert (budget.max_iterations, budget.max_tokens, budget.max_seconds) == (17, 1900, 32)
    assert found.budget()["dollars"] == 0.01 > 11 * 0.00035


def test_a_limit_is_left_off_where_a_healthy_run_does_not_give_its_measure(tmp_path):
    export(tmp_path, "otlp.json")
    export(tmp_path, "chat.json", calls=4)
    said = cli("inspect", tmp_path, "--json", tmp_path / "out" / "survey.json").stdout
    assert "Budget(iterations=6, tool_calls=5, tokens=None, dollars=None, seconds=None)" in said
    assert len(json.loads((tmp_path / "out" / "survey.json").read_text())["runs"]) == 2
