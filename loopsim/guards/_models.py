"""The providers' SDKs as models for `Agent` and `ask`."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from loopsim.guards._budget import Budget
from loopsim.guards._client import keep_to_deadlines
from loopsim.guards._scope import current_budget
from loopsim.messages import Failure, ModelError, Reply, Request
from loopsim.wire.sdk_calls import GeminiCalls, SdkCalls


class _SdkModel:
    _api: ClassVar[str]
    _calls: ClassVar[type[SdkCalls]] = SdkCalls

    def __init__(self, client: Any, model: str, **options: Any) -> None:
        """`options` go to the SDK with every request."""
        self._sdk = self._calls(self._api, client, model, options)
        self.priced_as = model, str(getattr(client, "base_url", "")) or None
        keep_to_deadlines(self._sdk.http_client)

    def complete(self, request: Request) -> Reply:
        with self._model_errors():
            raw = self._sdk.prepare(request, asynchronous=False)()
        if inspect.iscoroutine(raw):
            raw.close()
            raise TypeError("this SDK client is async: use arun() or aask()")
        return self._read(raw)

    async def acomplete(self, request: Request) -> Reply:
        budget = current_budget() or Budget(seconds=None)
        with self._model_errors():
            raw = await budget.acall(self._sdk.prepare(request, asynchronous=True))
        return self._read(raw)

    def _read(self, raw: Any) -> Reply:
        if isinstance(reply := self._sdk.read(raw), Failure):
            raise ModelError(reply)
        return reply

    @contextmanager
    def _model_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if failure := self._sdk.failure(error):
                raise ModelError(failure) from error
            raise


class ChatModel(_SdkModel):
    """OpenAI Chat Completions, from an `OpenAI` or `AsyncOpenAI` client."""

    _api = "chat"


class ResponsesModel(_SdkModel):
    """OpenAI Responses, from an `OpenAI` or `AsyncOpenAI` client."""

    _api = "responses"


class AnthropicModel(_SdkModel):
    """Anthropic Messages, from an `Anthropic` or `AsyncAnthropic` client."""

    _api = "anthropic"


class GeminiModel(_SdkModel):
    """Gemini, from a `google.genai.Client`. `options` are fields of `GenerateContentConfig`."""

    _api, _calls = "gemini", GeminiCalls
