"""The environment that a target sees: dummy keys, no telemetry, and a scratch home."""

from __future__ import annotations

import os
import random
import re
import sys
import tempfile
from collections import deque
from collections.abc import Mapping

from loopsim.adapters.frameworks import all_frameworks
from loopsim.engine.user_code import is_user_file
from loopsim.secrets import in_variable, redact

DUMMY_KEY = "sk-loopsim-dummy-key"
SHORTEST_KEY = 16  # a shorter secret may be a common word, which other strings hold too
PROVIDER_KEYS = tuple(
    f"{provider}_API_KEY"
    for provider in (
        *("OPENAI", "AZURE_OPENAI", "AZURE", "ANTHROPIC", "GOOGLE", "GEMINI", "OPENROUTER"),
        *("GROQ", "DEEPSEEK", "TOGETHER", "FIREWORKS", "MISTRAL", "XAI", "CEREBRAS"),
        *("CO", "COHERE"),
    )
)
_PROXIES = {"http_proxy", "https_proxy", "all_proxy"}
# With these set, and those below gone, no SDK searches files or the network for a cloud's keys.
_NO_CLOUD = {
    "AWS_ACCESS_KEY_ID": DUMMY_KEY,
    "AWS_SECRET_ACCESS_KEY": DUMMY_KEY,
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}
_LEADS_TO_CREDENTIALS = re.compile(
    r"AWS_((DEFAULT_)?PROFILE|SESSION_TOKEN|ROLE_ARN|\w+_FILE|CONTAINER_\w+)"
    r"|GOOGLE_APPLICATION_CREDENTIALS|CLOUDSDK_CONFIG|(MSI|IDENTITY)_ENDPOINT"
)
_QUIET = {
    "DO_NOT_TRACK": "1",
    "ANONYMIZED_TELEMETRY": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # Native thread pools would make the process unfit to fork.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",  # pyarrow's, which pandas imports
}


def sealed_environment(environ: Mapping[str, str], *, reaches_hosts: bool) -> dict[str, str]:
    """A target that may reach other hosts keeps its secrets for them, but never a model's key."""
    sealed = {n: v for n, v in environ.items() if reaches_hosts or n.lower() not in _PROXIES}
    if not reaches_hosts:
        sealed = _without_secrets(sealed)
        sealed = {n: v for n, v in sealed.items() if not _LEADS_TO_CREDENTIALS.fullmatch(n)}
    sealed.pop("ANTHROPIC_AUTH_TOKEN", None)
    region = sealed.get("AWS_REGION") or sealed.get("AWS_DEFAULT_REGION") or "us-east-1"
    sealed = {"AWS_REGION": region, "AWS_DEFAULT_REGION": region} | _NO_CLOUD | sealed
    # With keys for both, openai's module-level client would refuse to choose.
    sealed.setdefault("OPENAI_API_TYPE", "azure" if "AZURE_OPENAI_ENDPOINT" in sealed else "openai")
    return quiet_environment(sealed | dict.fromkeys(PROVIDER_KEYS, DUMMY_KEY))


def _without_secrets(environ: Mapping[str, str]) -> dict[str, str]:
    """An address stays an address, and a number a number, so that settings still parse."""
    found = {n: [] if len(v) < 8 or v.isdigit() else in_variable(n, v) for n, v in environ.items()}
    long = [s for each in found.values() for s in each if len(s) >= SHORTEST_KEY and s[0] != "/"]
    result = {}
    for name, value in environ.items():
        for secret in (*found[name], *long):
            # The last place in an address, since a password may be the same as its user's name.
            before, is_there, after = value.rpartition(
                f"{secret}@" if f":{secret}@" in value else secret
            )
            value = before + is_there.replace(secret, DUMMY_KEY) + after
        result[name] = value
    return result


def quiet_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """With telemetry off, and the keys left as they are."""
    sealed = {**environ, **_QUIET}
    # tiktoken keeps its vocabularies in the real temporary folder, and would fetch them again.
    sealed.setdefault("DATA_GYM_CACHE_DIR", os.path.join(tempfile.gettempdir(), "data-gym-cache"))
    for framework in all_frameworks():
        sealed |= framework.environment
    return sealed | {"PYTHONHASHSEED": "0"}


def printable(text: str) -> str:
    """A message that is fit for a report: no keys, and nothing that differs between runs."""
    text = re.sub(r"[^\s'\"]*loopsim-\w+[/\\]\d{6}(?:[/\\]files)?", "<scratch>", redact(text))
    text = re.sub(r"<scratch>[/\\]root\b", "", text)  # the project's copy stands for the project
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def move_home(files: str) -> None:
    home, temporary = os.path.join(files, "home"), os.path.join(files, "tmp")
    for name in [name for name in os.environ if re.fullmatch(r"XDG_\w+_(HOME|DIR)", name)]:
        del os.environ[name]
    os.environ.update(dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"), home))
    os.environ.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temporary))
    tempfile.tempdir = temporary


_entropy = random.Random()
_WRAPPERS = ("uuid", "secrets", "random")
drawn_by_user: deque[bytes] = deque(maxlen=256)  # by which a replay knows a short id for random


def _urandom(size: int, /) -> bytes:
    drawn, frame = _entropy.randbytes(size), sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") in _WRAPPERS:
        frame = frame.f_back
    if size <= 64 and is_user_file(frame.f_code.co_filename):
        drawn_by_user.append(drawn)
    return drawn


def seed_randomness(seed: object, *, reaches_hosts: bool) -> None:
    """Make `random` and UUIDs repeat. With a real host in reach, secrets stay truly random."""
    random.seed(str(seed))
    _entropy.seed(f"{seed}/entropy")
    if not reaches_hosts:
        os.urandom = vars(random)["_urandom"] = _urandom
