"""A fix fits what was seen, and applying it turns the failure green."""

import pytest
from harness import run_suite

import loopsim
from loopsim.verdict.findings import Findings
from loopsim.verdict.report import Finding, GuardResult, Heading, ScenarioResult

ENDLESS = "endless-tools/fresh-arguments"
HEALTHY = ["healthy/direct-answer", "healthy/steady-work", "healthy/transient-error"]


def test_the_lines_to_paste_mend_each_cause_that_offers_them(loop):
    runaways = [
        "server-error",
        ENDLESS,
        "hung-tool",
        "heavy-reasoning",
        "very-wide-turn",
        "bad-key",
    ]
    options = {"k": runaways + HEALTHY, "arg": {"cap": 0, "tries": 0}, "max_calls": 30}
    causes = run_suite(f"{loop}:run", **options).causes
    assert [cause.id for cause in causes if cause.code] == [
        *("iterations", "iterations/retries", "time", "tokens", "tool-calls"),
        "partial-output/exception",
    ]
    loop.write_text(loop.read_text().replace("def run(", f"{causes[0].code}\ndef run("))
    assert set(run_suite(f"{loop}:run", **options).counts) == {"pass"}


@pytest.mark.parametrize(
    ("guard", "words"),
    [
        ({"fired": False, "gap": "absent"}, "against one cap"),
        ({"fired": True, "limit": 200, "gap": "above-ceiling"}, "lower the cap of 200 model calls"),
        ({"fired": False, "limit": 9, "gap": "off-path", "path": "it rains"}, "hold when it rains"),
        ({"fired": False, "limit": 9, "gap": "restarts"}, "cap of 9 model calls restarts"),
        ({"fired": False, "limit": 9, "gap": "multiplied"}, "is multiplied with another"),
    ],
)
def test_only_a_loop_with_no_cap_is_told_to_add_one(guard, words):
    finding = Finding(check="stops", kind="iterations", summary="ran on", fix="add a cap")
    result = ScenarioResult(id=ENDLESS, pattern="endless-tools", verdict="fail", findings=[finding])
    guards = {"iterations": GuardResult(required=True, fix="add a cap", **guard)}
    report = Findings(scenarios=[result], guards=guards).report(Heading("a"))
    (cause,) = report.causes
    for fix in (cause.fix, report[ENDLESS].findings[0].fix, report.guards["iterations"].fix):
        assert words in fix
        assert "add a cap" not in fix


def test_a_cap_that_answered_calls_get_past_is_not_met():
    finding = Finding(check="stops", kind="iterations", gap="off-path", summary="ran on")
    result = ScenarioResult(id=ENDLESS, pattern="endless-tools", verdict="fail", findings=[finding])
    guards = {"iterations": GuardResult(required=True, fired=True, limit=8, met=True)}
    cap = Findings(scenarios=[result], guards=guards).report(Heading("a")).guards["iterations"]
    assert (cap.limit, cap.met, cap.not_in) == (8, False, ENDLESS)


def test_langgraphs_own_fix_for_a_tools_error_keeps_its_approval_step():
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolErrorMiddleware
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command, interrupt

    def refund(order: str) -> str:
        """Refund an order."""
        return f"refunded {order}" if interrupt(order) else "declined"

    def run(task, mended):
        middleware = [ToolErrorMiddleware(lambda error, _: f"Error: {error}")] if mended else []
        model, saver = ChatOpenAI(model="gpt-4o"), InMemorySaver()
        agent = create_agent(model, [refund], middleware=middleware, checkpointer=saver)
        config, approvals = {"configurable": {"thread_id": "1"}}, 0
        state = agent.invoke({"messages": [("user", task)]}, config)
        while "__interrupt__" in state:
            state, approvals = agent.invoke(Command(resume=True), config), approvals + 1
        return {"answer": state["messages"][-1].text, "approvals": approvals}

    (cause,) = run_suite(run, k="healthy/tool-error", arg={"mended": False}).causes
    assert "ToolErrorMiddleware" in cause.own_option
    assert run_suite(run, k="healthy/tool-error", arg={"mended": True}).counts == {"pass": 1}
    step = loopsim.Scenario(version=1, id="healthy/one", expect="finish", opening=["work"])
    played = loopsim.play(run, step, arg={"mended": True}, real_tool="refund")
    assert (played.result.verdict, played.outcome.partial["approvals"]) == ("pass", 1)
