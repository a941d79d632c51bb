"""Anthropic's tool runner: at its defaults, with its own guards, and with loopsim's.

loopsim run examples/frameworks/anthropic_runner_agent.py:default
"""

import httpx2
from anthropic import Anthropic, beta_tool
from research_tools import INSTRUCTIONS, save_note, search

from loopsim.guards import Budget, guard_client

client = Anthropic()
guarded_client = Anthropic(http_client=guard_client(httpx2.Client()))


def runner_for(task: str, client: Anthropic = client, **options):
    return client.beta.messages.tool_runner(
        model="claude-sonnet-5",
        max_tokens=4096,
        system=INSTRUCTIONS,
        tools=[beta_tool(search), beta_tool(save_note)],
        messages=[{"role": "user", "content": task}],
        **options,
    )


def status_of(message) -> str:
    finished = message.stop_reason == "end_turn" and any(b.type == "text" for b in message.content)
    return "done" if finished else "unfinished"


def default(task: str):
    return runner_for(task).until_done()


def own_guards(task: str) -> dict[str, object]:
    runner, results = runner_for(task, max_iterations=25), []
    try:
        for message in runner:
            if message.stop_reason == "tool_use":
                results.append(runner.generate_tool_call_response())
    except Exception as error:
        return {"status": "stopped", "why": repr(error), "partial": results}
    return {"status": status_of(message), "answer": message.content, "partial": results}


def with_loopsim_guards(task: str) -> dict[str, object]:
    budget = Budget(iterations=25)
    try:
        with budget:
            message = runner_for(task, guarded_client).until_done()
    except Exception as error:  # a guard's Stopped, or the provider's own error
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
    return {"status": status_of(message), "answer": message.content, "partial": budget.partial}
