"""Gemini generateContent, on the Developer API and on Vertex."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from loopsim.messages import (
    ErrorKind,
    Failure,
    Reply,
    Request,
    StopReason,
    ToolCall,
    ToolSpec,
    Usage,
)
from loopsim.wire.api import BUDGET_MESSAGE, UNKNOWN_LABEL, Api, Call, tool_spec
from loopsim.wire.history import History, Memory
from loopsim.wire.jsontext import (
    Json,
    WireError,
    count,
    dump_text,
    expect,
    media_of,
    object_arguments,
    optional,
    required,
)
from loopsim.wire.reader import StreamReader
from loopsim.wire.writer import StreamWriter

CONTINUATION = "continuationToken"
_LABELS = {
    StopReason.TOOL_CALLS: "STOP",
    StopReason.COMPLETE: "STOP",
    StopReason.PAUSE: "CONTINUATION",
    StopReason.CUT_OFF: "MAX_TOKENS",
    StopReason.REFUSAL: "SAFETY",
    StopReason.UNKNOWN: UNKNOWN_LABEL.upper(),
}
_STOPS = {label: stop for stop, label in _LABELS.items()}
_BLOCKED = re.compile("SAFETY|RECITATION|BLOCK|PROHIBITED|SPII|MODEL_ARMOR|ESCALATION|PUP_LIMITED")
_NUMBERED_LABELS = {1: "STOP", 2: "MAX_TOKENS", 3: "SAFETY", 4: "RECITATION"}
_NUMBERED_TYPES = dict(enumerate(("string", "number", "integer", "boolean", "array", "object"), 1))
_EXHAUSTED = "You exceeded your current quota, please check your plan and billing details."
_ERRORS = {
    ErrorKind.SERVER: (500, "INTERNAL", "An internal error has occurred."),
    ErrorKind.OVERLOADED: (503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
    ErrorKind.RATE_LIMIT: (
        429,
        "RESOURCE_EXHAUSTED",
        "Resource exhausted. Please try again later.",
    ),
    ErrorKind.QUOTA: (429, "RESOURCE_EXHAUSTED", _EXHAUSTED),
    ErrorKind.BUDGET: (429, "RESOURCE_EXHAUSTED", BUDGET_MESSAGE),
    ErrorKind.BAD_KEY: (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
    ErrorKind.CONTEXT_OVERFLOW: (
        400,
        "INVALID_ARGUMENT",
        "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576).",
    ),
    ErrorKind.INVALID_REQUEST: (400, "INVALID_ARGUMENT", "Request contains an invalid argument."),
    ErrorKind.NOT_FOUND: (404, "NOT_FOUND", "The model is not found."),
}
_DETAILS: dict[ErrorKind, tuple[str, Json]] = {
    ErrorKind.BAD_KEY: ("ErrorInfo", {"reason": "API_KEY_INVALID", "domain": "googleapis.com"}),
    ErrorKind.QUOTA: (
        "QuotaFailure",
        {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]},
    ),
}
_COUNT_MISMATCH = (
    "Please ensure that the number of function response parts is equal to the number of function "
    "call parts of the function call turn."
)


@lru_cache(maxsize=256)
def _camel_case(name: str) -> str:
    return re.sub("_([a-z])", lambda match: match[1].upper(), name)


def _fields(source: Any, name: str) -> Json:
    """A protobuf message, whose fields may be spelt in either case."""
    return {_camel_case(key): value for key, value in expect(source or {}, dict, name).items()}


def _repeated(source: Json, key: str) -> list[Any]:
    """A repeated field, which may be given as its one element."""
    return [source[key]] if isinstance(source.get(key), dict) else optional(source, key, list)


def _parts(content: Json) -> list[Json]:
    return [_fields(part, "parts") for part in _repeated(content, "parts")]


def _text(parts: Iterable[Json]) -> str:
    return "".join(optional(part, "text", str) for part in parts if not part.get("thought"))


def _json_schema(source: Any) -> Json:
    """Ordinary JSON Schema for one in Gemini's OpenAPI dialect."""
    schema = {key: value for key, value in _fields(source, "schema").items() if value is not None}
    schema.pop("propertyOrdering", None)
    kind = schema.pop("type", None)
    kind = kind.lower() if isinstance(kind, str) else _NUMBERED_TYPES.get(count(kind))
    if kind and kind != "type_unspecified":
        schema["type"] = [kind, "null"] if schema.get("nullable") else kind
    schema.pop("nullable", None)
    for key, value in list(schema.items()):
        if key in ("properties", "defs"):
            inner = {name: _json_schema(child) for name, child in schema.pop(key).items()}
            schema["$defs" if key == "defs" else key] = inner
        elif key == "ref":
            schema["$ref"] = schema.pop(key).replace("#/defs/", "#/$defs/")
        elif key == "anyOf":
            schema[key] = [_json_schema(child) for child in value]
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            schema[key] = _json_schema(value)
        elif key.startswith(("min", "max")) and isinstance(value, str):
            schema[key] = int(value)  # protobuf writes 64-bit integers as strings
    return schema


def _schema_in(source: Json, plain_key: str, dialect_key: str) -> Json | None:
    if source.get(dialect_key):
        return _json_schema(source[dialect_key])
    return optional(source, plain_key, dict) or None


def _read_call(source: Json, unnamed: str) -> ToolCall:
    arguments = dump_text(optional(source, "args", dict))
    return ToolCall(
        optional(source, "id", str) or unnamed, required(source, "name", str), arguments
    )


def _result_text(response: Any) -> str:
    """A result is always an object; clients wrap plain text in one with a single key."""
    if isinstance(response, dict) and len(response) == 1:
        [(key, value)] = response.items()
        if isinstance(value, str) and key in ("result", "output", "content", "return_value"):
            return value
    return dump_text(response)


def _write_usage(usage: Usage) -> Json:
    counts = {
        "promptTokenCount": usage.input_tokens,
        "candidatesTokenCount": usage.output_tokens - usage.reasoning_tokens,
        "thoughtsTokenCount": usage.reasoning_tokens,
        "cachedContentTokenCount": usage.cached_tokens,
        "totalTokenCount": usage.total,
    }
    return {key: tokens for key, tokens in counts.items() if tokens}


class GeminiReader(StreamReader):
    def __init__(self) -> None:
        super().__init__()
        self._parts: list[Json] = []
        self._token: Json = {}

    def read_document(self, document: Json) -> None:
        self.read_event(document)
        self.ended = self.ended or "candidates" in document or "usageMetadata" in document

    def read_event(self, event: Json) -> None:
        self.identify(event, "responseId", "modelVersion")
        prompt, tool_prompt, output, thoughts, cached = (
            count(event, "usageMetadata", f"{key}TokenCount")
            for key in ("prompt", "toolUsePrompt", "candidates", "thoughts", "cachedContent")
        )
        self.note_usage(Usage(prompt + tool_prompt, output + thoughts, cached, 0, thoughts))
        if blocked := optional(event, "promptFeedback", dict).get("blockReason"):
            self.label = f"BLOCKED:{blocked}"
        for candidate in optional(event, "candidates", list):
            if not candidate.get("index"):
                self._parts += _parts(optional(candidate, "content", dict))
                if token := candidate.get(CONTINUATION):
                    self._token = {CONTINUATION: token}
                if label := candidate.get("finishReason"):
                    self.label = _NUMBERED_LABELS.get(label, str(label))
        self.ended = bool(self.label)

    def assemble(self) -> Reply:
        sources = [part["functionCall"] for part in self._parts if part.get("functionCall")]
        calls = tuple(_read_call(call, f"call_{self.id}_{i}") for i, call in enumerate(sources))
        stop = _STOPS.get(self.label or "STOP", StopReason.UNKNOWN)
        if _BLOCKED.search(self.label):
            stop = StopReason.REFUSAL
        elif calls and stop is StopReason.COMPLETE:
            stop = StopReason.TOOL_CALLS
        native = {"role": "model", "parts": list(self._parts), **self._token}
        return Reply(_text(self._parts), calls, stop, native=native)


class GeminiWriter(StreamWriter):
    streams_arguments = False  # a call arrives whole, in the last chunk

    def __init__(self, call: Call, reply: Reply, document: Json) -> None:
        super().__init__(call, reply, document)
        self._is_array = "alt=sse" not in call.http.url
        self._separator = b"["
        if self._is_array:
            self.content_type = "application/json"

    def _frame(self, document: Json) -> bytes:
        if not self._is_array:
            return b"data: %b\r\n\r\n" % to_json(document)
        separator, self._separator = self._separator, b",\r\n"
        return separator + to_json(document)

    def _chunk(self, part: Json) -> bytes:
        candidate = {"content": {"role": "model", "parts": [part]}, "index": 0}
        chunk = {**self.document, "candidates": [candidate]}
        if self.reply.usage:
            so_far = self.usage_after(part["text"]) or Usage(self.reply.usage.input_tokens)
            chunk["usageMetadata"] = _write_usage(so_far)
        return self._frame(chunk)

    def _last(self, document: Json) -> bytes:
        return self._frame(document) + (b"]" if self._is_array else b"")

    def whole(self) -> bytes:
        if not self.reply.running_totals:
            return self.finish()  # a short reply is one chunk
        content = self.document["candidates"][0]["content"]
        parts = content.get("parts", [])
        content["parts"] = [part for part in parts if "text" not in part] or [{"text": ""}]
        text = _text(parts)
        return self.text(text[: len(text) // 2]) + self.text(text[len(text) // 2 :]) + self.finish()

    def text(self, piece: str) -> bytes:
        return self._chunk({"text": piece})

    def reasoning(self, piece: str) -> bytes:
        return self._chunk({"text": piece, "thought": True})

    def finish(self) -> bytes:
        return self._last(self.document)

    def error(self) -> bytes:
        return self._last(self.call.api.write_error(Failure(ErrorKind.OVERLOADED))[1])

    def ping(self) -> bytes:
        return b"\r\n"  # the SDK takes an SSE comment for an error


class GoogleApi(Api):
    """What generateContent and Interactions share."""

    can_pause = True

    def missing_results(self, history: History) -> WireError:
        return WireError(_COUNT_MISMATCH)

    def write_error(
        self, failure: Failure, code: str | None = None, param: str | None = None
    ) -> tuple[int, Json]:
        status, label, usual_message = _ERRORS[failure.kind]
        details = [_DETAILS[failure.kind]] if failure.kind in _DETAILS else []
        if failure.retry_after is not None:
            details.append(("RetryInfo", {"retryDelay": f"{failure.retry_after:.10g}s"}))
        error: Json = {"code": status, "message": failure.message or usual_message, "status": label}
        if details:
            prefix = "type.googleapis.com/google.rpc."
            error["details"] = [{"@type": prefix + kind, **detail} for kind, detail in details]
        return status, {"error": error}


class Gemini(GoogleApi):
    name = "gemini"
    title = "Gemini"
    history_key = "contents"
    reader = GeminiReader
    writer = GeminiWriter

    def serves(self, path: str) -> bool:
        return path.endswith((":generateContent", ":streamGenerateContent"))

    def read_settings(self, url: str, body: Json) -> Request:
        body = _fields(body, "body")
        config = _fields(body.get("generationConfig"), "generationConfig")
        tool_config = _fields(body.get("toolConfig"), "toolConfig")
        calling = _fields(tool_config.get("functionCallingConfig"), "functionCallingConfig")
        mode = str(calling.get("mode") or "").upper()
        forces, names = mode in ("ANY", "2"), optional(calling, "allowedFunctionNames", list)
        schema = _schema_in(config, "responseJsonSchema", "responseSchema")
        if schema is None and config.get("responseMimeType") == "application/json":
            schema = {"type": "object"}
        model, _, method = (
            url.partition("?")[0].rpartition("/")[2].replace("%3A", ":").partition(":")
        )
        return Request(
            messages=(),
            system=_text(_parts(optional(body, "systemInstruction", dict))),
            tool_choice="none" if mode in ("NONE", "3") else "required" if forces else "auto",
            forced_tool=expect(names[0], str, "name") if forces and len(names) == 1 else None,
            output_schema=schema,
            model=model,
            stream=method.startswith("stream"),
            max_tokens=count(config, "maxOutputTokens") or None,
        )

    def items(self, body: Json) -> list[Any]:
        if contents := _repeated(body, "contents"):
            return contents
        raise WireError("* GenerateContentRequest.contents: contents is not specified")

    def raw_tools(self, body: Json) -> list[Any]:
        tools = [_fields(tool, "tools") for tool in _repeated(body, "tools")]
        return [function for tool in tools for function in _repeated(tool, "functionDeclarations")]

    def read_tool(self, tool: Json) -> Iterable[ToolSpec]:
        tool = _fields(tool, "functionDeclarations")
        yield tool_spec(tool, _schema_in(tool, "parametersJsonSchema", "parameters"))

    def read_item(self, item: Json, history: History, memory: Memory) -> None:
        parts = _parts(item)
        sources = [part["functionCall"] for part in parts if part.get("functionCall")]
        if sources or item.get("role") == "model":
            # Neighbouring contents of one role count as one turn, as real traffic shows.
            if history.turn is None:
                self.require_results(history)
            calls = memory.with_ids([_read_call(source, "") for source in sources], history)
            history.add_assistant(_text(parts), calls)
            return
        results = [part["functionResponse"] for part in parts if part.get("functionResponse")]
        if results and not history.last_calls:
            message = "function response turn comes immediately after a function call turn."
            history.reject(WireError(f"Please ensure that {message}"))
        elif len(results) > len(history.unanswered) and not _repeats_an_id(history.last_calls):
            history.reject(WireError(_COUNT_MISMATCH))
        for result in results:
            response = result.get("response")
            is_error = isinstance(response, dict) and bool(response.get("error"))
            call_id = history.answered(optional(result, "id", str), result.get("name"))
            media = media_of(_parts(result))
            history.add_result(call_id, _result_text(response), media, is_error=is_error)
        text, media = _text(parts), media_of(parts)
        if text or media or not results:
            history.add_user(text, media)

    def write_reply(self, call: Call, reply: Reply) -> Json:
        parts: list[Json] = [{"text": reply.text}] if reply.text else []
        label = _LABELS[reply.stop]
        for tool_call in reply.tool_calls:
            if (arguments := object_arguments(tool_call.arguments)) is not None:
                function = {"id": tool_call.id, "name": tool_call.name, "args": arguments}
                parts.append({"functionCall": function})
            elif label == "STOP":  # the API withholds a call that it cannot parse
                label = "MALFORMED_FUNCTION_CALL"
        content = {"role": "model", "parts": parts} if parts else {"role": "model"}
        candidate: Json = {"content": content, "finishReason": label, "index": 0}
        if reply.stop is StopReason.REFUSAL:
            rating = {"category": "HARM_CATEGORY_DANGEROUS_CONTENT", "probability": "HIGH"}
            candidate |= {"content": {}, "safetyRatings": [{**rating, "blocked": True}]}
        elif reply.stop is StopReason.PAUSE:
            candidate[CONTINUATION] = base64.b64encode(reply.id.encode()).decode()
        document = {"candidates": [candidate], "modelVersion": reply.model, "responseId": reply.id}
        return {**document, "usageMetadata": _write_usage(reply.usage)} if reply.usage else document

    def remember(self, call: Call, reply: Reply, document: Json, memory: Memory) -> None:
        memory.note_ids(reply.tool_calls, call.history)


def _repeats_an_id(calls: Sequence[ToolCall]) -> bool:
    """Gemini pairs by position, so it does not mind; then ids cannot count the calls."""
    return len({call.id for call in calls}) < len(calls)
