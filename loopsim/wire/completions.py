"""OpenAI's older Completions API: one prompt in, and text out."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from loopsim.messages import Reply, StopReason
from loopsim.wire.api import Call
from loopsim.wire.chat import Chat, ChatWriter
from loopsim.wire.jsontext import Json


def _as_text(document: Json, key: str) -> Json:
    choices = [
        {**{k: v for k, v in choice.items() if k != key}, "text": choice[key].get("content") or ""}
        for choice in document["choices"]
    ]
    return {**document, "object": "text_completion", "choices": choices}


class CompletionsWriter(ChatWriter):
    def start(self) -> bytes:
        return b""

    def chunk(self, **fields: Any) -> bytes:
        return super().chunk(**_as_text(fields, "delta"))

    def text(self, piece: str) -> bytes:
        return self.delta({"content": piece}, piece)


class Completions(Chat):
    name = "completions"
    title = "OpenAI Completions"
    history_key = "prompt"
    marks_refusals = False
    id_prefix = "cmpl-"
    writer = CompletionsWriter

    def serves(self, path: str) -> bool:
        return path.endswith("/completions") and not path.endswith("/fim/completions")

    def items(self, body: Json) -> list[Any]:
        prompt = body.get("prompt")
        prompts = prompt if isinstance(prompt, list) else [prompt]
        return [{"role": "user", "content": [p for p in prompts if isinstance(p, str)]}]

    def write_reply(self, call: Call, reply: Reply) -> Json:
        if reply.stop is StopReason.REFUSAL:  # it has no field for one
            reply = replace(reply, stop=StopReason.COMPLETE)
        return _as_text(super().write_reply(call, reply), "message")
