"""The providers' SDKs as models for `Agent` and `ask`.

Each turns off its SDK's own retries and loops, so that one call is one request, and reads the raw
reply, so that every API's stop reasons and errors are classified in one place.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

from loopsim.guards._budget import Budget
from loopsim.guards._client import keep_to_deadlines
from loopsim.guards._scope import current_budget
from loopsim.messages import ErrorKind, Failure, ModelError, Reply, Request
from loopsim.wire import APIS, sdk_arguments

_API = {api.name: api for api in APIS}
_CONNECTION_ERRORS = {"APIConnectionError", "TransportError", "ClientError", "JSONDecodeError"}


class _SdkModel:
    _api: ClassVar[str]

    def __init__(self, client: Any, model: str, **options: Any) -> None:
        """`options` go to the SDK with every request."""
        self._client = client
        self._model = model
        self._options = options
        url = getattr(client, "base_url", None)
        self.priced_as = model, url and str(url)
        inner = getattr(client, "_api_client", None)  # Gemini's SDK keeps its HTTP client there
        keep_to_deadlines(getattr(inner, "_httpx_client", getattr(client, "_client", None)))

    def complete(self, request: Request) -> Reply:
        with self._model_errors():
            raw = self._prepare(request, asynchronous=False)()
        if inspect.iscoroutine(raw):
            raw.close()
            raise TypeError("this SDK client is async: use arun() or aask()")
        return self._read(raw)

    async def acomplete(self, request: Request) -> Reply:
        budget = current_budget() or Budget(seconds=None)
        with self._model_errors():
            raw = await budget.acall(self._prepare(request, asynchronous=True))
        return self._read(raw)

    def _prepare(self, request: Request, *, asynchronous: bool) -> Callable[[], Any]:
        raise NotImplementedError

    def _body(self, raw: Any) -> bytes:
        return bytes(raw.http_response.content)

    def _read(self, raw: Any) -> Reply:
        reply = _API[self._api].read_reply(200, {}, self._body(raw))
        if isinstance(reply, Failure):
            raise ModelError(reply)
        return reply

    @contextmanager
    def _model_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            failure = self._failure(error)
            if failure is None:
                raise
            raise ModelError(failure) from error

    def _failure(self, error: Any) -> Failure | None:
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        if isinstance(status, int) and status >= 400 and hasattr(error, "response"):
            details = getattr(error, "details", None) if self._api == "gemini" else None
            body = json.dumps(details).encode() if details else error.response.content
            headers = getattr(error.response, "headers", {})
            failure = _API[self._api].read_reply(status, headers, body)
            return failure if isinstance(failure, Failure) else None
        # By name, because these come from whichever SDK and HTTP library are in use.
        if any(kind.__name__ in _CONNECTION_ERRORS for kind in type(error).__mro__):
            return Failure(ErrorKind.SERVER, repr(error))
        return None


class _StainlessModel(_SdkModel):
    def __init__(self, client: Any, model: str, **options: Any) -> None:
        super().__init__(client.with_options(max_retries=0), model, **options)

    def _bind(self, endpoint: Any, arguments: dict[str, Any]) -> Callable[[], Any]:
        arguments = {"model": self._model, **arguments}
        for name, value in self._options.items():
            ours = arguments.get(name)
            if name in ("tools", "betas"):  # the provider's own tools go beside the agent's
                value = [*(ours or ()), *value]
            arguments[name] = {**ours, **value} if isinstance(ours, dict) else value
        return partial(endpoint.with_raw_response.create, **arguments)


class ChatModel(_StainlessModel):
    """OpenAI Chat Completions, from an `OpenAI` or `AsyncOpenAI` client."""

    _api = "chat"

    def _prepare(self, request: Request, *, asynchronous: bool) -> Callable[[], Any]:
        return self._bind(self._client.chat.completions, sdk_arguments.chat(request))


class ResponsesModel(_StainlessModel):
    """OpenAI Responses, from an `OpenAI` or `AsyncOpenAI` client."""

    _api = "responses"

    def _prepare(self, request: Request, *, asynchronous: bool) -> Callable[[], Any]:
        return self._bind(self._client.responses, sdk_arguments.responses(request))


class AnthropicModel(_StainlessModel):
    """Anthropic Messages, from an `Anthropic` or `AsyncAnthropic` client."""

    _api = "anthropic"

    def _prepare(self, request: Request, *, asynchronous: bool) -> Callable[[], Any]:
        arguments = sdk_arguments.anthropic(request)
        beta = "betas" in arguments or "betas" in self._options
        return self._bind((self._client.beta if beta else self._client).messages, arguments)


class GeminiModel(_SdkModel):
    """Gemini, from a `google.genai.Client`. `options` are fields of `GenerateContentConfig`."""

    _api = "gemini"

    def _prepare(self, request: Request, *, asynchronous: bool) -> Callable[[], Any]:
        from google.genai.types import GenerateContentConfig

        arguments = sdk_arguments.gemini(request)
        config = arguments["config"] | self._options
        config["tools"] = [*arguments["config"].get("tools", ()), *self._options.get("tools", ())]
        config |= {
            "should_return_http_response": True,
            "automatic_function_calling": {"disable": True},
            "http_options": {
                **dict(config.get("http_options", {})),
                "retry_options": {"attempts": 1},
            },
        }
        if "automatic_continuation" in GenerateContentConfig.model_fields:
            config["automatic_continuation"] = False
        models = (self._client.aio if asynchronous else self._client).models
        return partial(
            models.generate_content,
            model=self._model,
            contents=arguments["contents"],
            config=config,
        )

    def _body(self, raw: Any) -> bytes:
        return str(raw.sdk_http_response.body).encode()
