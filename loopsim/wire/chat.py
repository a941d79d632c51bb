"""OpenAI Chat Completions, as OpenAI, Azure and compatible hosts speak it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

from loopsim.messages import ErrorKind, Failure, Reply, Request, StopReason, ToolCall, ToolSpec
from loopsim.wire.api import (
    CREATED_AT,
    REFUSAL_TEXT,
    UNKNOWN_LABEL,
    Call,
    tool_spec,
)
from loopsim.wire.history import History, Memory
from loopsim.wire.jsontext import (
    Json,
    WireError,
    count,
    media_of,
    object_arguments,
    optional,
    required,
    text_of,
)
from loopsim.wire.openai import OpenAiApi, read_common, read_usage, write_usage
from loopsim.wire.reader import StreamReader
from loopsim.wire.writer import StreamWriter, data_event

_LABELS = {
    StopReason.REFUSAL: "stop",
    StopReason.COMPLETE: "stop",
    StopReason.TOOL_CALLS: "tool_calls",
    StopReason.CUT_OFF: "length",
    StopReason.PAUSE: "pause_turn",  # what gateways pass through from Anthropic
    StopReason.UNKNOWN: UNKNOWN_LABEL,
}
_STOPS = {label: stop for stop, label in _LABELS.items()} | {
    "eos": StopReason.COMPLETE,
    "model_length": StopReason.CUT_OFF,
    "function_call": StopReason.TOOL_CALLS,
    "content_filter": StopReason.REFUSAL,
}
_USAGE_KEYS = ("prompt_tokens", "completion_tokens")


def read_call(call: Json) -> ToolCall:
    if "custom" in call:
        function, arguments = required(call, "custom", dict), "input"
    else:
        function, arguments = required(call, "function", dict), "arguments"
    name = required(function, "name", str)
    return ToolCall(required(call, "id", str), name, optional(function, arguments, str))


def write_call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _uses_functions(body: Json) -> bool:
    """Whether the request is in the deprecated dialect, with one call a turn and no ids."""
    return bool(body.get("functions")) and not body.get("tools")


def _is_another(call_id: str, function: Json, known: Json, arguments: list[str]) -> bool:
    """Some hosts number every call 0, and some give them no ids either."""
    if call_id:
        return bool(call_id != known["id"])
    return bool(function.get("arguments")) and object_arguments("".join(arguments)) is not None


class ChatReader(StreamReader):
    def __init__(self) -> None:
        super().__init__()
        self._texts: dict[str, list[str]] = {"content": [], "refusal": [], "reasoning_content": []}
        self._calls: list[tuple[Json, list[str]]] = []
        self._reasoning: list[Json] = []  # OpenRouter's, which has to go back as it came
        self._by_index: dict[int, tuple[Json, list[str]]] = {}

    def read_document(self, document: Json) -> None:
        self.read_event(document)
        self.ended = "choices" in document

    def read_event(self, event: Json) -> None:
        self.identify(event)
        self.usage = read_usage(event.get("usage"), *_USAGE_KEYS) or self.usage
        for choice in optional(event, "choices", list):
            if choice.get("index"):
                continue
            delta = choice.get("delta") or choice.get("message") or {}
            for key, pieces in self._texts.items():
                pieces.append(text_of(delta.get(key)))
            self._texts["content"].append(optional(choice, "text", str))
            for position, call in enumerate(optional(delta, "tool_calls", list)):
                self._read_call_piece(call if "delta" in choice else {**call, "index": position})
            for detail in optional(delta, "reasoning_details", list):
                self._read_reasoning(detail)
            if delta.get("function_call"):
                self._read_call_piece({"function": delta["function_call"]})
            self.label = optional(choice, "finish_reason", str) or self.label
            self.ended = self.ended or bool(self.label)

    def read_sentinel(self) -> None:
        self.ended = True

    def _read_reasoning(self, piece: Json) -> None:
        last = self._reasoning[-1] if self._reasoning else {}
        goes_on = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if last and goes_on and "data" not in piece and not last.get("signature"):
            for key in piece.keys() & {"text", "summary", "signature"}:
                last[key] = (last.get(key) or "") + (piece[key] or "")
        else:
            self._reasoning.append(dict(piece))

    def _read_call_piece(self, piece: Json) -> None:
        index, call_id = count(piece, "index"), optional(piece, "id", str)
        function = piece.get("function") or piece.get("custom") or {}
        known = self._by_index.get(index)
        if known is None or (function.get("name") and _is_another(call_id, function, *known)):
            known = self._by_index[index] = ({"name": "", **piece, "id": call_id}, [])
            self._calls.append(known)
        known[0]["name"] = known[0]["name"] or optional(function, "name", str)
        known[1].append(optional(function, "arguments", str) or optional(function, "input", str))

    def assemble(self) -> Reply:
        texts = {key: "".join(pieces) for key, pieces in self._texts.items()}
        calls = tuple(ToolCall(c["id"], c["name"], "".join(pieces)) for c, pieces in self._calls)
        stop = _STOPS.get(self.label or ("tool_calls" if calls else "stop"), StopReason.UNKNOWN)
        native: Json = {"role": "assistant", "content": "", **{k: v for k, v in texts.items() if v}}
        if self._reasoning:
            native["reasoning_details"] = self._reasoning
        if calls:
            native["tool_calls"] = [
                write_call(call) | {k: v for k, v in raw.items() if k == "extra_content"}
                for call, (raw, _) in zip(calls, self._calls, strict=True)
            ]
        stop = StopReason.REFUSAL if texts["refusal"] else stop
        return Reply(texts["content"] or texts["refusal"], calls, stop, native=native)


class ChatWriter(StreamWriter):
    _index = -1

    def chunk(self, **fields: Any) -> bytes:
        head = {key: self.document[key] for key in ("id", "created", "model")}
        return data_event({**head, "object": "chat.completion.chunk", **fields})

    def delta(self, delta: Json, piece: str = "", label: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": label}
        if (usage := self.usage_after(piece)) and self.call.api.reports_usage(self.call):
            return self.chunk(choices=[choice], usage=write_usage(usage, *_USAGE_KEYS))
        return self.chunk(choices=[choice])

    def _call_delta(self, call: Json, piece: str) -> bytes:
        if _uses_functions(self.call.fields):
            return b"" if self._index else self.delta({"function_call": call["function"]}, piece)
        return self.delta({"tool_calls": [{"index": self._index, **call}]}, piece)

    def start(self) -> bytes:
        has_content = self.document["choices"][0]["message"]["content"] is not None
        return self.delta({"role": "assistant", "content": "" if has_content else None})

    def text(self, piece: str) -> bytes:
        key = "refusal" if self.reply.stop is StopReason.REFUSAL else "content"
        return self.delta({key: piece}, piece)

    def open_call(self, call: ToolCall) -> bytes:
        self._index += 1
        return self._call_delta(write_call(ToolCall(call.id, call.name, "")), call.name)

    def arguments(self, piece: str) -> bytes:
        return self._call_delta({"function": {"arguments": piece}}, piece)

    def finish(self) -> bytes:
        choice = self.document["choices"][0]
        events = b""
        if self.reply.stop is StopReason.REFUSAL and not self.reply.text and "message" in choice:
            events += self.text(REFUSAL_TEXT)
        events += self.delta({}, label=choice["finish_reason"])
        if self.reply.usage and self.call.api.reports_usage(self.call):
            events += self.chunk(choices=[], usage=self.document["usage"])
        return events + b"data: [DONE]\n\n"

    def error(self) -> bytes:
        return data_event(self.call.api.write_error(Failure(ErrorKind.SERVER))[1])


class Chat(OpenAiApi):
    name = "chat"
    title = "OpenAI Chat Completions"
    history_key = "messages"
    id_prefix = "chatcmpl-"
    reader: ClassVar[type[StreamReader]] = ChatReader
    writer: ClassVar[type[StreamWriter]] = ChatWriter
    overflow_message = (
        "This model's maximum context length is 128000 tokens. However, your messages resulted "
        "in 131072 tokens. Please reduce the length of the messages."
    )

    def reports_usage(self, call: Call) -> bool:
        options = call.fields.get("stream_options")
        asked = isinstance(options, dict) and options.get("include_usage")
        return not call.request.stream or bool(asked)

    def serves(self, path: str) -> bool:
        return path.endswith("/chat/completions")

    def read_settings(self, url: str, body: Json) -> Request:
        return read_common(
            body,
            system="",
            choice=body.get("tool_choice") or body.get("function_call"),
            output=optional(body, "response_format", dict),
            limit=count(body, "max_completion_tokens") or count(body, "max_tokens"),
        )

    def raw_tools(self, body: Json) -> list[Any]:
        if _uses_functions(body):
            return [{"function": function} for function in optional(body, "functions", list)]
        return super().raw_tools(body)

    def read_tool(self, tool: Json) -> Iterable[ToolSpec]:
        if tool.get("type", "function") == "function":
            function = required(tool, "function", dict)
            yield tool_spec(function, function.get("parameters"))

    def read_item(self, item: Json, history: History, memory: Memory) -> None:
        role, text = required(item, "role", str), text_of(item.get("content"))
        if role == "tool":
            call_id = required(item, "tool_call_id", str) or history.answered("", item.get("name"))
            if not history.just_called(call_id):
                history.reject(_orphan_result(call_id, history))
            history.add_result(call_id, text, media_of(item.get("content")))
            return
        if role == "function":
            history.add_result(history.last_calls[0].id if history.last_calls else "", text)
            return
        self.require_results(history)
        history.close_turn()
        history.last_calls = ()
        if role == "assistant":
            calls = [read_call(call) for call in optional(item, "tool_calls", list)]
            if legacy := not calls and item.get("function_call"):
                calls = [read_call({"id": "", "function": legacy})]
            text = text or optional(item, "refusal", str)
            history.add_assistant(text, memory.with_ids(calls, history))
            if legacy:
                history.unanswered.clear()
        elif role == "user":
            history.add_user(text, media_of(item.get("content")))
        elif role in ("system", "developer"):
            history.add_system(text)
        else:
            raise WireError(
                f"Invalid value: '{role}'. Supported values are: 'system', 'assistant', 'user', "
                "'function', 'tool', and 'developer'.",
                code="invalid_value",
                param=f"messages[{history.index}].role",
            )

    def missing_results(self, history: History) -> WireError:
        return WireError(
            "An assistant message with 'tool_calls' must be followed by tool messages responding "
            "to each 'tool_call_id'. The following tool_call_ids did not have response messages: "
            + ", ".join(history.unanswered),
            param="messages",
        )

    def write_reply(self, call: Call, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": None, "refusal": None, "annotations": []}
        if reply.stop is StopReason.REFUSAL:
            message["refusal"] = reply.text or REFUSAL_TEXT
        elif reply.text or not reply.tool_calls:
            message["content"] = reply.text or (None if reply.stop is StopReason.TOOL_CALLS else "")
        label = _LABELS[reply.stop]
        if reply.tool_calls and _uses_functions(call.fields):
            message["function_call"] = write_call(reply.tool_calls[0])["function"]
            label = label.replace("tool_calls", "function_call")
        elif reply.tool_calls:
            message["tool_calls"] = [write_call(tool_call) for tool_call in reply.tool_calls]
        document = {
            "id": reply.id,
            "object": "chat.completion",
            "created": CREATED_AT,
            "model": reply.model,
            "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": label}],
        }
        if reply.usage:
            document["usage"] = write_usage(reply.usage, *_USAGE_KEYS)
        return document

    def remember(self, call: Call, reply: Reply, document: Json, memory: Memory) -> None:
        if reply.tool_calls and _uses_functions(call.fields):
            memory.note_ids(reply.tool_calls[:1], call.history)


def _orphan_result(call_id: str, history: History) -> WireError:
    if history.last_calls:
        return WireError(
            f"Invalid parameter: 'tool_call_id' of '{call_id}' not found in 'tool_calls' of "
            "previous message.",
            param=f"messages.[{history.index}].tool_call_id",
        )
    return WireError(
        "Invalid parameter: messages with role 'tool' must be a response to a preceeding message "
        "with 'tool_calls'.",
        param=f"messages.[{history.index}].role",
    )
