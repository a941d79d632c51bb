"""Langfuse: a trace with its observations, or observations alone."""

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
from loopsim.messages import ToolCall, Usage


def read(rows: list[Any]) -> Iterator[ImportedRun]:
    return runs_of(_spans(rows))


def _spans(rows: Any) -> Iterator[Span]:
    for row in rows if isinstance(rows, list) else [rows]:
        if inner := first(row, "observations", "data", "trace"):
            yield from _spans(inner)
        elif first(row, "type") and (start := first(row, "startTime", "start_time")):
            span = Span(
                str(first(row, "traceId", "trace_id")), row["id"], name=str(row.get("name"))
            )
            span.parent = first(row, "parentObservationId", "parent_observation_id")
            span.start, span.end = moment(start), moment(first(row, "endTime", "end_time"))
            if row.get("level") == "ERROR":
                span.error = first(row, "statusMessage", "status_message") or "error"
            given, made = row.get("input"), row.get("output")
            if (kind := row["type"].strip().upper()) == "GENERATION":
                span.kind, span.request, span.reply = "model", read_request(given), read_reply(made)
                span.model = first(row, "model", "providedModelName", "provided_model_name") or ""
                span.usage = _usage(first(row, "usageDetails", "usage_details"))
                span.usage = span.usage or read_usage(row.get("usage"))
            elif kind == "TOOL":
                span.kind, span.call = "tool", ToolCall("", span.name, as_text(given))
                span.result = None if made is None else as_text(made)
            span.agent = span.name * (kind == "AGENT")
            yield span


def _usage(details: Any) -> Usage | None:
    """Langfuse counts cached and reasoning tokens apart, and adds up the keys by their names."""
    given, made = (
        sum(int(number or 0) for key, number in (details or {}).items() if side in key)
        for side in ("input", "output")
    )
    return read_usage({**details, "input": given, "output": made}) if given or made else None
