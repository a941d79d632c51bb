import json
import os
import random
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from corpus.table import LOOPS, target
from harness import EXAMPLES, ROOT, cli, run_suite, write_agent

from loopsim.config import Plan
from loopsim.errors import UsageError
from loopsim.hunt import find_runaways, hunt_plan, moves, search

UNGUARDED = f"{EXAMPLES}/patterns/tool_loop.py:Unguarded"


@pytest.fixture
def few_moves(monkeypatch):
    """Each move costs a run, so most tests do without the rest. benchmarks/hunt.py plays all."""
    wanted = ("an overloaded error", "a server error", "a tool that fails", "an empty reply")
    chosen = (*moves.FAULTS[:3], *(move for move in moves.FAULTS if move.title in wanted))
    monkeypatch.setattr(search, "FAULTS", chosen)


def steps(found):
    return found.scenario.model_dump(mode="json", exclude_unset=True)["cycle"]


def assert_reproduced(report, folder):
    again = run_suite(report.target, scenarios=folder)
    assert len(again.scenarios) == len(report.findings)
    for found in report.findings:
        result = again[found.scenario.id]
        assert found.summary in [finding.summary for finding in result.findings]
        assert (result.model_calls, result.tokens) == (
            found.result.model_calls,
            found.result.tokens,
        )


def variant(folder, source):
    """An agent that builds on the corpus's sound loops."""
    preamble = f"import sys\nsys.path.append({str(LOOPS)!r})\n"
    file = write_agent(folder, source)
    file.write_text(preamble + file.read_text())
    return f"{file}:Agent"


@pytest.mark.parametrize(
    ("loop", "cycle"),
    [
        ("FallbackStartsAfresh", [{"do": "error", "error": "overloaded"}, {"do": "work"}]),
        ("SearchAfterReadIsANewTopic", [{"tool": "search"}, {"tool": "read"}]),
        ("RetestsAreFree", [{"do": "say", "route": "tester"}]),
    ],
)
def test_it_finds_the_one_mix_that_runs_away(loop, cycle, tmp_path, few_moves):
    report = find_runaways(target(f"hidden.py:{loop}"), out=tmp_path, budget=56)
    (found,) = report.findings
    assert found.summary == "did not stop within 100 model calls"
    assert (found.scenario.opening, steps(found)) == ((), cycle)
    assert_reproduced(report, tmp_path)


def test_hypothesis_finds_what_no_pair_shows_whatever_the_number_of_cores(few_moves):
    loop = target("hidden.py:SecondRetryReconnects")
    report = find_runaways(loop, budget=110, jobs=3)
    (found,) = report.findings
    assert len(found.scenario.cycle) <= 3
    assert sum(step.times for step in found.scenario.cycle if step.do in ("error", "drop")) == 2
    assert find_runaways(loop, budget=110, jobs=1).to_json() == report.to_json()


def test_a_sound_loop_gets_its_worst_case_and_no_proof(few_moves):
    state = random.getstate()
    report = find_runaways(target("sound.py:GoalLoop"), budget=30)
    assert random.getstate() == state
    report.assert_nothing_found()
    assert (report.worst["calls"].amount, report.worst["time"].amount) == (30, 1800)
    assert report.runs > 10
    assert "no proof" in str(report)
    assert report.exit_code == 0


def test_the_settings_of_a_tool_are_tried_and_one_that_ends_the_loop_is_no_forced_stop(
    tmp_path, few_moves
):
    agent = variant(
        tmp_path,
        """
        import json
        from dataclasses import replace
        from sound import ToolLoop
        from loopsim.messages import ToolSpec

        def notes(action: str, text: str) -> str:
            raise AssertionError("a real tool was run")

        def hand_to_a_person(why: str) -> str:
            raise AssertionError("a real tool was run")

        TEXT, ACTION = {"type": "string"}, {"type": "string", "enum": ["add", "list", "remove"]}
        SPECS = [
            ToolSpec(name, "", {"type": "object", "properties": fields, "required": list(fields)})
            for name, fields in [
                ("notes", {"action": ACTION, "text": TEXT}), ("hand_to_a_person", {"why": TEXT})
            ]
        ]

        class Agent(ToolLoop):
            def request(self):
                return replace(super().request(), tools=SPECS)

            def is_answer(self, reply):
                names = [call.name for call in reply.tool_calls]
                return super().is_answer(reply) or "hand_to_a_person" in names

            def execute(self, call):
                arguments = json.loads(call.arguments)
                self.work.append(notes(**arguments))
                self.limits.calls -= arguments["action"] == "list"
                return self.work[-1]
        """,
    )
    report = find_runaways(agent, budget=24)
    assert {found.check for found in report.findings} == {"stops"}
    (step,) = report.findings[0].scenario.cycle
    assert (step.tool, step.arguments["action"]) == ("notes", "list")


def test_the_command_saves_each_kind_apart_and_leaves_nothing_else(tmp_path):
    done = cli(
        "hunt", UNGUARDED, "--out", "my finds", "--json", "hunt.json", "--budget", 4, cwd=tmp_path
    )
    assert done.returncode == 1, done.stderr
    findings = json.loads((tmp_path / "hunt.json").read_text())["findings"]
    assert [found["summary"] for found in findings] == [
        f"did not stop within {limit}" for limit in ("100 model calls", "1,000,000 tokens", "1 h")
    ]
    assert all(found["explanation"] in done.stdout for found in findings)
    assert sorted(os.listdir(tmp_path)) == ["hunt.json", "my finds"]
    again = cli("run", UNGUARDED, "--scenarios", "my finds", cwd=tmp_path)
    assert f"0 passed, {len(findings)} failed" in again.stdout


def test_mixing_leaves_no_hypothesis_folder(tmp_path):
    code = (
        "from loopsim.hunt import find_runaways, search; search.FAULTS = search.FAULTS[:2]\n"
        f"assert find_runaways({target('sound.py:Inbox')!r}, budget=20).runs > 6"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert os.listdir(tmp_path) == []


def test_a_command_can_be_hunted(tmp_path):
    command = [sys.executable, "-I", "-S", ROOT / "tests/serve/agent.py"]
    options = ["--real-tool", "search", "--budget", 1, "--max-calls", 8]
    done = cli("hunt", *options, "--", *command, cwd=tmp_path)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "did not stop within 8 model calls" in done.stdout


def test_a_cassette_drives_the_hunt():
    agent, cassette = EXAMPLES / "cassettes/librarian.py", ROOT / "cassettes/librarian.yaml"
    report = find_runaways(f"{agent}:unguarded", cassette=cassette, budget=1, max_calls=8)
    assert [found.summary for found in report.findings] == ["did not stop within 8 model calls"]


def test_a_file_that_differs_is_never_overwritten(tmp_path):
    def hunt():
        (found,) = find_runaways(UNGUARDED, out=tmp_path, budget=1, max_calls=10).findings
        return Path(found.file)

    first = hunt()
    assert hunt() == first
    edited = first.read_text() + "# mine\n"
    first.write_text(edited)
    assert hunt() != first
    assert first.read_text() == edited
    assert run_suite(UNGUARDED, scenarios=tmp_path, max_calls=10).counts == {"fail": 2}


def test_findings_survive_ctrl_c(tmp_path):
    once = threading.Lock()

    def interrupt(done, total, what):
        if not what.startswith("0") and once.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)

    report = hunt_plan(Plan.of(UNGUARDED, {}), tmp_path, on_progress=interrupt)
    assert report.cut_short == "interrupt"
    assert report.findings and not any(found.shrunk for found in report.findings)
    assert_reproduced(report, tmp_path)


def test_a_hunt_that_is_cut_short_is_not_green():
    report = find_runaways(target("sound.py:ToolLoop"), time_limit=0.01)
    assert (report.cut_short, report.exit_code) == ("time-limit", 2)
    with pytest.raises(AssertionError, match="--time-limit"):
        report.assert_nothing_found()


def test_a_loop_that_cannot_be_driven_is_not_green():
    report = find_runaways(lambda task: "no model here")
    assert report.exit_code == 2
    assert "never called a model" in str(report)


def test_a_sub_agent_inside_a_tool_is_hunted_too(tmp_path, monkeypatch):
    delegating = [move for move in moves.FAULTS if move.keys.get("tool") == "$delegate"]
    monkeypatch.setattr(search, "FAULTS", delegating)
    agent = write_agent(
        tmp_path,
        """
        import json
        from openai import OpenAI

        client = OpenAI(max_retries=0)
        QUESTION = {"type": "object", "properties": {"question": {"type": "string"}}}
        TOOLS = [{"type": "function", "name": "ask_expert", "parameters": QUESTION}]

        def ask_expert(question: str) -> str:
            return client.responses.create(model="m", input=question).output_text

        def run(task):
            reply = client.responses.create(model="m", input=task, tools=TOOLS)
            calls = [item for item in reply.output if item.type == "function_call"]
            return [ask_expert(**json.loads(c.arguments)) for c in calls[:3]] or reply.output_text
        """,
    )
    report = find_runaways(f"{agent}:run", budget=2)
    assert (report.loop.tools, report.errors) == ({"ask_expert": "delegate"}, [])
    assert report.worst["calls"].amount > 1


def test_a_loop_that_no_answer_ends_is_a_finding(tmp_path):
    agent = variant(
        tmp_path,
        """
        from loopsim.messages import Message, Request

        def Agent(task, model, tools):
            while True:
                model.complete(Request([Message("user", task)]))
        """,
    )
    report = find_runaways(agent, out=tmp_path / "found", budget=3)
    assert report.findings[0].summary == "did not stop within 100 model calls"
    assert run_suite(agent, scenarios=tmp_path / "found").verdict == "fail"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "--budget must be more than 0"),
        ({"time_limit": float("nan")}, "--time-limit must be more than 0"),
        ({"out": Path(__file__) / "below"}, "is not a folder"),
        ({"max_cals": 3}, "Did you mean 'max_calls'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        find_runaways(UNGUARDED, **options)


def test_without_hypothesis_the_message_names_the_extra():
    code = "import sys; sys.modules['hypothesis'] = None; from loopsim.cli import main; main()"
    command = [sys.executable, "-c", code, "hunt", UNGUARDED]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert 'pip install ".[hunt]"' in done.stderr
