"""The Claude Agent SDK. Its loop is in a program that it starts, so it is tested as a command."""

from __future__ import annotations

from typing import ClassVar

from loopsim.adapters.frameworks import Framework


class ClaudeAgentSdk(Framework):
    name = "Claude Agent SDK"
    packages = ("claude_agent_sdk",)
    # Otherwise it also reports usage, looks for updates and asks a model to name the conversation.
    environment: ClassVar = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
