"""The same service with guards, and with a sync, an async and a streamed endpoint.

loopsim run examples/service/guarded.py:app --endpoint "POST /chat"
"""

import json
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain.agents.middleware import after_model
from support import Turn, arguments, support_agent

from loopsim.guards import Allowance, Reason, Stopped, budgeted, current_budget, guard_all


@after_model
def whole_calls_only(state: Any, _: Any) -> None:
    """LangChain patches up streamed arguments that were cut off: order 71 would become order 7."""
    last = state["messages"][-1]
    if last.tool_calls and last.response_metadata.get("finish_reason") in ("length", None):
        current_budget().stop(Reason.CUT_OFF, "a tool call was cut off")


guard_all()
agent = support_agent(whole_calls_only)
app = FastAPI()


def allowances(turn: Turn) -> list[Allowance]:
    return [
        Allowance(f"tenant/{turn.tenant}", dollars=50, period="day"),
        # Each approval starts a new budget, so the conversation needs a limit of its own.
        Allowance(f"conversation/{turn.tenant}/{turn.conversation}", calls=60, period="day"),
    ]


limits = budgeted(
    iterations=25,
    dollars=0.20,
    seconds=300,
    allowance=allowances,
    labels=lambda turn: {"tenant": turn.tenant, "run": turn.conversation},
)


def outcome(turn: Turn, state: dict[str, Any]) -> dict[str, Any]:
    budget, last = current_budget(), state["messages"][-1]
    common = {"conversation": turn.conversation, "spent": asdict(budget.spent)}
    if pauses := state.get("__interrupt__"):
        return common | {"status": "paused", "approve": pauses[0].value, "partial": budget.pieces}
    if last.response_metadata.get("finish_reason") == "stop" and last.text:
        return common | {"status": "done", "answer": last.text}
    return common | {"status": "unfinished", "partial": budget.pieces}  # cut off, or refused


def failure(turn: Turn, error: Exception) -> dict[str, Any]:
    common = {"conversation": turn.conversation, "partial": getattr(error, "partial", [])}
    if isinstance(error, Stopped):
        return common | {"status": "stopped", "reason": error.reason, "spent": asdict(error.spent)}
    return common | {"status": "failed", "reason": type(error).__name__}


@limits
def run(turn: Turn) -> dict[str, Any]:
    # No signal reaches a server's worker thread, so `call` is what ends a tool that hangs.
    return outcome(turn, current_budget().call(agent.invoke, *arguments(turn)))


@limits
async def arun(turn: Turn) -> dict[str, Any]:
    return outcome(turn, await agent.ainvoke(*arguments(turn)))


@limits
async def events(turn: Turn) -> AsyncIterator[dict[str, Any]]:
    state: dict[str, Any] = {}
    async for mode, data in agent.astream(*arguments(turn), stream_mode=["messages", "values"]):
        if mode == "values":
            state |= data
        elif data[0].type != "tool" and data[0].text:
            yield {"text": data[0].text}
    yield outcome(turn, state)


@app.post("/chat")
def chat(turn: Turn) -> dict[str, Any]:
    try:
        return run(turn)
    except Exception as error:
        return failure(turn, error)


@app.post("/achat")
async def achat(turn: Turn) -> dict[str, Any]:
    try:
        return await arun(turn)
    except Exception as error:
        return failure(turn, error)


@app.post("/stream")
async def stream(turn: Turn) -> StreamingResponse:
    async def lines() -> AsyncIterator[str]:
        try:
            async for event in events(turn):
                yield json.dumps(event) + "\n"
        except Exception as error:
            yield json.dumps(failure(turn, error)) + "\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")
