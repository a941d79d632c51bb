"""LiteLLM. It is a client and no loop, so the target is your own function."""

from __future__ import annotations

from typing import ClassVar

from loopsim.adapters.frameworks import Framework

_FETCHED = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "POLICY_TEMPLATES")


class LiteLLM(Framework):
    name = "LiteLLM"
    packages = ("litellm",)
    # It would fetch these tables, and has copies of its own.
    environment: ClassVar = {f"LITELLM_LOCAL_{table}": "True" for table in _FETCHED}
    fixes: ClassVar = {
        "iterations": "num_retries and fallbacks each add requests to one completion call",
        "tokens": "add up response.usage or completion_cost(response); do not rely on max_budget",
        "time": "await acompletion under asyncio.timeout(...); timeout= bounds only one request",
    }
