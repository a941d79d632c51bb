"""OpenTelemetry spans, by the GenAI or the OpenInference conventions, in any container."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from loopsim.cassette.imports.shapes import (
    as_text,
    first,
    moment,
    read_reply,
    read_request,
    read_usage,
)
from loopsim.cassette.imports.spans import ImportedRun, Span, runs_of
from loopsim.messages import ToolCall
from loopsim.wire.jsontext import Json

# OTLP, Tempo and Jaeger nest their spans under these.
_CONTAINERS = (
    *("resourceSpans", "resource_spans", "batches", "trace", "result", "data", "spans"),
    *("scopeSpans", "scope_spans", "instrumentationLibrarySpans"),
)
_IDS = ("spanId", "spanID", "span_id")
_MODEL_CALLS = ("llm", "chat", "completion", "text_completion", "generate_content", "call_llm")
_MODELS = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model")
_SDK_LIMIT = 128  # attributes on one span, unless it is told otherwise
_INPUTS = ("llm.input_messages.", "gen_ai.prompt.")
_FLATTENED = (
    *(*_INPUTS, "llm.output_messages.", "llm.tools.", "llm.token_count."),
    *("gen_ai.completion.", "llm.request.functions.", "gen_ai.usage."),
)


def read(rows: list[Any]) -> Iterator[ImportedRun]:
    return runs_of(map(_span, _raw_spans(rows)))


def _raw_spans(value: Any) -> Iterator[Json]:
    if isinstance(value, list):
        for each in value:
            yield from _raw_spans(each)
    elif first(value, *_IDS) or first(first(value, "context"), *_IDS):
        yield value
    elif inner := first(value, *_CONTAINERS):
        yield from _raw_spans(inner)


def _attributes(raw: Json) -> Json:
    given = first(raw, "attributes", "tags", "fields") or {}
    if isinstance(given, dict):
        return given
    try:
        return {
            pair["key"]: pair["value"].get("stringValue") or _value(pair["value"]) for pair in given
        }
    except (AttributeError, KeyError):  # Jaeger's values are bare
        return {pair["key"]: _value(pair.get("value")) for pair in given}


def _value(value: Any) -> Any:
    """OTLP wraps each value in the name of its type."""
    if not isinstance(value, dict):
        return value
    for kind, inner in value.items():
        if kind.startswith("array"):
            return [*map(_value, inner.get("values", ()))]
        return _attributes({"tags": inner.get("values")}) if kind.startswith("kvlist") else inner
    return None


def _span(raw: Json) -> Span:
    ids, found = raw.get("context") or raw, _attributes(raw)
    is_full = len(found) == _SDK_LIMIT  # not every container says how many were dropped
    above = first(raw, "parent") or next(iter(raw.get("references") or ()), None)
    span = Span(
        trace=str(first(ids, "traceId", "traceID", "trace_id")),
        id=str(first(ids, *_IDS)),
        parent=str(
            first(raw, "parentSpanId", "parent_span_id", "parent_id") or first(above, *_IDS)
        ),
        name=str(first(raw, "name", "operationName")),
        start=moment(
            first(raw, "startTimeUnixNano", "start_time_unix_nano", "startTime", "start_time")
        ),
        end=moment(first(raw, "endTimeUnixNano", "end_time_unix_nano", "end_time")),
    )
    if span.start and "duration" in raw:
        span.end = span.start + float(raw["duration"] or 0) / 1e6
    for event in first(raw, "events", "logs") or ():  # messages and exceptions may be here
        found = _attributes(event) | found
    status = raw.get("status")
    code = str(first(status, "code", "status_code") or found.get("otel.status_code")).lower()
    if code == "2" or code.endswith("error") or found.get("error") is True:
        said = first(status, "message", "description") or found.get("otel.status_description")
        span.error = str(said or first(found, "exception.message", "error.type") or "error")
    kind = first(found, "openinference.span.kind", "gen_ai.operation.name", "llm.request.type")
    kind = str(kind or found.get("traceloop.span.kind") or "").lower()
    span.agent = str(found.get("gen_ai.agent.name") or span.name * (kind == "agent"))
    if kind in _MODEL_CALLS or (not kind and first(found, *_MODELS)):
        found |= _unflattened(found)
        if first(raw, "droppedAttributesCount", "dropped_attributes_count") or is_full:
            found |= {prefix[:-1]: None for prefix in _INPUTS}  # the newest messages may be gone
        _read_model_call(span, found)
    elif kind in ("tool", "execute_tool") or (not kind and "gen_ai.tool.name" in found):
        name = first(found, "gen_ai.tool.name", "tool.name") or span.name
        given = first(found, "gen_ai.tool.call.arguments", "gen_ai.tool.args", "input.value")
        result = first(found, "gen_ai.tool.call.result", "gen_ai.output", "output.value")
        span.call = ToolCall(found.get("gen_ai.tool.call.id", ""), str(name), as_text(given))
        span.kind, span.result = "tool", None if result is None else as_text(result)
    return span


def _read_model_call(span: Span, found: Json) -> None:
    asked = first(found, "gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt")
    said = first(found, "gen_ai.output.messages", "llm.output_messages", "gen_ai.completion")
    tools = first(found, "gen_ai.tool.definitions", "llm.tools", "llm.request.functions")
    system = found.get("gen_ai.system_instructions")
    span.kind, span.model = "model", str(first(found, *_MODELS) or "")
    span.usage = read_usage(first(found, "gen_ai.usage", "llm.token_count"))
    span.request = read_request(asked or _shown(found, "input.value"), system, tools)
    span.reply = read_reply(said or found.get("gen_ai.output") or _shown(found, "output.value"))


def _shown(found: Json, key: str) -> Any:
    return None if found.get(key) == "__REDACTED__" else found.get(key)


def _unflattened(attributes: Json) -> Json:
    """Keys such as `llm.tools.0.name`, as lists and objects under their prefix."""
    tree: Json = {}
    replies = [
        int(key.split(".")[2])
        for key, value in attributes.items()
        if value == "assistant" and key.startswith(_INPUTS)
    ]
    unread = {*map(str, range(min(replies, default=0), max(replies, default=0)))}
    for key, value in attributes.items():
        if key.startswith(_INPUTS) and key.split(".", 3)[2] in unread:
            continue
        if key.startswith(_FLATTENED) and value != "__REDACTED__":
            prefix = next(filter(key.startswith, _FLATTENED))
            node = tree.setdefault(prefix[:-1], {})
            rest = key[len(prefix) :]
            *path, leaf = rest.split(".") if rest[:1].isdigit() else [rest]
            for step in path:
                node = node.setdefault(step, {})
            node[leaf] = value
    return {key: _with_lists(node) for key, node in tree.items()}


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(map(str.isdigit, node)):
        return [_with_lists(node[index]) for index in sorted(node, key=int)]
    return {key: _with_lists(value) for key, value in node.items()}
