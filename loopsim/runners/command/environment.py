"""The variables that point a program at loopsim."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from loopsim.loopback.mcp import PATH
from loopsim.options import Options
from loopsim.secrets import is_url
from loopsim.world.copies import copy_of
from loopsim.world.environment import sealed_environment
from loopsim.world.paths import is_under
from loopsim.world.world import World

_SPEAK_OPENAI = ("OPENROUTER", "DEEPSEEK", "TOGETHER", "MISTRAL", "XAI")
# These send an SDK past the base URL, to a cloud whose credentials are in files.
_OTHER_ROUTES = re.compile(r"\w+_USE_(VERTEX(AI)?|BEDROCK|FOUNDRY|ENTERPRISE)")


def base_urls(url: str) -> dict[str, str]:
    return {
        "OPENAI_BASE_URL": f"{url}/v1",
        "ANTHROPIC_BASE_URL": url,
        "GOOGLE_GEMINI_BASE_URL": url,
    }


def keyless_environment(environ: Mapping[str, str], options: Options) -> dict[str, str]:
    """No key gets through, whatever host is allowed. An address keeps its password for one."""
    sealed = sealed_environment(environ, reaches_hosts=False)
    if options.allow_host:
        sealed |= {n: v for n, v in environ.items() if n in sealed and is_url(v)}
    return {name: value for name, value in sealed.items() if not _OTHER_ROUTES.fullmatch(name)}


def in_world(
    command: Sequence[str], world: World, folder: Path
) -> tuple[list[str], dict[str, str]]:
    """The command and the variables that lead it to the run's own files.

    Its home is a private view of the real one, where toolchains and their packages are.
    """
    files = os.path.realpath(folder / "files")

    def inside(path: str) -> str:
        copy = copy_of(path, files)
        is_copied = os.path.isabs(path) and os.path.realpath(copy) == copy and os.path.exists(copy)
        return copy if is_copied else path

    home = inside(os.path.realpath(os.path.expanduser("~")))
    variables = {
        "PWD": inside(os.getcwd()),
        "HOME": home if world.may_write(home, files) else os.path.join(files, "home"),
        "TMPDIR": os.path.join(files, "tmp"),
        "NODE_COMPILE_CACHE": world.cache,
    }
    arguments = [inside(part) if is_under(part, world.projects) else part for part in command[1:]]
    return [command[0], *arguments], variables


def run_variables(url: str, task: str) -> dict[str, str]:
    return base_urls(url) | {
        **{f"{provider}_BASE_URL": f"{url}/v1" for provider in _SPEAK_OPENAI},
        "OPENAI_API_BASE": f"{url}/v1",
        "ANTHROPIC_API_BASE": url,
        "ANTHROPIC_API_URL": url,
        "AZURE_OPENAI_ENDPOINT": url,
        "GOOGLE_VERTEX_BASE_URL": url,
        "GROQ_BASE_URL": url,
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": url,
        "ANTHROPIC_BEDROCK_BASE_URL": url,
        **dict.fromkeys(("OLLAMA_HOST", "OLLAMA_BASE_URL", "OLLAMA_API_BASE", "CO_API_URL"), url),
        "LOOPSIM_URL": url,
        "LOOPSIM_MCP_URL": url + PATH,
        "LOOPSIM_TASK": task,
        "PYTHONUNBUFFERED": "1",  # so that output can be placed before or after a model call
    }
