"""LangSmith: runs in a flat list, or nested under `child_runs`."""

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


def read(rows: list[Any]) -> Iterator[ImportedRun]:
    return runs_of(_spans(rows, Span("")))


def _spans(rows: Any, above: Span) -> Iterator[Span]:
    for row in rows or ():
        if not first(row, "run_type"):
            yield from _spans(first(row, "runs"), above)
            continue
        name, own_id = str(row.get("name")), str(first(row, "id", "run_id") or "")
        span = Span(row.get("trace_id") or above.trace, own_id, name=name)
        span.parent, span.error = row.get("parent_run_id") or above.id, row.get("error") or ""
        span.start, span.end = moment(row.get("start_time")), moment(row.get("end_time"))
        given, made, extra = row.get("inputs"), row.get("outputs"), row.get("extra")
        if (kind := row["run_type"].lower()) in ("llm", "chat_model"):
            tools = first(first(extra, "invocation_params"), "tools")
            span.kind, span.request = "model", read_request(given, tools=tools)
            span.reply = None if span.error else read_reply(made)
            about = first(extra, "metadata")
            span.model = (span.reply and span.reply.model) or first(about, "ls_model_name") or ""
            counts = {k: v for k, v in row.items() if k.startswith(("prompt_", "completion_"))}
            span.usage = (span.reply and span.reply.usage) or read_usage(counts)
        elif kind == "tool":
            result = first(made, "output") or made or None
            span.kind, span.call = "tool", ToolCall("", name, as_text(given))
            span.result = result and as_text(first(result, "content") or result)
        yield span
        yield from _spans(row.get("child_runs"), span)
