"""Dummy credentials for the clouds whose libraries would otherwise go looking for real ones."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from loopsim.runners.python.import_hooks import after_import

_TOKEN = "loopsim-dummy-token"
_NEVER = 2**33  # as a time of expiry


def install_credentials() -> None:
    after_import("google.auth._default", _patch_google)
    after_import("azure.identity", lambda identity: _patch_azure(identity, lambda token: token))
    after_import("azure.identity.aio", lambda identity: _patch_azure(identity, _awaitable))


def _patch_google(defaults: Any) -> None:
    def default(*_: Any, **__: Any) -> tuple[Any, str]:
        credentials = import_module("google.oauth2.credentials").Credentials(_TOKEN)
        credentials.refresh = lambda request: None
        return credentials, "loopsim"

    defaults.default = default


async def _awaitable(token: Any) -> Any:
    return token


def _patch_azure(identity: Any, hand_over: Any) -> None:
    tokens = import_module("azure.core.credentials")
    for name, kind in vars(identity).items():
        if name.endswith("Credential"):
            kind.get_token = lambda *_, **__: hand_over(tokens.AccessToken(_TOKEN, _NEVER))
            if hasattr(kind, "get_token_info"):
                kind.get_token_info = lambda *_, **__: hand_over(
                    tokens.AccessTokenInfo(_TOKEN, _NEVER)
                )
