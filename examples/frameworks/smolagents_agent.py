"""smolagents: at its defaults, with its own guards, and with loopsim's.

loopsim run examples/frameworks/smolagents_agent.py:default
"""

import time

import httpx2
from research_tools import INSTRUCTIONS, save_note, search
from smolagents import AgentError, CodeAgent, OpenAIModel, ToolCallingAgent, tool

from loopsim.guards import Budget, guard_client

MODEL = "gpt-5-mini"
TOOLS = [tool(search), tool(save_note)]

default = ToolCallingAgent(TOOLS, OpenAIModel(MODEL), instructions=INSTRUCTIONS)
code_agent = CodeAgent(TOOLS, OpenAIModel(MODEL), instructions=INSTRUCTIONS)


def run(agent: ToolCallingAgent, task: str) -> dict[str, object]:
    result = agent.run(task, return_full_result=True)
    reply = agent.memory.steps[-1].model_output_message
    cut_off = reply and reply.raw.choices[0].finish_reason == "length"
    return {"status": "cut off" if cut_off else result.state, "answer": result.output}


def stopped(agent: ToolCallingAgent, error: Exception) -> dict[str, object]:
    partial = [getattr(step, "observations", None) for step in agent.memory.steps]
    return {"status": "stopped", "why": str(error), "partial": partial}


def own_guards(task: str) -> dict[str, object]:
    deadline = time.monotonic() + 1800

    def check_budget(step, agent):
        spent = agent.monitor.get_total_token_counts().total_tokens
        if spent > 500_000 or time.monotonic() > deadline or step.step_number >= 25:
            agent.interrupt()

    model = OpenAIModel(MODEL, client_kwargs={"timeout": 120})
    agent = ToolCallingAgent(
        TOOLS, model, instructions=INSTRUCTIONS, max_steps=26, step_callbacks=[check_budget]
    )
    try:
        return run(agent, task)
    except AgentError as error:
        return stopped(agent, error)


def with_loopsim_guards(task: str) -> dict[str, object]:
    model = OpenAIModel(MODEL, client_kwargs={"http_client": guard_client(httpx2.Client())})
    agent = ToolCallingAgent(TOOLS, model, instructions=INSTRUCTIONS, max_steps=1000)
    try:
        with Budget(iterations=25):
            return run(agent, task)
    except Exception as error:  # a guard's Stopped, or the provider's own error
        return stopped(agent, error)
