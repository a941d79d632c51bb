"""Amazon Bedrock: Converse, and InvokeModel, which carries each model's own dialect."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import unquote

from pydantic_core import from_json, to_json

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
from loopsim.wire import eventstream
from loopsim.wire.anthropic import Anthropic
from loopsim.wire.api import BUDGET_MESSAGE, UNKNOWN_LABEL, Api, Call, tool_spec
from loopsim.wire.chat import Chat
from loopsim.wire.history import History, Memory
from loopsim.wire.http import HttpResponse
from loopsim.wire.jsontext import (
    Json,
    WireError,
    count,
    dump_text,
    media_of,
    optional,
    parse_object,
    required,
    salvaged_arguments,
    text_of,
)
from loopsim.wire.reader import PieceReader
from loopsim.wire.writer import BlockWriter, data_event, events_in

_ROUTE = re.compile(r"/model/(.+)/(converse|invoke)(-stream|-with-response-stream)?(?:$|\?)")
_LABELS = {
    StopReason.COMPLETE: "end_turn",
    StopReason.TOOL_CALLS: "tool_use",
    StopReason.PAUSE: "pause_turn",
    StopReason.CUT_OFF: "max_tokens",
    StopReason.REFUSAL: "content_filtered",
    StopReason.UNKNOWN: UNKNOWN_LABEL,
}
_ERRORS = {
    ErrorKind.SERVER: (500, "InternalServer", "The system encountered an unexpected error."),
    ErrorKind.OVERLOADED: (503, "ServiceUnavailable", "Bedrock is unable to process your request."),
    ErrorKind.RATE_LIMIT: (429, "Throttling", "Too many requests, please wait and try again."),
    ErrorKind.QUOTA: (400, "ServiceQuotaExceeded", "Your request exceeds the service quota."),
    ErrorKind.BUDGET: (400, "ServiceQuotaExceeded", BUDGET_MESSAGE),  # boto3 retries a throttle
    ErrorKind.BAD_KEY: (403, "AccessDenied", "The security token in the request is invalid."),
    ErrorKind.CONTEXT_OVERFLOW: (400, "Validation", "Input is too long for requested model."),
    ErrorKind.INVALID_REQUEST: (400, "Validation", "Malformed input request."),
    ErrorKind.NOT_FOUND: (404, "ResourceNotFound", "Could not resolve the foundation model."),
}


def _count_header(key: str) -> str:
    return f"x-amzn-bedrock-{re.sub('(?=[A-Z])', '-', key).lower()}-token-count"


class _OnBedrock(Api):
    """What Bedrock does for any dialect: the model in the path, its errors and its framing."""

    has_keep_alive = False
    operation: ClassVar[str] = "invoke"
    models: ClassVar[str]  # a pattern for the ids of those that speak this dialect

    def serves(self, path: str) -> bool:
        found = _ROUTE.search(path)
        return bool(found and found[2] == self.operation and re.search(self.models, found[1]))

    def settings(self, url: str, body: Json) -> Request:
        settings, found = super().settings(url, body), _ROUTE.search(url)
        if found is None:  # a request to count tokens
            return settings
        return replace(settings, model=unquote(found[1]), stream=bool(found[3]))

    def write_error(
        self, failure: Failure, code: str | None = None, param: str | None = None
    ) -> tuple[int, Json]:
        status, _, usual_message = _ERRORS[failure.kind]
        return status, {"message": failure.message or usual_message}

    def write_failure(self, failure: Failure, cause: WireError | None = None) -> HttpResponse:
        response = super().write_failure(failure, cause)
        kind = f"{_ERRORS[failure.kind][1]}Exception"
        return replace(response, headers={**response.headers, "x-amzn-errortype": kind})

    def reports_usage(self, call: Call) -> bool:
        return True

    def framed(self, call: Call, reply: Reply, response: HttpResponse) -> HttpResponse:
        usage = reply.usage or Usage()
        counts = {  # InvokeModel repeats these in one form for every family of models
            "input": usage.fresh_tokens,
            "output": usage.output_tokens,
            "cacheReadInput": usage.cached_tokens,
            "cacheWriteInput": usage.cache_write_tokens,
        }
        if not call.request.stream:
            headers = {_count_header(key): str(tokens) for key, tokens in counts.items()}
            return replace(response, headers={**response.headers, **headers})
        metrics = {f"{key}TokenCount": tokens for key, tokens in counts.items()}
        body = (
            (pause, b"".join(self._frame(from_json(event), metrics) for event in events_in(piece)))
            for pause, piece in response.body
        )
        return replace(response, headers={"content-type": eventstream.CONTENT_TYPE}, body=body)

    def _frame(self, event: Json, metrics: Json) -> bytes:
        if "error" in event:
            document = self.write_error(Failure(ErrorKind.SERVER))[1]
            return eventstream.frame("internalServerException", document, "exception")
        if self.operation == "converse":
            return eventstream.frame(*event.popitem())
        if event.get("type") == "message_stop" or "metadata" in event or event.get("choices") == []:
            event["amazon-bedrock-invocationMetrics"] = metrics
        return eventstream.frame("chunk", {"bytes": base64.b64encode(to_json(event)).decode()})


def _read_call(use: Json) -> ToolCall:
    arguments = dump_text(use.get("input", {}))
    return ToolCall(required(use, "toolUseId", str), required(use, "name", str), arguments)


def _text(blocks: list[Json]) -> str:
    return text_of([dump_text(block["json"]) if "json" in block else block for block in blocks])


def _client_runs(use: Json | None) -> bool:
    return bool(use and use.get("type") != "server_tool_use")


class ConverseReader(PieceReader):
    stops: ClassVar = {label: stop for stop, label in _LABELS.items()} | {
        "stop_sequence": StopReason.COMPLETE,
        "guardrail_intervened": StopReason.REFUSAL,
        "model_context_window_exceeded": StopReason.CUT_OFF,
    }

    def read_document(self, document: Json) -> None:
        for index, block in enumerate(document["output"]["message"]["content"]):
            self.texts.append(optional(block, "text", str))
            if _client_runs(block.get("toolUse")):
                self.open_call(index, _read_call(block["toolUse"]))
        self.read_event({"messageStop": document, "metadata": document})

    def read_event(self, event: Json) -> None:
        if block := event.get("contentBlockStart") or event.get("contentBlockDelta"):
            index, piece = block["contentBlockIndex"], block.get("start") or block["delta"]
            self.texts.append(optional(piece, "text", str))
            if "start" in block and _client_runs(piece.get("toolUse")):
                self.open_call(index, replace(_read_call(piece["toolUse"]), arguments=""))
            elif "toolUse" in piece:
                self.add_arguments(index, piece["toolUse"]["input"])
        if stop := event.get("messageStop"):
            self.label = optional(stop, "stopReason", str)
        if "metadata" in event:  # it comes after the stop, and holds the usage
            usage = event["metadata"].get("usage")
            cached, written = (
                count(usage, f"cache{use}InputTokens") or count(usage, f"cache{use}InputTokenCount")
                for use in ("Read", "Write")
            )
            taken_in = count(usage, "inputTokens") + cached + written
            self.note_usage(Usage(taken_in, count(usage, "outputTokens"), cached, written))
            self.ended = True


class ConverseWriter(BlockWriter):
    def _event(self, name: str, **fields: Any) -> bytes:
        return data_event({name: {"contentBlockIndex": self.index, **fields}})

    def closing(self) -> bytes:
        return self._event("contentBlockStop")

    def start(self) -> bytes:
        return data_event({"messageStart": {"role": "assistant"}})

    def _prose(self, kind: str, content: Any) -> bytes:
        closing = b"" if self.kind == kind else self.next_block(kind)
        return closing + self._event("contentBlockDelta", delta={kind: content})

    def text(self, piece: str) -> bytes:
        return self._prose("text", piece)

    def reasoning(self, piece: str) -> bytes:
        return self._prose("reasoningContent", {"text": piece})

    def open_call(self, call: ToolCall) -> bytes:
        start = {"toolUse": {"toolUseId": call.id, "name": call.name}}
        return self.next_block("toolUse") + self._event("contentBlockStart", start=start)

    def arguments(self, piece: str) -> bytes:
        return self._prose("toolUse", {"input": piece})

    def finish(self) -> bytes:
        stop = data_event({"messageStop": {"stopReason": self.document["stopReason"]}})
        totals = {key: self.document[key] for key in ("usage", "metrics")}
        return self.close_block() + stop + data_event({"metadata": totals})

    def error(self) -> bytes:
        return data_event({"error": {}})


class Converse(_OnBedrock):
    name = "converse"
    title = "Bedrock Converse"
    operation, models = "converse", ""
    cache_marker = b'"cachePoint"'
    history_key = "messages"
    reader = ConverseReader
    writer = ConverseWriter

    def read_settings(self, url: str, body: Json) -> Request:
        choice = optional(optional(body, "toolConfig", dict), "toolChoice", dict)
        output = optional(optional(body, "outputConfig", dict), "textFormat", dict)
        schema = optional(optional(output, "structure", dict), "jsonSchema", dict).get("schema")
        return Request(
            messages=(),
            system=text_of(body.get("system"), "system"),
            tool_choice="required" if "any" in choice or "tool" in choice else "auto",
            forced_tool=optional(optional(choice, "tool", dict), "name", str) or None,
            output_schema=parse_object(schema.encode()) if schema else None,
            max_tokens=count(body, "inferenceConfig", "maxTokens") or None,
        )

    def raw_tools(self, body: Json) -> list[Any]:
        return optional(optional(body, "toolConfig", dict), "tools", list)

    def read_tool(self, tool: Json) -> Iterable[ToolSpec]:
        if spec := optional(tool, "toolSpec", dict):
            yield tool_spec(spec, required(spec, "inputSchema", dict).get("json"))

    def read_item(self, item: Json, history: History, memory: Memory) -> None:
        role, blocks = required(item, "role", str), optional(item, "content", list)
        if role == "system":
            history.add_system(_text(blocks))
        elif role == "assistant":
            if history.turn is None:
                self.require_results(history)
            uses = [block["toolUse"] for block in blocks if _client_runs(block.get("toolUse"))]
            history.add_assistant(_text(blocks), [_read_call(use) for use in uses])
        else:
            results = [block["toolResult"] for block in blocks if "toolResult" in block]
            for result in results:
                self._read_result(result, history)
            if (text := _text(blocks)) or not results:
                self.require_results(history)
                history.add_user(text, media_of(blocks))

    def _read_result(self, result: Json, history: History) -> None:
        call_id, content = required(result, "toolUseId", str), optional(result, "content", list)
        if not history.just_called(call_id):
            message = (
                f"The number of toolResult blocks at messages.{history.index}.content exceeds the "
                "number of toolUse blocks of previous turn."
            )
            history.reject(WireError(message))
        is_error = result.get("status") == "error"
        history.add_result(call_id, _text(content), media_of(content), is_error=is_error)

    def missing_results(self, history: History) -> WireError:
        return WireError(
            f"Expected toolResult blocks at messages.{history.last_calls_index + 1}.content for "
            f"the following Ids: {', '.join(history.unanswered)}"
        )

    def objection(self, body: Json, history: History) -> WireError | None:
        if self.operation == "converse" and history.call_count and not body.get("toolConfig"):
            return WireError(
                "The toolConfig field must be defined when using toolUse and toolResult content "
                "blocks."
            )
        return super().objection(body, history)

    def write_reply(self, call: Call, reply: Reply) -> Json:
        content: list[Json] = [{"text": reply.text}] if reply.text else []
        for each in reply.tool_calls:
            arguments = salvaged_arguments(each.arguments)
            content.append(
                {"toolUse": {"toolUseId": each.id, "name": each.name, "input": arguments}}
            )
        usage = reply.usage or Usage()  # Bedrock always sends it
        suffix = "Tokens" if self.operation == "converse" else "TokenCount"
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": _LABELS[reply.stop],
            "usage": {
                "inputTokens": usage.fresh_tokens,
                "outputTokens": usage.output_tokens,
                "totalTokens": usage.total,
                f"cacheReadInput{suffix}": usage.cached_tokens,
                f"cacheWriteInput{suffix}": usage.cache_write_tokens,
            },
            "metrics": {"latencyMs": 1000},
        }


class InvokeNova(Converse):
    name = "invoke-nova"
    title = "Amazon Nova on Bedrock"
    operation, models = "invoke", r"amazon\.nova(?!.*(embed|canvas|reel|sonic))"


class InvokeAnthropic(_OnBedrock, Anthropic):
    name = "invoke-anthropic"
    title = "Anthropic Messages on Bedrock"
    # The last two hide which model they stand for, and it is most often Claude.
    models = r"anthropic\.|claude|application-inference-profile|provisioned-model"


class InvokeChat(_OnBedrock, Chat):
    name = "invoke-chat"
    title = "Chat Completions on Bedrock"
    models = r"(^|[./]|%2F)(openai|qwen|google|minimax|moonshot(ai)?|nvidia|zai)\.|deepseek\.v3"
