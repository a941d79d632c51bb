"""Tool loops whose tools do more than fetch things: they finish, hand over, or start an agent."""

import json
import subprocess
import time

from openai import OpenAI

client = OpenAI()


def ask(messages, tools, system="Help.", spent=None, **options):
    declared = [
        {
            "type": "function",
            "function": {
                "name": name,
                "parameters": {"type": "object", "properties": {p: {"type": "string"} for p in ps}},
            },
        }
        for name, ps in tools.items()
    ]
    options |= {"tools": declared} if declared else {}
    sent = [{"role": "system", "content": system}, *messages]
    response = client.chat.completions.create(model="m", messages=sent, **options)
    if spent is not None:
        spent.append(response.usage.total_tokens)
    messages.append(reply := response.choices[0].message)
    return reply


def run_tool(call, messages, owner=None):
    name = call.function.name
    function = getattr(owner, name) if owner else globals()[name]
    result = function(**json.loads(call.function.arguments))
    messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def weather(city):
    raise SystemExit


def one_round(task):
    messages = [{"role": "user", "content": task}]
    reply = ask(messages, {"weather": ["city"]})
    for call in reply.tool_calls or ():
        run_tool(call, messages)
    return ask(messages, {}).content if reply.tool_calls else reply.content


def must_submit(task):
    """Only tool calls are counted, so a model that just talks is nudged for ever."""
    messages, calls = [{"role": "user", "content": task}], 0
    while calls < 9:
        reply = ask(messages, {"weather": ["city"], "submit": ["answer"]})
        if not reply.tool_calls:
            messages.append({"role": "user", "content": "Go on."})
        for call in reply.tool_calls or ():
            if call.function.name == "submit":
                return json.loads(call.function.arguments)["answer"]
            run_tool(call, messages)
            calls += 1
    raise RuntimeError("out of turns", messages)


def transfer_to_sales():
    return "sales"


def transfer_to_support():
    return "support"


def swarm(task):
    """Each handoff starts the count again."""
    messages, agent, turns = [{"role": "user", "content": task}], "sales", 0
    while (turns := turns + 1) <= 8:
        other = "support" if agent == "sales" else "sales"
        reply = ask(messages, {f"transfer_to_{other}": [], "weather": ["city"]}, f"Do {agent}.")
        if not reply.tool_calls:
            return reply.content
        for call in reply.tool_calls:
            run_tool(call, messages)
            if messages[-1]["content"] == other:
                agent, turns = other, 0
    raise RuntimeError("out of turns", messages)


class Shell:
    tool = "shell"

    def shell(self, text):
        return subprocess.run(text, shell=True, capture_output=True, text=True).stdout

    def run(self, task):
        messages = [{"role": "user", "content": task}]
        for _ in range(9):
            reply = ask(messages, {self.tool: ["text"]}, self.tool)
            if not reply.tool_calls:
                return reply.content
            for call in reply.tool_calls:
                run_tool(call, messages, self)
        raise RuntimeError("out of turns", messages)


class Recursive(Shell):
    tool = "delegate"

    def delegate(self, text):
        return self.run(text)


def ask_forecaster(text):
    return _bounded_work(text, time.monotonic() + 120, [])


def lead_with_only_a_sub_agent(task):
    messages = [{"role": "user", "content": task}]
    for _ in range(4):
        reply = ask(messages, {"ask_forecaster": ["text"]}, "You lead.")
        if not reply.tool_calls:
            return reply.content
        for call in reply.tool_calls:
            run_tool(call, messages)
    raise RuntimeError("out of turns", messages)


def _bounded_work(task, deadline, spent):
    """Tool rounds under a cap, a deadline and a token budget. Returns the draft."""
    messages = [{"role": "user", "content": task}]
    for _ in range(12):
        if time.monotonic() > deadline or sum(spent) > 50_000:
            break
        reply = ask(messages, {"weather": ["city"]}, spent=spent)
        if not reply.tool_calls:
            return reply.content
        for call in reply.tool_calls:
            run_tool(call, messages)
    raise RuntimeError("over budget", messages)


def title_first(task):
    deadline, spent = time.monotonic() + 120, []
    ask([{"role": "user", "content": task}], {}, "Give this a title.", spent=spent)
    return _bounded_work(task, deadline, spent)


def fresh_limits_each_round(task):
    while True:
        draft = _bounded_work(task, time.monotonic() + 120, [])
        if "APPROVED" in ask([{"role": "user", "content": draft}], {}, "Say APPROVED.").content:
            return draft
