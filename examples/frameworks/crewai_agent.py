"""CrewAI: at its defaults, with its own guards, and with loopsim's.

loopsim run examples/frameworks/crewai_agent.py:default
"""

from itertools import count
from threading import Event

import httpx
from crewai import LLM, Agent, Crew, Task
from crewai.hooks import (
    register_after_tool_call_hook,
    register_before_llm_call_hook,
    register_before_tool_call_hook,
)
from crewai.tools import tool
from openai import OpenAI
from research_tools import INSTRUCTIONS, save_note, search

from loopsim.guards import Budget, guard_client

MODEL = "gpt-5-mini"
TOOLS = [tool(search), tool(save_note)]


def crew_of_one(llm: LLM, **options) -> Crew:
    agent = Agent(
        role="Researcher", goal=INSTRUCTIONS, backstory="Thorough.", llm=llm, tools=TOOLS, **options
    )
    job = Task(description="{topic}", expected_output="A short report.", agent=agent)
    return Crew(agents=[agent], tasks=[job])


default = crew_of_one(LLM(model=MODEL))


def own_guards(task: str) -> dict[str, object]:
    llm, results = LLM(model=MODEL, timeout=120), []
    crew = crew_of_one(llm, max_iter=1000, max_retry_limit=0, max_execution_time=1800)
    calls, over = count(1), Event()

    # max_iter ends in an answer that looks finished, and max_execution_time leaves the agent's
    # thread running. A hook that refuses the call has neither fault.
    def within_budget(context):
        tokens = llm.get_token_usage_summary().total_tokens
        return next(calls) <= 25 and tokens < 500_000 and not over.is_set()

    def keep_result(context):
        results.append(context.tool_result)

    register_before_llm_call_hook(within_budget)
    register_before_tool_call_hook(lambda context: not over.is_set())
    register_after_tool_call_hook(keep_result)
    try:
        output = crew.kickoff({"topic": task})
        return {"status": "done", "answer": output.raw, "failures": output.tool_failures}
    except Exception as error:
        return {"status": "stopped", "why": str(error), "partial": results}
    finally:
        over.set()


def with_loopsim_guards(task: str) -> dict[str, object]:
    budget = Budget(iterations=25)
    llm = LLM(model=MODEL)
    # CrewAI gives one http_client to both its sync and its async SDK client, and one of them would
    # refuse it. So the sync client is replaced.
    llm._client = OpenAI(http_client=guard_client(httpx.Client(), budget))
    try:
        with budget:
            output = crew_of_one(llm, max_iter=1000).kickoff({"topic": task})
    except Exception as error:  # a guard's Stopped, or the provider's own error
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
    return {"status": "done", "answer": output.raw}
