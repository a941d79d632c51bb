"""One loop on the OpenAI SDK: bare, under three loop-guard packages, and under loopsim's guards.

Each package is wired as its README shows, with its detectors at their defaults and every limit that
it offers set to the same figure. Reporting the stop and keeping the work are left to the loop, so
no row gains or loses by them.
"""

import json
from contextlib import nullcontext

import httpx2
from agent_watchdog import AgentWatchdog
from agentguard import Guard
from agentloopguard import LoopGuard
from openai import OpenAI

from loopsim.guards import Budget, guard_client

MODEL = "gpt-4o"  # all three packages know its price
STEPS, TOKENS, DOLLARS, SECONDS = 25, 500_000, 1.0, 1800


def search(query: str) -> str:
    """Search the archive."""
    return f"No record mentions {query}."


def read_record(name: str) -> str:
    """Read one record."""
    return f"{name} is empty."


def declared(tool, parameter):
    schema = {"properties": {parameter: {"type": "string"}}, "required": [parameter]}
    about = {"name": tool.__name__, "description": tool.__doc__}
    return {"type": "function", "function": about | {"parameters": {"type": "object", **schema}}}


TOOLS = {"search": search, "read_record": read_record}
DECLARED = [declared(search, "query"), declared(read_record, "name")]


class Hooks:
    """The places in the loop where a guard can stand. These do nothing."""

    http_client = None

    def around_run(self):
        return nullcontext()

    def around_step(self):
        return nullcontext()

    def after_reply(self, response):
        pass

    def around_tool(self, name, arguments):
        return nullcontext()

    def after_tool(self, name, arguments, result):
        pass


def loop(task, hooks):
    client = OpenAI(http_client=hooks.http_client)
    messages, results = [{"role": "user", "content": task}], []
    try:
        with hooks.around_run():
            while True:
                with hooks.around_step():
                    response = client.chat.completions.create(
                        model=MODEL, messages=messages, tools=DECLARED
                    )
                    hooks.after_reply(response)
                    reply, ending = response.choices[0].message, response.choices[0].finish_reason
                    if not reply.tool_calls:
                        status = "done" if reply.content and ending == "stop" else "unfinished"
                        return {"status": status, "answer": reply.content, "partial": results}
                    messages.append(reply)
                    for call in reply.tool_calls:
                        result = use_tool(call.function, hooks, results)
                        messages.append(
                            {"role": "tool", "tool_call_id": call.id, "content": result}
                        )
    except Exception as error:  # a guard's stop, or the provider's own error
        return {"status": "stopped", "why": str(error), "partial": results}


def use_tool(function, hooks, results):
    try:
        arguments = json.loads(function.arguments)
    except ValueError:
        arguments = function.arguments
    with hooks.around_tool(function.name, arguments):
        try:
            result = TOOLS[function.name](**arguments)
        except Exception as error:
            result = f"Error: {error!r}"
    results.append(result)
    hooks.after_tool(function.name, arguments, result)
    return result


def tokens_of(response):
    usage = response.usage
    return (usage.prompt_tokens, usage.completion_tokens) if usage else (0, 0)


class Watchdog(Hooks):
    """It has no limit on steps or tokens."""

    def __init__(self):
        self.watchdog = AgentWatchdog(
            max_budget_usd=DOLLARS, timeout_seconds=SECONDS, model=f"openai/{MODEL}"
        )

    def around_run(self):
        return self.watchdog.watch()

    def after_reply(self, response):
        self.watchdog.record_tokens(*tokens_of(response))

    def after_tool(self, name, arguments, result):
        self.watchdog.record_tool_call(name, args=arguments, output=result)


class BudgetGuard(Hooks):
    def __init__(self):
        self.guard = Guard(max_steps=STEPS, max_tokens=TOKENS, max_usd=DOLLARS, max_seconds=SECONDS)

    def around_run(self):
        return self.guard

    def around_step(self):
        self.step = self.guard.step()
        return self.step

    def after_reply(self, response):
        self.step.record(response)

    def around_tool(self, name, arguments):
        return self.step.tool(name, arguments)


class AgentLoopGuard(Hooks):
    """Its step is a tool call, so a reply's tokens are shared among the calls in it."""

    def __init__(self):
        self.session = LoopGuard(
            max_iterations=STEPS,
            max_tokens=TOKENS,
            max_cost_usd=DOLLARS,
            max_duration_seconds=SECONDS,
        ).session()

    def around_run(self):
        return self.session

    def after_reply(self, response):
        calls = len(response.choices[0].message.tool_calls or ()) or 1
        self.tokens = [count / calls for count in tokens_of(response)]

    def after_tool(self, name, arguments, result):
        taken_in, given_out = self.tokens
        step = {"tool_name": name, "tool_args": arguments, "output": result, "model": MODEL}
        self.session.record(step | {"input_tokens": taken_in, "output_tokens": given_out})


class LoopsimGuards(Hooks):
    """It has no limit in dollars."""

    def __init__(self):
        self.http_client = guard_client(httpx2.Client())

    def around_run(self):
        return Budget(iterations=STEPS, tokens=TOKENS, seconds=SECONDS)


def bare(task):
    return loop(task, Hooks())


def agent_watchdog(task):
    return loop(task, Watchdog())


def agent_budget_guard(task):
    return loop(task, BudgetGuard())


def agentloopguard(task):
    return loop(task, AgentLoopGuard())


def loopsim_guards(task):
    return loop(task, LoopsimGuards())
