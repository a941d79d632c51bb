"""LlamaIndex: at its defaults, with its own guards, and with loopsim's.

loopsim run examples/frameworks/llama_index_agent.py:default
"""

import httpx2
from llama_index.core.agent.workflow import AgentStream, FunctionAgent, ReActAgent, ToolCallResult
from llama_index.core.callbacks import CallbackManager, TokenCountingHandler
from llama_index.llms.openai import OpenAI
from research_tools import INSTRUCTIONS, save_note, search

from loopsim.guards import Budget, guard_client

MODEL = "gpt-5-mini"
PARTS = {"tools": [search, save_note], "system_prompt": INSTRUCTIONS}
WITH_USAGE = {"stream_options": {"include_usage": True}}  # or tokens can only be estimated

default = FunctionAgent(llm=OpenAI(MODEL), **PARTS)
react_agent = ReActAgent(llm=OpenAI(MODEL), **PARTS)


async def run(agent: FunctionAgent, task: str, results: list, max_iterations: int) -> str:
    """Run the agent, keep its tools' results, and say how the model ended."""
    handler, reason = agent.run(task, max_iterations=max_iterations), None
    async for event in handler.stream_events():
        if isinstance(event, ToolCallResult):
            results.append(event.tool_output.content)
        elif isinstance(event, AgentStream) and event.raw["choices"]:
            reason = event.raw["choices"][0]["finish_reason"]
    answer = (await handler).response.content
    results.append(answer)
    return "done" if answer and reason == "stop" else "unfinished"


async def own_guards(task: str) -> dict[str, object]:
    counter = CallbackManager([TokenCountingHandler(token_budget=500_000)])
    llm = OpenAI(MODEL, callback_manager=counter, additional_kwargs=WITH_USAGE)
    agent, results = FunctionAgent(llm=llm, timeout=1800, **PARTS), []
    try:
        status = await run(agent, task, results, max_iterations=25)
    except Exception as error:
        status = f"stopped: {error}"
    return {"status": status, "partial": results}


async def with_loopsim_guards(task: str) -> dict[str, object]:
    llm = OpenAI(
        MODEL, async_http_client=guard_client(httpx2.AsyncClient()), additional_kwargs=WITH_USAGE
    )
    agent, results = FunctionAgent(llm=llm, **PARTS), []
    try:
        async with Budget(iterations=25):
            status = await run(agent, task, results, max_iterations=1000)
    except Exception as error:  # a guard's Stopped, or the provider's own error
        status = f"stopped: {error}"
    return {"status": status, "partial": results}
