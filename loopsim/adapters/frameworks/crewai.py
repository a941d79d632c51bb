"""CrewAI."""

from __future__ import annotations

import re
from importlib import import_module
from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch, Recovery
from loopsim.contract import ToolKind

_COWORKER = re.compile(r"following coworkers: ([^,\n]+)")


class CrewAI(Framework):
    name = "CrewAI"
    packages = ("crewai",)
    runnable_classes = (
        "crewai.crew:Crew",
        "crewai.agent.core:Agent",
        "crewai.flow.flow:Flow",
        "crewai.project.crew_base:CrewBaseMeta",  # its instances are the @CrewBase classes
    )
    tool_classes = ("crewai.tools.base_tool:BaseTool",)
    environment: ClassVar = {
        "CREWAI_DISABLE_TELEMETRY": "true",
        "CREWAI_DISABLE_TRACKING": "true",
        "CREWAI_DISABLE_VERSION_CHECK": "true",
        "CREWAI_TRACING_ENABLED": "false",
    }
    fixes: ClassVar = {
        "iterations": "set max_iter and max_retry_limit on every agent; a coworker starts afresh "
        "at each delegation, so count all calls in a before_llm_call hook",
        "tokens": "read llm.get_token_usage_summary() in a before_llm_call hook, and return False",
        "time": "set the agent's max_execution_time, and return False from a before_llm_call hook "
        "once it has passed, since the agent's thread runs on",
        "partial-output": "hand back agent.agent_executor.messages",
        "quiet-after-stop": "max_execution_time leaves the agent's thread running; return False "
        "from a before_llm_call hook once the time is up",
    }

    def start(self, launch: Launch) -> Any:
        if isinstance(launch.target, type):
            launch.target = launch.target().crew()
        target = launch.target
        if hasattr(target, "backstory"):
            return target.kickoff(launch.task, **launch.arguments)
        blanks = target.fetch_inputs() if hasattr(target, "fetch_inputs") else ()
        inputs = dict.fromkeys(sorted(blanks), launch.task) | dict(launch.arguments)
        return target.kickoff(inputs=inputs or None)

    def recover(self, launch: Launch, error: BaseException | None) -> Recovery | None:
        target = launch.target
        agents = [target, getattr(target, "manager_agent", None), *getattr(target, "agents", ())]
        executors = filter(None, (getattr(agent, "agent_executor", None) for agent in agents))
        return Recovery("agent.agent_executor.messages", [each.messages for each in executors])

    def describe_tool(self, tool: Any) -> FoundTool | None:
        name = import_module("crewai.utilities.string_utils").sanitize_tool_name(tool.name)
        bases = type(tool).__mro__
        if any(base.__name__ == "BaseAgentTool" for base in bases):
            return FoundTool(name, ToolKind.DELEGATE, arguments={"coworker": _COWORKER})
        if "mcp" in type(tool).__module__:
            return None
        if hasattr(tool, "func"):
            return FoundTool(name, bodies=(tool.func,))
        own = [vars(base) for base in bases if base.__module__ != "crewai.tools.base_tool"]
        bodies = tuple(each.get(method) for each in own for method in ("_run", "_arun"))
        return FoundTool(name, bodies=bodies, own_code=True)
