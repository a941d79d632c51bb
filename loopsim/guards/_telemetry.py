"""One record for each step and each stop, as a log record and as an OpenTelemetry span event."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Mapping
from typing import Any

from loopsim.guards._stop import Spent

_log = logging.getLogger("loopsim.guards")
_log.addHandler(logging.NullHandler())


def emit(
    event: str, level: int, measure: Callable[[], Spent], labels: Mapping[str, Any], **extra: str
) -> None:
    # A span can be recording only if the application has imported OpenTelemetry.
    trace = sys.modules.get("opentelemetry.trace")
    span = trace.get_current_span() if trace else None
    if span is not None and not span.is_recording():
        span = None
    if span is None and not _log.isEnabledFor(level):
        return
    spent = measure()
    fields = {
        **labels,
        "iterations": spent.iterations,
        "tool_calls": spent.tool_calls,
        "total_tokens": spent.tokens,
        "elapsed_seconds": round(spent.seconds, 3),
        "progress_score": round(spent.progress, 3),
        **({} if spent.dollars is None else {"dollars": round(spent.dollars, 9)}),
        **extra,
    }
    _log.log(level, "%s %s", event, fields, extra={"loopsim": {"event": event, **fields}})
    if span is not None:
        span.add_event(f"loopsim.{event}", fields)
