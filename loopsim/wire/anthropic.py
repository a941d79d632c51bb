"""Anthropic Messages, with server-side threads and task budgets."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from loopsim.messages import (
    ErrorKind,
    Failure,
    Reply,
    Request,
    StopReason,
    TaskBudget,
    ToolCall,
    ToolSpec,
    Usage,
)
from loopsim.wire.api import (
    BUDGET_MESSAGE,
    UNKNOWN_LABEL,
    Api,
    Call,
    tool_spec,
)
from loopsim.wire.context import ContextRules, anthropic_rules
from loopsim.wire.history import History, Memory, StoredTurn
from loopsim.wire.jsontext import (
    Json,
    WireError,
    count,
    dump_text,
    expect,
    media_of,
    optional,
    required,
    salvaged_arguments,
    text_of,
)
from loopsim.wire.reader import StreamReader
from loopsim.wire.writer import BlockWriter, named_event

MIN_TASK_BUDGET = 20_000

_LABELS = {
    StopReason.COMPLETE: "end_turn",
    StopReason.TOOL_CALLS: "tool_use",
    StopReason.PAUSE: "pause_turn",
    StopReason.CUT_OFF: "max_tokens",
    StopReason.REFUSAL: "refusal",
    StopReason.UNKNOWN: UNKNOWN_LABEL,
}
_STOPS = {label: stop for stop, label in _LABELS.items()} | {
    "stop_sequence": StopReason.COMPLETE,
    "compaction": StopReason.PAUSE,
    "model_context_window_exceeded": StopReason.CUT_OFF,
    "server_timeout": StopReason.CUT_OFF,
}
_INVALID = "invalid_request_error"
_ERRORS = {
    ErrorKind.SERVER: (500, "api_error", "Internal server error"),
    ErrorKind.OVERLOADED: (529, "overloaded_error", "Overloaded"),
    ErrorKind.RATE_LIMIT: (429, "rate_limit_error", "This request would exceed your rate limit."),
    ErrorKind.QUOTA: (402, "billing_error", "Your credit balance is too low to access the API."),
    ErrorKind.BUDGET: (429, "rate_limit_error", BUDGET_MESSAGE),
    ErrorKind.BAD_KEY: (401, "authentication_error", "invalid x-api-key"),
    ErrorKind.CONTEXT_OVERFLOW: (
        400,
        _INVALID,
        "prompt is too long: 204800 tokens > 200000 maximum",
    ),
    ErrorKind.INVALID_REQUEST: (400, _INVALID, "Invalid request."),
    ErrorKind.NOT_FOUND: (404, "not_found_error", "The requested resource could not be found."),
}
_DETAILED_CODES = ("thread_not_found", "thread_already_continued")
# The client runs these tools, but the model knows their schemas, so requests do not carry them.
_VIEW = {"command": {"type": "string", "enum": ["view"]}, "path": {"type": "string"}}
_BUILT_IN: dict[str, Json] = {
    "bash": {"command": {"type": "string"}},
    "text_editor": _VIEW,
    "memory": _VIEW,
}
_BILLED_APART = ("compaction", "advisor_message")  # steps that the top-level usage leaves out
_DELTA_FIELDS = ("text", "thinking", "signature", "partial_json", "content", "encrypted_content")
_SUMMARY = "The conversation so far is summarised in "
_SIGNED = "loopsim:"


def _read_call(block: Json) -> ToolCall:
    arguments = dump_text(required(block, "input", dict))
    return ToolCall(required(block, "id", str), required(block, "name", str), arguments)


def _call_block(call: ToolCall, arguments: Json) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _write_usage(usage: Usage) -> Json:
    counts: Json = {
        "input_tokens": usage.fresh_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "output_tokens": usage.output_tokens,
    }
    if usage.reasoning_tokens:
        counts["output_tokens_details"] = {"thinking_tokens": usage.reasoning_tokens}
    return counts


def _binds_thinking(body: Json) -> bool:
    """Newer accounts do so unasked, but a request does not show the age of its account."""
    thinking = body.get("thinking")
    binding = thinking.get("block_binding") if isinstance(thinking, dict) else None
    return isinstance(binding, dict) and binding.get("prefix_mismatch_behavior") != "drop_block"


def _signature(history: History) -> str:
    return f"{_SIGNED}{history.call_count}:{history.chars}"


def _read_task_budget(budget: Any) -> TaskBudget | None:
    if budget is None:
        return None
    name = "output_config.task_budget"
    if not isinstance(budget, dict):
        raise WireError(f"{name}: Input should be a valid dictionary")
    if budget.get("type") != "tokens":
        raise WireError(f"{name}.type: Input should be 'tokens'")
    total, remaining = budget.get("total"), budget.get("remaining")
    if not isinstance(total, int):
        raise WireError(f"{name}.total: Input should be a valid integer")
    if not isinstance(remaining, int | None):
        raise WireError(f"{name}.remaining: Input should be a valid integer")
    if total < MIN_TASK_BUDGET:
        raise WireError(
            f"`task_budget.total` must be at least {MIN_TASK_BUDGET:,} tokens for this model"
        )
    return TaskBudget(total, remaining)


class AnthropicReader(StreamReader):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, tuple[Json, dict[str, list[str]]]] = {}
        self._counts: Json = {}

    def read_document(self, document: Json) -> None:
        self._read_message(document)
        self.ended = "content" in document

    def _read_message(self, message: Json) -> None:
        self.identify(message)
        self._blocks = {i: (b, {}) for i, b in enumerate(optional(message, "content", list))}
        self.label = optional(message, "stop_reason", str)
        self._read_usage(message)

    def read_event(self, event: Json) -> None:
        kind, index = event["type"], count(event, "index")
        if kind == "message_start":
            self._read_message(event["message"])
        elif kind == "content_block_start":
            self._blocks[index] = (event["content_block"], {})
        elif kind == "content_block_delta":
            for key in event["delta"].keys() & _DELTA_FIELDS:
                pieces = self._blocks[index][1].setdefault(key, [])
                pieces.append(optional(event["delta"], key, str))
        elif kind == "message_delta":
            self.label = optional(event["delta"], "stop_reason", str) or self.label
            self._read_usage(event)
        elif kind == "message_stop":
            self.ended = True

    def _read_usage(self, source: Json) -> None:
        # A stream's counts are cumulative, and a later event may leave some out.
        self._counts |= {k: v for k, v in optional(source, "usage", dict).items() if v}
        iterations = optional(self._counts, "iterations", list)
        steps = [self._counts, *(step for step in iterations if step.get("type") in _BILLED_APART)]
        fresh, written, cached, output = (
            sum(count(step, f"{key}_tokens") for step in steps)
            for key in ("input", "cache_creation_input", "cache_read_input", "output")
        )
        thinking = count(self._counts, "output_tokens_details", "thinking_tokens")
        self.note_usage(Usage(fresh + written + cached, output, cached, written, thinking))

    def assemble(self) -> Reply:
        blocks, calls = [], []
        for opening, deltas in self._blocks.values():
            joined = {key: (opening.get(key) or "") + "".join(deltas[key]) for key in deltas}
            block = {**opening, **joined}
            if arguments := block.pop("partial_json", ""):
                block["input"] = salvaged_arguments(arguments)
            if block["type"] == "tool_use":
                call = _read_call(block)
                calls.append(replace(call, arguments=arguments or call.arguments))
            blocks.append(block)
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        return Reply(text, tuple(calls), _STOPS.get(self.label, StopReason.UNKNOWN), native=blocks)


class AnthropicWriter(BlockWriter):
    def closing(self) -> bytes:
        return named_event("content_block_stop", index=self.index)

    def _open_block(self, block: Json) -> bytes:
        closing = self.next_block(block["type"])
        return closing + named_event("content_block_start", index=self.index, content_block=block)

    def _delta(self, **delta: str) -> bytes:
        return named_event("content_block_delta", index=self.index, delta=delta)

    def _prose(self, kind: str, piece: str, **extra: str) -> bytes:
        opening = b"" if self.kind == kind else self._open_block({"type": kind, kind: "", **extra})
        return opening + self._delta(type=f"{kind}_delta", **{kind: piece})

    def start(self) -> bytes:
        usage = self.document["usage"]
        usage = {**usage, "output_tokens": min(1, usage["output_tokens"])}
        usage.pop("output_tokens_details", None)
        blank: Json = {"content": [], "stop_reason": None, "stop_details": None, "usage": usage}
        events = named_event("message_start", message={**self.document, **blank})
        for block in self.document["content"]:
            if block["type"] == "compaction":
                events += self._open_block({**block, "content": None})
                events += self._delta(type="compaction_delta", content=block["content"])
            elif block["type"] == "thinking":
                events += self.reasoning(block["thinking"])
                events += self._delta(type="signature_delta", signature=block["signature"])
        return events

    def text(self, piece: str) -> bytes:
        return self._prose("text", piece)

    def reasoning(self, piece: str) -> bytes:
        return self._prose("thinking", piece, signature="")

    def open_call(self, call: ToolCall) -> bytes:
        return self._open_block(_call_block(call, {}))

    def arguments(self, piece: str) -> bytes:
        return self._delta(type="input_json_delta", partial_json=piece)

    def finish(self) -> bytes:
        events = b""
        if self.reply.stop is StopReason.PAUSE:
            search = self.document["content"][-1]
            events = self._open_block({**search, "input": {}})
            events += self.arguments(dump_text(search["input"]))
        delta = {k: self.document[k] for k in ("stop_reason", "stop_sequence", "stop_details")}
        events += self.close_block()
        if usage := self.usage_after(self.reply.text):
            events += named_event(
                "message_delta", delta=dict.fromkeys(delta), usage=_write_usage(usage)
            )
        events += named_event("message_delta", delta=delta, usage=self.document["usage"])
        return events + named_event("message_stop")

    def error(self) -> bytes:
        _, kind, message = _ERRORS[ErrorKind.OVERLOADED]
        return named_event("error", error={"type": kind, "message": message})

    def ping(self) -> bytes:
        return named_event("ping")


class Anthropic(Api):
    name = "anthropic"
    title = "Anthropic Messages"
    can_pause = True
    has_loose_labels = False
    cache_marker = b'"cache_control"'
    history_key = "messages"
    id_prefix = "msg_"
    reader = AnthropicReader
    writer = AnthropicWriter

    def serves(self, path: str) -> bool:
        if "/publishers/anthropic/" in path:
            return path.endswith((":rawPredict", ":streamRawPredict")) and "count-tok" not in path
        return path.endswith("/v1/messages")

    def read_settings(self, url: str, body: Json) -> Request:
        choice, config = optional(body, "tool_choice", dict), optional(body, "output_config", dict)
        output = optional(config, "format", dict) or optional(body, "output_format", dict)
        mode = choice.get("type")
        forces = mode in ("any", "tool")
        return Request(
            messages=(),
            system=text_of(body.get("system"), "system"),
            tool_choice="none" if mode == "none" else "required" if forces else "auto",
            forced_tool=required(choice, "name", str) if mode == "tool" else None,
            output_schema=optional(output, "schema", dict) or None,
            model=optional(body, "model", str),
            stream=bool(body.get("stream")),
            max_tokens=count(body, "max_tokens") or None,
            task_budget=_read_task_budget(config.get("task_budget")),
        )

    def context_rules(self, body: Json) -> ContextRules:
        return anthropic_rules(body)

    def read_tool(self, tool: Json) -> Iterable[ToolSpec]:
        kind = optional(tool, "type", str) or "custom"
        if kind == "custom":
            yield tool_spec(tool, required(tool, "input_schema", dict))
        elif fields := _BUILT_IN.get(kind.rpartition("_")[0]):
            yield tool_spec(
                tool, {"type": "object", "properties": fields, "required": list(fields)}
            )

    def read_item(self, item: Json, history: History, memory: Memory) -> None:
        # Neighbouring messages of one role count as one turn.
        role, content = required(item, "role", str), item.get("content")
        text = text_of(content)
        blocks = [expect(b, dict, "content") for b in content] if isinstance(content, list) else []
        if blocks and blocks[0].get("type") == "compaction":
            if summary := optional(blocks.pop(0), "content", str):  # none means that it failed
                history.summarise(memory.summaries.get(summary.removeprefix(_SUMMARY)))
            if not blocks:
                return
        if role == "assistant":
            if history.turn is None:
                self.require_results(history)
            signature = optional(blocks[0], "signature", str) if blocks else ""
            if signature.startswith(_SIGNED) and signature != _signature(history):
                history.moved_thinking = history.moved_thinking or f"messages.{history.index}"
            calls = [_read_call(block) for block in blocks if block.get("type") == "tool_use"]
            history.add_assistant(text, calls)
        elif role == "user":
            for position, block in enumerate(blocks):
                if block.get("type") == "tool_result":
                    self._read_result(block, position, history)
                else:
                    self.require_results(history)  # they come before anything else
            media = media_of(blocks)
            if text or media or not any(block.get("type") == "tool_result" for block in blocks):
                self.require_results(history)
                history.add_user(text, media)
        elif role == "system":
            history.add_system(text)
            for block in blocks:
                self._read_tool_change(block, history)
        else:
            raise WireError(
                f'messages: Unexpected role "{role}". Allowed roles are "user" or "assistant"'
            )

    def _read_result(self, block: Json, position: int, history: History) -> None:
        call_id = required(block, "tool_use_id", str)
        if not history.just_called(call_id):
            message = (
                f"messages.{history.index}.content.{position}: unexpected `tool_use_id` found in "
                f"`tool_result` blocks: {call_id}. Each `tool_result` block must have a "
                "corresponding `tool_use` block in the previous message."
            )
            history.reject(WireError(message))
        if block.get("status") == "running":  # more results for it may come in later turns
            history.may_be_answered |= {call_id}
        is_error = bool(block.get("is_error")) or block.get("status") == "failed"
        content = block.get("content")
        history.add_result(call_id, text_of(content), media_of(content), is_error=is_error)

    def _read_tool_change(self, block: Json, history: History) -> None:
        tool = optional(block, "tool", dict)
        if tool.get("type") == "tool_reference":
            history.tool_changes[required(tool, "name", str)] = block["type"] == "tool_addition"
        elif tool.get("type") == "tool_definition":
            specs = self.read_tool(required(tool, "definition", dict))
            history.tool_changes.update((spec.name, spec) for spec in specs)

    def missing_results(self, history: History) -> WireError:
        return WireError(
            f"messages.{history.last_calls_index}: `tool_use` ids were found without `tool_result` "
            f"blocks immediately after: {', '.join(history.unanswered)}. Each `tool_use` block "
            "must have a corresponding `tool_result` block in the next message."
        )

    def objection(self, body: Json, history: History) -> WireError | None:
        if history.moved_thinking and not history.summarised and _binds_thinking(body):
            return WireError(
                f"{history.moved_thinking}.content.0: Invalid `signature` in `thinking` block. "
                "The block is bound to a different conversation."
            )
        return super().objection(body, history)

    def items(self, body: Json) -> list[Any]:
        if optional(body, "thread", dict).get("type") == "continue":
            return optional(body, "messages", list)  # none are needed to resume a paused turn
        return super().items(body)

    def earlier_turn(self, body: Json, memory: Memory) -> StoredTurn | None:
        thread = optional(body, "thread", dict)
        if thread.get("type") != "continue":
            return None
        previous = required(thread, "previous_message_id", str)
        if previous not in memory.turns:
            message = f"No thread state was found for `previous_message_id` {previous}."
            raise WireError(message, kind=ErrorKind.NOT_FOUND, code="thread_not_found")
        if memory.turns[previous].continued:
            message = f"The response {previous} has already been continued."
            raise WireError(message, code="thread_already_continued")
        return memory.turns[previous]

    def write_reply(self, call: Call, reply: Reply) -> Json:
        content: list[Json] = []
        if call.compacts:
            content.append({"type": "compaction", "content": _SUMMARY + reply.id})
        elif _binds_thinking(call.fields):
            signature = _signature(call.history)
            content.append({"type": "thinking", "thinking": "", "signature": signature})
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        content += (_call_block(c, salvaged_arguments(c.arguments)) for c in reply.tool_calls)
        if reply.stop is StopReason.PAUSE:
            search = ToolCall(reply.id.replace("msg", "srvtoolu", 1), "web_search")
            content.append(_call_block(search, {"query": "sources"}) | {"type": "server_tool_use"})
        refusal = {"type": "refusal", "category": None, "explanation": None}
        return {
            "id": reply.id,
            "type": "message",
            "role": "assistant",
            "model": reply.model,
            "content": content,
            "stop_reason": "compaction" if call.unsampled else _LABELS[reply.stop],
            "stop_sequence": None,
            "stop_details": refusal if reply.stop is StopReason.REFUSAL else None,
            "usage": _write_usage(reply.usage or Usage()),  # the SDKs cannot do without it
        }

    def remember(self, call: Call, reply: Reply, document: Json, memory: Memory) -> None:
        if call.fields.get("thread"):
            output = [{"role": "assistant", "content": document["content"]}]
            memory.turns[reply.id] = StoredTurn(call.history, output, call.settings)

    def advance(self, call: Call, document: Json, memory: Memory) -> None:
        previous = optional(call.fields, "thread", dict).get("previous_message_id")
        if earlier := memory.turns.get(str(previous)):
            earlier.continued = True

    def write_error(
        self, failure: Failure, code: str | None = None, param: str | None = None
    ) -> tuple[int, Json]:
        status, kind, usual_message = _ERRORS[failure.kind]
        error: Json = {"type": kind, "message": failure.message or usual_message}
        if code in _DETAILED_CODES:
            error["details"] = {"error_code": code}
        return status, {"type": "error", "error": error, "request_id": "req_loopsim"}
