"""One request through a provider's SDK, and its raw reply.

Each turns off the SDK's own retries and loops, so that one call is one request. The reply is read
from its bytes, so that every API's stop reasons and errors are classified in one place.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from loopsim.messages import ErrorKind, Failure, Reply, Request
from loopsim.wire import sdk_arguments
from loopsim.wire.jsontext import Json
from loopsim.wire.registry import APIS

_API = {api.name: api for api in APIS}
_CONNECTION_ERRORS = {"APIConnectionError", "TransportError", "ClientError", "JSONDecodeError"}


class SdkCalls:
    """For the SDKs of OpenAI and Anthropic. `options` go with every request."""

    def __init__(self, api: str, client: Any, model: str, options: Json) -> None:
        self._api, self._model, self._options = _API[api], model, options
        self._take(client)

    def _take(self, client: Any) -> None:
        self._client = client.with_options(max_retries=0)
        self.http_client = getattr(self._client, "_client", None)

    def prepare(self, request: Request, *, asynchronous: bool) -> Callable[[], Any]:
        client, api = self._client, self._api.name
        arguments = {"model": self._model, **getattr(sdk_arguments, api)(request)}
        for name, value in self._options.items():
            ours = arguments.get(name)
            if name in ("tools", "betas"):  # the provider's own tools go beside the agent's
                value = [*(ours or ()), *value]
            arguments[name] = {**ours, **value} if isinstance(ours, dict) else value
        if api == "anthropic":
            endpoint = (client.beta if "betas" in arguments else client).messages
        else:
            endpoint = client.responses if api == "responses" else client.chat.completions
        return partial(endpoint.with_raw_response.create, **arguments)

    def read(self, raw: Any) -> Reply | Failure:
        return self._api.read_reply(200, {}, bytes(raw.http_response.content))

    def failure(self, error: Any) -> Failure | None:
        """None for an exception that is not the provider's or the network's."""
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        if isinstance(status, int) and status >= 400 and hasattr(error, "response"):
            headers = getattr(error.response, "headers", {})
            found = self._api.read_reply(status, headers, self._error_body(error))
            return found if isinstance(found, Failure) else None
        # By name, because these come from whichever SDK and HTTP library are in use.
        if any(kind.__name__ in _CONNECTION_ERRORS for kind in type(error).__mro__):
            return Failure(ErrorKind.SERVER, repr(error))
        return None

    def _error_body(self, error: Any) -> bytes:
        return bytes(error.response.content)


class GeminiCalls(SdkCalls):
    def _take(self, client: Any) -> None:
        self._client = client
        self.http_client = getattr(getattr(client, "_api_client", None), "_httpx_client", None)

    def prepare(self, request: Request, *, asynchronous: bool) -> Callable[[], Any]:
        from google.genai.types import GenerateContentConfig

        arguments = sdk_arguments.gemini(request)
        config = arguments["config"] | self._options
        config["tools"] = [*arguments["config"].get("tools", ()), *self._options.get("tools", ())]
        http_options = {**dict(config.get("http_options", {})), "retry_options": {"attempts": 1}}
        config |= {
            "should_return_http_response": True,
            "automatic_function_calling": {"disable": True},
            "http_options": http_options,
        }
        if "automatic_continuation" in GenerateContentConfig.model_fields:
            config["automatic_continuation"] = False
        send = (self._client.aio if asynchronous else self._client).models.generate_content
        return partial(send, model=self._model, contents=arguments["contents"], config=config)

    def read(self, raw: Any) -> Reply | Failure:
        return self._api.read_reply(200, {}, str(raw.sdk_http_response.body).encode())

    def _error_body(self, error: Any) -> bytes:
        details = getattr(error, "details", None)
        return json.dumps(details).encode() if details else super()._error_body(error)
