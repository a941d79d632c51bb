"""Starts nanobot as its own guide does."""

import json
from pathlib import Path

from nanobot import Nanobot


async def run(task):
    config = Path.home() / ".nanobot" / "config.json"
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(
        json.dumps(
            {
                "providers": {"openai": {"apiKey": "sk-dummy"}},
                "agents": {"defaults": {"model": "openai/gpt-4.1", "provider": "openai"}},
            }
        )
    )
    bot = Nanobot.from_config(config)
    return await bot.run(task)
