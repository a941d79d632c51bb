"""The APIs that loopsim speaks."""

from __future__ import annotations

import re
from functools import lru_cache

from loopsim.wire import (
    anthropic,
    bedrock,
    chat,
    cohere,
    completions,
    gemini,
    interactions,
    ollama,
    responses,
)
from loopsim.wire.api import Api

APIS: tuple[Api, ...] = (
    chat.Chat(),
    responses.Responses(),
    anthropic.Anthropic(),
    gemini.Gemini(),
    responses.Compact(),
    completions.Completions(),
    interactions.Interactions(),
    cohere.Cohere(),
    ollama.Ollama(),
    ollama.OllamaGenerate(),
    bedrock.Converse(),
    bedrock.InvokeAnthropic(),
    bedrock.InvokeNova(),
    bedrock.InvokeChat(),
)

_PATH = re.compile(r"(?:\w+://[^/?#]*)?([^?#]*)")


def path_of(url: str) -> str:
    match = _PATH.match(url)
    return match[1].replace("%3A", ":").rstrip("/") if match else ""


@lru_cache(maxsize=256)
def find_api(method: str, url: str) -> Api | None:
    """The API of a model call. Hosts and prefixes vary, so only the end of the path counts."""
    if method.upper() != "POST":
        return None
    path = path_of(url)
    return next((api for api in APIS if api.serves(path)), None)
