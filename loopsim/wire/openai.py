"""What OpenAI's two APIs share: errors, tool choice and output formats."""

from __future__ import annotations

from typing import Any, ClassVar

from loopsim.messages import ErrorKind, Failure, JsonSchema, Request, Usage
from loopsim.wire.api import BUDGET_MESSAGE, Api
from loopsim.wire.jsontext import Json, count, expect, optional

_INVALID = "invalid_request_error"
_ERRORS: dict[ErrorKind, tuple[int, str, str | None, str]] = {
    ErrorKind.SERVER: (
        500,
        "server_error",
        None,
        "The server had an error while processing your request. Sorry about that!",
    ),
    ErrorKind.OVERLOADED: (
        503,
        "server_error",
        "server_is_overloaded",
        "Our servers are currently overloaded. Please try again later.",
    ),
    ErrorKind.RATE_LIMIT: (
        429,
        "requests",
        "rate_limit_exceeded",
        "Rate limit reached on requests per min (RPM). Please try again later.",
    ),
    ErrorKind.QUOTA: (
        429,
        "insufficient_quota",
        "insufficient_quota",
        "You exceeded your current quota, please check your plan and billing details.",
    ),
    ErrorKind.BUDGET: (429, "budget_exceeded", "budget_exceeded", BUDGET_MESSAGE),
    ErrorKind.BAD_KEY: (401, _INVALID, "invalid_api_key", "Incorrect API key provided."),
    ErrorKind.CONTEXT_OVERFLOW: (400, _INVALID, "context_length_exceeded", ""),
    ErrorKind.INVALID_REQUEST: (400, _INVALID, None, "Invalid request."),
    ErrorKind.NOT_FOUND: (
        404,
        _INVALID,
        "model_not_found",
        "The model does not exist or you do not have access to it.",
    ),
}


class OpenAiApi(Api):
    overflow_message: ClassVar[str]
    plain_error_key: ClassVar[str] = ""  # for related APIs whose errors are only a message

    def write_error(
        self, failure: Failure, code: str | None = None, param: str | None = None
    ) -> tuple[int, Json]:
        status, kind, usual_code, usual_message = _ERRORS[failure.kind]
        if failure.kind is ErrorKind.CONTEXT_OVERFLOW:
            usual_message, param = self.overflow_message, self.history_key
        message = failure.message or usual_message
        if self.plain_error_key:  # with no code, only the status tells a quota from a rate limit
            return 402 if failure.kind is ErrorKind.QUOTA else status, {
                self.plain_error_key: message
            }
        error = {"message": message, "type": kind, "param": param, "code": code or usual_code}
        return status, {"error": error}


def read_common(body: Json, *, system: str, choice: Any, output: Json, limit: int) -> Request:
    forced = None
    if isinstance(choice, dict):
        # Chat nests the details under the name of the type; Responses does not.
        details = optional(choice, optional(choice, "type", str), dict) or choice
        forced = optional(details, "name", str) or None
        allowed = optional(details, "tools", list)
        choice = "required" if forced else details.get("mode")
        if choice == "required" and len(allowed) == 1:
            forced = optional(allowed[0].get("function", allowed[0]), "name", str) or None
    return Request(
        messages=(),
        system=system,
        tool_choice="none" if choice == "none" else "required" if choice == "required" else "auto",
        forced_tool=forced,
        output_schema=_output_schema(output),
        model=optional(body, "model", str),
        stream=bool(body.get("stream")),
        max_tokens=limit or None,
    )


def _output_schema(output: Json) -> JsonSchema | None:
    if output.get("type") not in ("json_schema", "json_object"):
        return None
    schema = (optional(output, "json_schema", dict) or output).get("schema")
    return expect(schema, dict, "schema") if schema else {"type": "object"}


def read_usage(usage: Any, input_key: str, output_key: str) -> Usage | None:
    taken_in, output = count(usage, input_key), count(usage, output_key)
    # Some hosts leave reasoning out of the output, so that only the total shows it.
    on_top = max(0, count(usage, "total_tokens") - taken_in - output)
    found = Usage(
        taken_in,
        output + on_top,
        count(usage, f"{input_key}_details", "cached_tokens"),
        count(usage, f"{input_key}_details", "cache_write_tokens"),
        count(usage, f"{output_key}_details", "reasoning_tokens") or on_top,
    )
    return found if found.total else None


def write_usage(usage: Usage, input_key: str, output_key: str) -> Json:
    return {
        input_key: usage.input_tokens,
        output_key: usage.output_tokens,
        "total_tokens": usage.total,
        f"{input_key}_details": {
            "cached_tokens": usage.cached_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        f"{output_key}_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
