"""The tool runner in Anthropic's SDK."""

from __future__ import annotations

from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch, Recovery

_RUNNER = "anthropic.lib.tools._beta_runner"


class AnthropicRunner(Framework):
    name = "Anthropic's tool runner"
    packages = (_RUNNER,)
    runnable_classes = (f"{_RUNNER}:BaseToolRunner",)
    tool_classes = tuple(
        f"anthropic.lib.tools._beta_functions:{kind}FunctionTool"
        for kind in ("Base", "BetaBuiltin", "BetaAsyncBuiltin")
    )
    fixes: ClassVar = {
        "iterations": "pass max_iterations to tool_runner, and check the last stop_reason",
        "tokens": "iterate the runner, add up message.usage, and break",
        "time": "await the async runner under asyncio.timeout(...); timeout= bounds one request",
        "progress": "iterate the runner, compare each generate_tool_call_response(), and break",
        "partial-output": "iterate the runner and keep each generate_tool_call_response(), or "
        "start it from a thread and read thread.messages",
    }

    def start(self, launch: Launch) -> Any:
        return launch.target.until_done()  # a runner is made with its task

    def recover(self, launch: Launch, error: BaseException | None) -> Recovery:
        thread = getattr(launch.target, "_thread", None)
        history = thread.messages if thread is not None else launch.target._params["messages"]
        return Recovery("runner.generate_tool_call_response(), as you iterate", list(history))

    def describe_tool(self, tool: Any) -> FoundTool:
        body = getattr(tool, "func", None)  # a built-in tool, such as memory, has none
        return FoundTool(tool.name, bodies=(body,), gates=((type(tool), "call"),))
