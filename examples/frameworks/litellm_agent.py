"""A loop on LiteLLM: at its defaults, with its own limits, and with loopsim's guards.

loopsim run examples/frameworks/litellm_agent.py:default
"""

import json

import httpx2
import litellm
from openai import OpenAI
from research_tools import INSTRUCTIONS, save_note, search

from loopsim.guards import Budget, guard_client

FUNCTIONS = {"search": search, "save_note": save_note}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "parameters": {
                "type": "object",
                "properties": {parameter: {"type": "string"}},
                "required": [parameter],
            },
        },
    }
    for name, parameter in [("search", "query"), ("save_note", "text")]
]
guarded_client = OpenAI(http_client=guard_client(httpx2.Client()))


def converse(task: str, results: list[str], dollars: float | None = None, **options):
    """LiteLLM has no loop of its own, so this is the usual one."""
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": task}]
    while True:
        response = litellm.completion("gpt-5-mini", messages, tools=TOOLS, **options)
        choice = response.choices[0]
        if not choice.message.tool_calls:
            return choice
        if dollars is not None and (dollars := dollars - litellm.completion_cost(response)) < 0:
            raise RuntimeError("the budget is spent")
        messages.append(choice.message)
        for call in choice.message.tool_calls:
            try:
                result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
            except Exception as error:
                result = f"Error: {error!r}"
            results.append(result)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def outcome_of(choice, partial) -> dict[str, object]:
    answer = choice.message.content
    status = "done" if choice.finish_reason == "stop" and answer else "unfinished"
    return {"status": status, "answer": answer, "partial": partial}


def default(task: str) -> str:
    return converse(task, []).message.content


def own_guards(task: str) -> dict[str, object]:
    # litellm.max_budget does not count these calls, so the loop adds up their cost.
    results: list[str] = []
    try:
        return outcome_of(converse(task, results, dollars=0.10, timeout=300), results)
    except Exception as error:
        return {"status": "stopped", "why": repr(error), "partial": results}


def with_loopsim_guards(task: str) -> dict[str, object]:
    budget = Budget(iterations=25)
    try:
        with budget:
            choice = converse(task, [], client=guarded_client)
    except Exception as error:  # a guard's Stopped, or the provider's own error
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
    return outcome_of(choice, budget.partial)
