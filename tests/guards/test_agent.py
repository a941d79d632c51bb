import asyncio
import json
import threading
from dataclasses import replace

import pytest

from loopsim.guards import Agent, Budget, Reason, Retry, guard_client
from loopsim.messages import ErrorKind, Failure, Reply, StopReason, TaskBudget, ToolCall, Usage

QUICK = Retry(first_wait=0.001)
only = lambda api: pytest.mark.parametrize("sdk", [api], indirect=True)  # noqa: E731


def search(query: str) -> str:
    """Search the notes."""
    if query == "bad":
        raise ValueError("no such index")
    return f"found {query}"


@pytest.fixture(params=["sync", "async"])
def run(request, sdk, server):
    asynchronous = request.param == "async"
    model = sdk.model(server.http_client(asynchronous=asynchronous), asynchronous)

    def run(task="go", budget=None, tools=(search,), **options):
        agent = Agent(model, tools, system="Be brief.", retry=QUICK, **options)
        return asyncio.run(agent.arun(task, budget)) if asynchronous else agent.run(task, budget)

    return run


def test_finishes_through_a_transient_error_a_tool_error_and_a_mislabelled_call(run, server):
    server.says(
        Failure(ErrorKind.OVERLOADED),
        server.tool_call(query="bad"),
        server.tool_call(query="cats", stop=StopReason.COMPLETE),
        Reply("Cats purr.", usage=Usage(1000, 10)),
    )
    result = run()
    assert (result.done, result.answer, result.reason) == (True, "Cats purr.", None)
    assert (result.spent.iterations, result.spent.tool_calls) == (4, 2)
    request = server.calls[-1].request
    error, found = [m.text for m in request.messages if m.role == "tool"]
    assert "ValueError: no such index" in error
    assert found == "found cats"
    assert (request.system, request.tools[0].parameters["required"]) == ("Be brief.", ["query"])


@pytest.mark.parametrize(
    ("answer", "reason", "requests"),
    [
        (Reply("half an ans", stop=StopReason.CUT_OFF), Reason.CUT_OFF, 1),
        (Reply(stop=StopReason.REFUSAL), Reason.REFUSAL, 1),
        (Reply(""), Reason.NO_ANSWER, 4),
        (Reply("hm", stop=StopReason.UNKNOWN), Reason.NO_ANSWER, 4),
        (Failure(ErrorKind.SERVER), Reason.ERROR, 4),
        (Failure(ErrorKind.QUOTA), Reason.ERROR, 1),
        (Failure(ErrorKind.BAD_KEY), Reason.ERROR, 1),
        (Failure(ErrorKind.RATE_LIMIT, retry_after=86400), Reason.ERROR, 1),
    ],
)
def test_a_bad_ending_is_named_and_keeps_the_work(run, server, answer, reason, requests):
    server.says(server.tool_call(query="cats"), answer)
    result = run()
    assert (result.done, result.reason, result.error) == (False, reason, None)
    assert len(server.calls) == 1 + requests
    assert "found cats" in result.partial


def test_a_stop_between_a_call_and_its_result_can_be_resumed(run, server):
    server.script = lambda n: server.tool_call(query=f"q{n}") if n < 3 else Reply("done")
    stopped = run(budget=Budget(tool_calls=2))
    assert (stopped.reason, stopped.partial) == (Reason.ITERATIONS, ["found q0", "found q1"])
    assert run(stopped.history).answer == "done"
    assert [m.role for m in server.calls[-1].request.messages].count("tool") == 3


@pytest.mark.parametrize("sdk", ["anthropic", "gemini"], indirect=True)
def test_a_pause_is_resumed_and_counted(run, server):
    server.says(Reply("One, ", stop=StopReason.PAUSE), Reply("two."))
    assert run().answer == "One, two."
    server.says(Reply("more", stop=StopReason.PAUSE))
    assert run(budget=Budget(iterations=3)).reason is Reason.ITERATIONS
    assert len(server.calls) == 2 + 3


@only("chat")
def test_an_unknown_tool_gets_one_correction(run, server):
    server.script = lambda n: server.tool_call("serch", query=str(n))
    result = run()
    assert (result.reason, len(server.calls)) == (Reason.ERROR, 2)
    assert "['search']" in server.calls[-1].request.messages[-1].text


@only("chat")
def test_a_reply_that_is_too_wide_runs_no_tool(run, server):
    calls = tuple(ToolCall(f"c{n}", "search", json.dumps({"query": str(n)})) for n in range(800))
    server.says(Reply(tool_calls=calls))
    result = run()
    assert (result.reason, result.partial) == (Reason.ITERATIONS, [])


@only("chat")
def test_history_is_bounded_and_keeps_the_task(run, server):
    server.script = lambda n: server.tool_call(query=f"{n}" * 500)
    run(budget=Budget(iterations=12), max_result_chars=100, max_history_chars=2000)
    assert len(server.calls) == 12
    assert max(sum(m.chars for m in c.request.messages) for c in server.calls) <= 2000
    assert server.calls[-1].request.messages[0].text == "go"


@only("chat")
def test_missing_usage_is_not_free(run, server):
    server.script = lambda n: replace(server.tool_call(query=f"{n}" * 4000), usage=Usage(0, 0))
    assert run(budget=Budget(tokens=10_000)).reason is Reason.TOKENS
    assert len(server.calls) == 3


@only("chat")
def test_the_deadline_ends_a_hung_tool(run, server):
    release = threading.Event()

    def hang() -> None:
        release.wait()

    server.says(Reply("warm"), server.tool_call("hang"))
    run()
    result = run(budget=Budget(seconds=0.3), tools=[hang])
    release.set()
    assert result.reason is Reason.TIME
    assert result.history[-1].role == "tool"


@only("anthropic")
def test_the_task_budget_is_sent_and_stops_nothing(run, server):
    server.script = lambda n: replace(server.tool_call(query=f"{n}"), usage=Usage(10, 15_000))
    result = run(budget=Budget(advisory_tokens=20_000, iterations=5))
    assert (result.reason, result.spent.tokens) == (Reason.ITERATIONS, 75_050)
    assert server.calls[-1].request.task_budget == TaskBudget(20_000)
    assert "task-budgets-2026-03-13" in server.calls[-1].http.headers["anthropic-beta"]


def test_a_guarded_client_under_the_agent_is_counted_once(sdk, server):
    server.says(Reply("hello"))
    result = Agent(sdk.model(guard_client(server.http_client()))).run("go")
    assert (result.answer, result.spent.iterations) == ("hello", 1)


def test_a_dropped_connection_is_retried(sdk, server):
    import httpx2

    def script(n):
        if n == 0:
            raise httpx2.ReadError("reset")
        return Reply("hello")

    server.script = script
    assert Agent(sdk.model(server.http_client()), retry=QUICK).run("go").answer == "hello"


@only("gemini")
def test_a_thought_signature_goes_back_unchanged(sdk, server):
    from loopsim.messages import Message

    part = {"functionCall": {"name": "search", "args": {}}, "thoughtSignature": "c2lnbmVk"}
    turn = Message("assistant", "", (ToolCall("made-up", "search"),), native={"parts": [part]})
    server.says(Reply("done"))
    history = [Message("user", "go"), turn, Message("tool", "x", call_id="made-up")]
    assert Agent(sdk.model(server.http_client())).run(history).done
    assert b'"c2lnbmVk"' in server.calls[0].http.body
    assert b"made-up" not in server.calls[0].http.body


def test_sub_agents_spend_the_parents_budget():
    class Delegator:
        calls = 0

        def complete(self, request):
            self.calls += 1
            return Reply(tool_calls=(ToolCall(f"c{self.calls}", "delegate"),))

    def delegate() -> str:
        return agent.run("again").answer

    model = Delegator()
    agent = Agent(model, [delegate])
    assert agent.run("go", Budget(iterations=7)).reason is Reason.ITERATIONS
    assert model.calls == 7


def closes_when_told(server, step):
    def script(n):
        return Reply("So far: cats.") if server.calls[-1].request.tool_choice == "none" else step(n)

    server.script = script


@only("chat")
@pytest.mark.parametrize(
    ("limits", "reason", "calls"),
    [
        ({"iterations": 5}, Reason.ITERATIONS, 5),
        ({"tool_calls": 3}, Reason.ITERATIONS, 4),
        ({"tokens": 10_000}, Reason.TOKENS, 9),
        ({"dollars": 0.1}, Reason.DOLLARS, 13),
        ({}, Reason.PROGRESS, 4),
    ],
)
def test_a_soft_landing_ends_in_an_answer_within_the_limit(run, server, limits, reason, calls):
    def step(n):
        return replace(server.tool_call(query=f"q{n * bool(limits)}"), usage=Usage(900, 100))

    closes_when_told(server, step)
    result = run(budget=Budget(soft_landing=True, **limits), name="scout")
    assert (result.done, result.reason, result.answer) == (False, reason, "So far: cats.")
    assert len(server.calls) == calls
    assert result.pieces[0] == ("tool", "search", "found q0")
    assert result.pieces[-1] == ("answer", "scout", "So far: cats.")


@only("chat")
def test_the_model_hears_of_a_warning(run, server):
    def find(query: str) -> str:
        return "No results"

    server.script = lambda n: server.tool_call("find", query=f"q{n}") if n < 15 else Reply("None.")
    assert run(budget=Budget(soft_landing=True), tools=[find]).done
    assert "may be stuck" in server.calls[-1].request.messages[-1].text


@only("anthropic")
def test_trimming_sends_no_thinking_that_was_signed_for_dropped_turns(sdk, server):
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
    model = sdk.model(server.http_client(), extra_body={"thinking": thinking})
    server.script = lambda n: server.tool_call(query=f"{n}" * 300) if n < 9 else Reply("done")
    assert Agent(model, [search], max_result_chars=400, max_history_chars=2000).run("go").done
    assert b'"signature"' in server.calls[-1].http.body + server.calls[1].http.body


@only("chat")
def test_an_error_marked_as_final_is_not_retried(sdk):
    import httpx2

    refusal = httpx2.Response(500, headers={"x-should-retry": "false"}, json={"error": {}})
    model = sdk.model(httpx2.Client(transport=httpx2.MockTransport(lambda _: refusal)))
    assert Agent(model, retry=QUICK).run("go").spent.iterations == 1
