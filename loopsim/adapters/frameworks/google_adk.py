"""Google's Agent Development Kit."""

from __future__ import annotations

from collections.abc import AsyncIterator
from importlib import import_module
from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch
from loopsim.contract import ToolKind

_KINDS = {
    "AgentTool": ToolKind.DELEGATE,
    "TransferToAgentTool": ToolKind.HANDOFF,
    "SetModelResponseTool": ToolKind.OUTPUT,
    "FinishTaskTool": ToolKind.OUTPUT,
}
# A function that uses no other name can do nothing but steer the run, so it is safe to call.
_STEERING = {
    *("actions", "escalate", "transfer_to_agent", "transfer_reason", "skip_summarization"),
    *("state", "get", "agent_name", "print"),
}


class GoogleADK(Framework):
    name = "Google ADK"
    packages = ("google.adk",)
    runnable_classes = (
        "google.adk.agents.base_agent:BaseAgent",
        "google.adk.workflow._workflow:Workflow",
        "google.adk.apps.app:App",
        "google.adk.runners:Runner",
    )
    tool_classes = ("google.adk.tools.base_tool:BaseTool",)
    fixes: ClassVar = {
        "iterations": "pass RunConfig(max_llm_calls=...), which is 500 by default and counts "
        "afresh inside an AgentTool, and give a LoopAgent max_iterations",
        "tokens": "add up each event's usage_metadata, and leave the loop over run_async()",
        "time": "iterate run_async() inside asyncio.timeout(), and make the tools async",
        "progress": "compare each event's get_function_calls(), and leave the loop over "
        "run_async()",
        "partial-output": "keep the events that run_async() yields",
    }

    async def start(self, launch: Launch) -> AsyncIterator[Any]:
        runner = _runner_for(launch.target)
        options = dict(launch.arguments)
        session = await runner.session_service.create_session(
            app_name=runner.app_name, user_id="user", state=options.pop("state", None)
        )
        if "run_config" in options:
            config = import_module("google.adk.agents.run_config").RunConfig
            options["run_config"] = config.model_validate(options["run_config"])
        message = import_module("google.genai.types").UserContent(launch.task)
        async for event in runner.run_async(
            user_id="user", session_id=session.id, new_message=message, **options
        ):
            yield event

    def describe_tool(self, tool: Any) -> FoundTool | None:
        for base in type(tool).__mro__:
            if kind := _KINDS.get(base.__name__):
                return FoundTool(tool.name, kind)
        if "mcp_tool" in type(tool).__module__:
            return None
        body = getattr(tool, "func", tool.run_async)
        code = getattr(body, "__code__", None)
        names = _names_in(code) if code else set()
        if code and names & {"transfer_to_agent", "escalate"}:
            kind = ToolKind.HANDOFF if "transfer_to_agent" in names else ToolKind.OUTPUT
            reaches_out = code.co_freevars or names & body.__globals__.keys()
            only_steers = names <= _STEERING and not reaches_out
            return FoundTool(tool.name, kind, runs=() if only_steers else (body,))
        return FoundTool(tool.name, bodies=(body,))


def _names_in(code: Any) -> set[str]:
    inner = (_names_in(value) for value in code.co_consts if hasattr(value, "co_names"))
    return set(code.co_names).union(*inner)


def _runner_for(target: Any) -> Any:
    if hasattr(target, "session_service"):
        return target
    role = (
        "agent"
        if hasattr(target, "sub_agents")
        else "app"
        if hasattr(target, "plugins")
        else "node"
    )
    return import_module("google.adk.runners").InMemoryRunner(**{role: target})
