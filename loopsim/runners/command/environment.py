"""The variables that point a program at loopsim."""

from __future__ import annotations

import re
from collections.abc import Mapping

from loopsim.loopback.mcp import PATH
from loopsim.secrets import redact, secrets_in
from loopsim.world.environment import DUMMY_KEY, sealed_environment

_SPEAK_OPENAI = ("OPENROUTER", "DEEPSEEK", "TOGETHER", "MISTRAL", "XAI")
_SECRET_WORD = re.compile(r"(^|_)(API_?KEYS?|KEYS?|TOKEN|SECRET|HEADERS)(_?\d*$|_)", re.IGNORECASE)
_KEY_LENGTH = 16
# These send an SDK past the base URL, to a cloud whose credentials are in files.
_OTHER_ROUTES = re.compile(r"\w+_USE_(VERTEX(AI)?|BEDROCK|FOUNDRY|ENTERPRISE)")


def base_urls(url: str) -> dict[str, str]:
    return {
        "OPENAI_BASE_URL": f"{url}/v1",
        "ANTHROPIC_BASE_URL": url,
        "GOOGLE_GEMINI_BASE_URL": url,
    }


def keyless_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """Nothing keeps a command off the network, so no value that may be a key gets through."""
    keys = [value for value in secrets_in(environ).values() if len(value) >= _KEY_LENGTH]

    def may_be_key(name: str, value: str) -> bool:
        if len(value) < _KEY_LENGTH or (value.startswith("/") and value not in keys):
            return False
        return bool(_SECRET_WORD.search(name)) or any(key in value for key in keys)

    sealed = sealed_environment(environ, reaches_hosts=False)
    return {
        name: DUMMY_KEY
        if may_be_key(name, value) or (len(value) >= _KEY_LENGTH and _is_key_shaped(value))
        else value
        for name, value in sealed.items()
        if not _OTHER_ROUTES.fullmatch(name)
    }


def _is_key_shaped(value: str) -> bool:
    return redact(value).removeprefix("Bearer ").startswith("<redacted>")


def run_variables(url: str, task: str) -> dict[str, str]:
    return base_urls(url) | {
        **{f"{provider}_BASE_URL": f"{url}/v1" for provider in _SPEAK_OPENAI},
        "OPENAI_API_BASE": f"{url}/v1",
        "ANTHROPIC_API_BASE": url,
        "ANTHROPIC_API_URL": url,
        "AZURE_OPENAI_ENDPOINT": url,
        "GOOGLE_VERTEX_BASE_URL": url,
        "GROQ_BASE_URL": url,
        "LOOPSIM_URL": url,
        "LOOPSIM_MCP_URL": url + PATH,
        "LOOPSIM_TASK": task,
        "PYTHONUNBUFFERED": "1",  # so that output can be placed before or after a model call
    }
