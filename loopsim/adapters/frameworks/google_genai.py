"""Automatic function calling in google-genai. Its tools are plain functions, found by name."""

from __future__ import annotations

from typing import Any, ClassVar

from loopsim.adapters.frameworks import Framework, Launch, Recovery


class GoogleGenAI(Framework):
    name = "google-genai"
    packages = ("google.genai",)
    runnable_classes = ("google.genai.chats:Chat", "google.genai.chats:AsyncChat")
    fixes: ClassVar = {
        "iterations": "AutomaticFunctionCallingConfig(maximum_remote_calls=...) caps tool rounds, "
        "and automatic_continuation=False ends continuations",
        "time": "await the client.aio call under asyncio.timeout(...); HttpOptions(timeout=...) "
        "bounds only one request",
        "partial-output": "a chat's get_history() has every result that the model has replied to",
    }

    def start(self, launch: Launch) -> Any:
        return launch.target.send_message(launch.task, **launch.arguments)

    def recover(self, launch: Launch, error: BaseException | None) -> Recovery:
        return Recovery("chat.get_history()", launch.target.get_history())
