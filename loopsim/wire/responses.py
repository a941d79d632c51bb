"""OpenAI Responses."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from loopsim.messages import ErrorKind, Failure, Reply, Request, StopReason, ToolCall, ToolSpec
from loopsim.wire.api import (
    CREATED_AT,
    REFUSAL_TEXT,
    UNKNOWN_LABEL,
    Call,
    tool_spec,
)
from loopsim.wire.context import ContextRules, responses_rules
from loopsim.wire.failures import read_failure
from loopsim.wire.history import History, Memory, StoredTurn
from loopsim.wire.jsontext import (
    Json,
    WireError,
    as_text,
    count,
    media_of,
    optional,
    required,
    text_of,
)
from loopsim.wire.openai import OpenAiApi, read_common, read_usage, write_usage
from loopsim.wire.reader import StreamReader
from loopsim.wire.writer import StreamWriter, named_event

OVER_WEBSOCKET = "x-loopsim-websocket"  # a header: such a connection remembers even if not to store
_INCOMPLETE = {
    StopReason.CUT_OFF: "max_output_tokens",
    StopReason.PAUSE: "pause_turn",
    StopReason.UNKNOWN: UNKNOWN_LABEL,
}
_STOPS = {f"incomplete:{reason}": stop for stop, reason in _INCOMPLETE.items()} | {
    "incomplete:content_filter": StopReason.REFUSAL,
    "incomplete:max_messages": StopReason.CUT_OFF,
    "incomplete:reasoning_deadline_exceeded": StopReason.CUT_OFF,
    "completed": StopReason.COMPLETE,
}
_USAGE_KEYS = ("input_tokens", "output_tokens")
# Items that the client must run, and the field that holds their arguments.
_CALL_ITEMS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "computer_call": "action",
    "local_shell_call": "action",
    "shell_call": "action",
    "apply_patch_call": "operation",
}
_RESULT_ITEMS = {f"{kind}_output" for kind in _CALL_ITEMS}
_PASSING_FAILURES = (None, "server_error", "rate_limit_exceeded", "server_is_overloaded")


def _read_call(item: Json) -> ToolCall:
    name = optional(item, "name", str) or item["type"].removesuffix("_call")
    arguments = as_text(item.get("actions") or item.get(_CALL_ITEMS[item["type"]]))
    return ToolCall(required(item, "call_id", str), name, arguments)


def _conversation_id(body: Json) -> str:
    named = body.get("conversation")
    return optional(named, "id", str) if isinstance(named, dict) else str(named or "")


def _message_item(reply: Reply, text: str) -> Json:
    part: Json = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    if reply.stop is StopReason.REFUSAL:
        part = {"type": "refusal", "refusal": text}
    return _item(reply, "msg", type="message", role="assistant", content=[part])


def _call_item(call: Call, reply: Reply, index: int, tool_call: ToolCall) -> Json:
    fields = {"call_id": tool_call.id, "name": tool_call.name, "arguments": tool_call.arguments}
    for tool in call.fields.get("tools") or ():
        if tool.get("type") == "namespace" and any(
            inner.get("name") == tool_call.name for inner in tool.get("tools") or ()
        ):
            fields["namespace"] = tool.get("name")
    return _item(reply, "fc", str(index), type="function_call", **fields)


def _item(reply: Reply, prefix: str, suffix: str = "", /, **fields: Any) -> Json:
    status = "incomplete" if reply.stop is StopReason.CUT_OFF else "completed"
    return {"id": reply.id.replace("resp", prefix, 1) + suffix, "status": status, **fields}


class ResponsesReader(StreamReader):
    def __init__(self) -> None:
        super().__init__()
        self._items: dict[int, Json] = {}
        self._deltas: dict[int, list[str]] = {}

    def read_document(self, document: Json) -> None:
        self.identify(document)
        self.ended = "output" in document
        self.usage = read_usage(document.get("usage"), *_USAGE_KEYS)
        self.label = optional(document, "status", str) or "completed"
        if reason := optional(document, "incomplete_details", dict).get("reason"):
            self.label = f"incomplete:{reason}"
        if self.label == "failed":
            error = optional(document, "error", dict)
            status = 200 if error.get("code") in _PASSING_FAILURES else 400
            self.failure = read_failure(status, {}, error or "The response failed.")
        if output := optional(document, "output", list):
            self._items, self._deltas = dict(enumerate(output)), {}

    def read_event(self, event: Json) -> None:
        kind, index = event["type"].removeprefix("response."), count(event, "output_index")
        if kind in ("completed", "incomplete", "failed"):
            self.read_document({"status": kind, "output": [], **event["response"]})
        elif kind == "created":
            self.identify(event["response"])
        elif kind in ("output_item.added", "output_item.done"):
            self._items[index] = event["item"]
            self._deltas.pop(index, None)
        elif kind in ("output_text.delta", "refusal.delta", "function_call_arguments.delta"):
            self._items.setdefault(index, {"type": "message"})
            self._deltas.setdefault(index, []).append(required(event, "delta", str))

    def assemble(self) -> Reply:
        texts, calls = [], []
        stop = _STOPS.get(self.label, StopReason.UNKNOWN)
        # A call that comes with its result was run by the server.
        done = {i.get("call_id") for i in self._items.values() if i.get("type") in _RESULT_ITEMS}
        for index, item in self._items.items():
            streamed = "".join(self._deltas.get(index, ()))
            if item.get("type") in _CALL_ITEMS and item.get("call_id") not in done:
                calls.append(_read_call({**item, "arguments": streamed} if streamed else item))
            elif item.get("type") == "message":
                parts = optional(item, "content", list)
                texts.append(streamed or "".join(text_of([part]) for part in parts))
                if any(part.get("type") == "refusal" for part in parts):
                    stop = StopReason.REFUSAL
        if calls and stop is StopReason.COMPLETE:
            stop = StopReason.TOOL_CALLS
        return Reply("".join(texts), tuple(calls), stop, native=list(self._items.values()))


class ResponsesWriter(StreamWriter):
    _sequence = -1
    _index = -1
    _calls = 0
    _open: Json | None = None  # the item being streamed, in its finished form

    def _event(self, name: str, /, **fields: Any) -> bytes:
        self._sequence += 1
        return named_event(f"response.{name}", sequence_number=self._sequence, **fields)

    def _item_event(self, name: str, /, **fields: Any) -> bytes:
        item_id = self._open["id"] if self._open else ""
        return self._event(name, item_id=item_id, output_index=self._index, **fields)

    def _open_item(self, item: Json, **empty: Any) -> bytes:
        closing = self._close_item()
        self._open, self._index = item, self._index + 1
        opening = {**item, "status": "in_progress", **empty}
        return closing + self._event("output_item.added", output_index=self._index, item=opening)

    def _close_item(self) -> bytes:
        item, events = self._open, b""
        if item is None:
            return events
        if item["type"] == "function_call":
            done = {"arguments": item["arguments"], "name": item["name"]}
            events = self._item_event("function_call_arguments.done", **done)
        for part in item.get("content", ()):
            done = {key: part[key] for key in ("text", "logprobs", "refusal") if key in part}
            events += self._item_event(f"{part['type']}.done", content_index=0, **done)
            events += self._item_event("content_part.done", content_index=0, part=part)
        return events + self._event("output_item.done", output_index=self._index, item=item)

    def _snapshot(self, status: str, **fields: Any) -> Json:
        blank: Json = {"output": [], "usage": None, "incomplete_details": None}
        return {**self.document, **blank, "status": status, **fields}

    def start(self) -> bytes:
        response = self._snapshot("in_progress")
        events = [self._event(name, response=response) for name in ("created", "in_progress")]
        if self.call.compacts:
            events.append(self._open_item(self.document["output"][0]))
        return b"".join(events)

    def text(self, piece: str) -> bytes:
        events, empty = b"", _message_item(self.reply, "")["content"][0]
        if self._open is None or self._open["type"] != "message":
            events = self._open_item(_message_item(self.reply, piece), content=[])
            events += self._item_event("content_part.added", content_index=0, part=empty)
        name = f"{empty['type']}.delta"
        return events + self._item_event(name, content_index=0, delta=piece, logprobs=[])

    def reasoning(self, piece: str) -> bytes:
        events = b""
        if self._open is None or self._open["type"] != "reasoning":
            part = {"type": "summary_text", "text": ""}
            events = self._open_item(_item(self.reply, "rs", type="reasoning", summary=[]))
            events += self._item_event("reasoning_summary_part.added", summary_index=0, part=part)
        name = "reasoning_summary_text.delta"
        return events + self._item_event(name, summary_index=0, delta=piece)

    def open_call(self, call: ToolCall) -> bytes:
        self._calls += 1
        item = _call_item(self.call, self.reply, self._calls - 1, call)
        return self._open_item(item, arguments="")

    def arguments(self, piece: str) -> bytes:
        return self._item_event("function_call_arguments.delta", delta=piece)

    def finish(self) -> bytes:
        events = b""
        for item in self.document["output"][self._index + 1 :]:  # a message with no text of ours
            events += self.text(text_of(item["content"]))
        events += self._close_item()
        return events + self._event(self.document["status"], response=self.document)

    def error(self) -> bytes:
        message = self.call.api.write_error(Failure(ErrorKind.SERVER))[1]["error"]["message"]
        error = {"code": "server_error", "message": message}
        return self._event("failed", response=self._snapshot("failed", error=error))


class Responses(OpenAiApi):
    name = "responses"
    title = "OpenAI Responses"
    history_key = "input"
    id_prefix = "resp_"
    reader = ResponsesReader
    writer = ResponsesWriter
    overflow_message = (
        "Your input exceeds the context window of this model. Please adjust your input and try "
        "again."
    )

    def serves(self, path: str) -> bool:
        return path.endswith("/responses")

    def read_settings(self, url: str, body: Json) -> Request:
        return read_common(
            body,
            system=text_of(body.get("instructions"), "instructions"),
            choice=body.get("tool_choice"),
            output=optional(optional(body, "text", dict), "format", dict),
            limit=count(body, "max_output_tokens"),
        )

    def context_rules(self, body: Json) -> ContextRules:
        return responses_rules(body)

    def items(self, body: Json) -> list[Any]:
        if isinstance(body.get("input"), str):
            return [{"role": "user", "content": body["input"]}]
        continues = any(body.get(key) for key in ("previous_response_id", "conversation", "prompt"))
        if continues or body.get("generate") is False:
            return optional(body, "input", list)
        return required(body, "input", list)

    def read_tool(self, tool: Json) -> Iterable[ToolSpec]:
        if tool.get("type") == "function":
            yield tool_spec(tool, tool.get("parameters"))
        elif tool.get("type") == "namespace":
            yield from self.read_tools(optional(tool, "tools", list))

    def read_item(self, item: Json, history: History, memory: Memory) -> None:
        kind = optional(item, "type", str) or ("message" if "role" in item else "item_reference")
        if kind == "item_reference":
            if stored := memory.items.get(required(item, "id", str)):
                self.read_item(stored, history, memory)
            else:
                history.has_gaps = True
        elif kind == "message":
            role, text = required(item, "role", str), text_of(item.get("content"))
            if role == "assistant":
                history.add_assistant(text)
            elif role in ("system", "developer"):
                history.add_system(text)
            elif role == "user":
                history.add_user(text, media_of(item.get("content")))
            else:
                raise WireError(
                    f"Invalid value: '{role}'. Supported values are: 'assistant', 'system', "
                    "'developer', and 'user'.",
                    code="invalid_value",
                    param=f"input[{history.index}]",
                )
        elif kind in _CALL_ITEMS:
            history.add_assistant(calls=[_read_call(item)])
            if item.get("async"):  # the conversation goes on without its result
                del history.unanswered[item["call_id"]]
        elif kind == "tool_search_call":
            history.may_be_answered |= {optional(item, "call_id", str)}
        elif kind in _RESULT_ITEMS:
            self._read_result(item, history)
        elif kind in ("additional_tools", "tool_search_output"):
            tools = self.read_tools(optional(item, "tools", list))
            history.tool_changes.update((tool.name, tool) for tool in tools)
        elif kind == "compaction":
            history.summarise(memory.summaries.get(optional(item, "encrypted_content", str)))

    def _read_result(self, item: Json, history: History) -> None:
        call_id = optional(item, "call_id", str) or optional(item, "id", str)
        if (
            item.get("call_id")
            and not (history.has_gaps or history.just_called(call_id))
            and not any(c.id == call_id for m in history.messages for c in m.tool_calls)
        ):
            message = f"No tool call found for function call output with call_id {call_id}."
            history.reject(WireError(message, param="input"))
        history.add_result(call_id, as_text(item.get("output")), media_of(item.get("output")))

    def missing_results(self, history: History) -> WireError:
        call_id = next(iter(history.unanswered))
        return WireError(f"No tool output found for function call {call_id}.", param="input")

    def earlier_turn(self, body: Json, memory: Memory) -> StoredTurn | None:
        previous, conversation = optional(body, "previous_response_id", str), _conversation_id(body)
        if previous and conversation:
            raise WireError(
                "Mutually exclusive parameters: ensure you are only providing one of "
                "'previous_response_id' or 'conversation'.",
                code="mutually_exclusive_parameters",
            )
        if conversation:
            return memory.conversations.get(conversation) or _unseen_conversation()
        if previous and previous not in memory.turns:
            raise WireError(
                f"Previous response with id '{previous}' not found.",
                code="previous_response_not_found",
                param="previous_response_id",
            )
        return memory.turns.get(previous)

    def write_reply(self, call: Call, reply: Reply) -> Json:
        output = [_call_item(call, reply, *numbered) for numbered in enumerate(reply.tool_calls)]
        if reply.text or not (output or call.unsampled or reply.stop is not StopReason.COMPLETE):
            output.insert(0, _message_item(reply, reply.text))
        elif not output and reply.stop is StopReason.REFUSAL:
            output.append(_message_item(reply, REFUSAL_TEXT))
        if call.compacts:
            output.insert(0, _item(reply, "cmp", type="compaction", encrypted_content=reply.id))
        body, reason = call.fields, _INCOMPLETE.get(reply.stop)
        conversation = _conversation_id(body)
        return {
            "id": reply.id,
            "object": "response",
            "created_at": CREATED_AT,
            "status": "incomplete" if reason else "completed",
            "error": None,
            "incomplete_details": {"reason": reason} if reason else None,
            "model": reply.model,
            "output": output,
            "max_output_tokens": call.request.max_tokens,
            "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
            "previous_response_id": body.get("previous_response_id"),
            "conversation": {"id": conversation} if conversation else None,
            "store": body.get("store") is not False,
            "tool_choice": body.get("tool_choice") or "auto",
            "tools": [],  # the real API echoes them, at a cost to the client that tests nothing
            "metadata": body.get("metadata") or {},
            "usage": write_usage(reply.usage, *_USAGE_KEYS) if reply.usage else None,
        }

    def remember(self, call: Call, reply: Reply, document: Json, memory: Memory) -> None:
        if document["store"] or OVER_WEBSOCKET in call.http.headers:
            memory.turns[reply.id] = StoredTurn(call.history, document["output"], document=document)
            memory.items.update((item["id"], item) for item in document["output"])

    def advance(self, call: Call, document: Json, memory: Memory) -> None:
        if conversation := document["conversation"]:
            memory.conversations[conversation["id"]] = StoredTurn(call.history, document["output"])


class Compact(Responses):
    """The endpoint that only summarises a conversation."""

    name = "responses-compact"
    title = "OpenAI Responses (compaction)"

    def serves(self, path: str) -> bool:
        return path.endswith("/responses/compact")

    def context_rules(self, body: Json) -> ContextRules:
        return ContextRules(compacts_at=-1, pauses=True)

    def write_reply(self, call: Call, reply: Reply) -> Json:
        document = super().write_reply(call, reply)
        asked = (message.text for message in call.request.messages if message.role == "user")
        kept = [
            _item(
                reply,
                "msg",
                str(n),
                type="message",
                role="user",
                content=[{"type": "input_text", "text": text}],
            )
            for n, text in enumerate(asked)
        ]
        return {**document, "object": "response.compaction", "output": kept + document["output"]}


def _unseen_conversation() -> StoredTurn:
    """A conversation made before the run may well exist, and may hold anything."""
    history = History()
    history.has_gaps = True
    return StoredTurn(history, [])
