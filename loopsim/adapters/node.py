"""The JavaScript frameworks, known by how they sign their requests, and their own options."""

from __future__ import annotations

from collections.abc import Mapping

_SIGNAL = "AbortSignal.timeout(600_000)"
# By a part of the User-Agent header: the name, and the fixes by guard layer or by check.
_FRAMEWORKS: dict[str, tuple[str, dict[str, str]]] = {
    "Agents/JavaScript": (
        "OpenAI Agents for JavaScript",
        {
            "iterations": "run(agent, task, { maxTurns: 25 })",
            "time": f"run(agent, task, {{ signal: {_SIGNAL} }})",
            "partial-output": 'collect results with agent.on("agent_tool_end", ...)',
        },
    ),
    "langchainjs": (
        "LangGraph.js",
        {
            "iterations": "agent.invoke(input, { recursionLimit: 50 })",
            "time": f"agent.invoke(input, {{ signal: {_SIGNAL} }})",
            "partial-output": 'keep the last of agent.stream(input, { streamMode: "values" })',
        },
    ),
    "ai-sdk/": (
        "Vercel AI SDK",
        {
            "iterations": "stopWhen: stepCountIs(25)",
            "tokens": "a stopWhen condition that adds up steps[i].usage.totalTokens",
            "time": f"abortSignal: {_SIGNAL}",
            "progress": "a stopWhen condition that compares the last few steps",
            "partial-output": "collect step.toolResults in onStepFinish",
            "honest-stop": 'set process.exitCode = 1 unless result.finishReason is "stop"',
        },
    ),
}


def framework_behind(headers: Mapping[str, str]) -> tuple[str | None, dict[str, str]]:
    signature = headers.get("user-agent", "")
    return next((found for sign, found in _FRAMEWORKS.items() if sign in signature), (None, {}))
