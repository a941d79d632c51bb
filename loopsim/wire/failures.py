"""Classifying error replies. Gateways mix the providers' dialects, so one reader knows them all."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from loopsim.messages import ErrorKind, Failure
from loopsim.wire.jsontext import count

# Tried in order against the whole error. The status alone misleads: a spent quota is often a
# 429, and Gemini's bad key is a 400.
_SIGNS = {
    ErrorKind.BUDGET: r"budget_exceeded",
    ErrorKind.QUOTA: r"insufficient_quota|billing_error|credit.balance|spend.limit|usage limits"
    r"|quotaId': '[^']*PerDay|[sS]erviceQuotaExceeded|tokens per day",
    ErrorKind.BAD_KEY: r"invalid_api_key|authentication_error|API_KEY_INVALID|UNAUTHENTICATED",
    ErrorKind.RATE_LIMIT: r"rate_limit|RESOURCE_EXHAUSTED|[tT]hrottlingException",
    ErrorKind.CONTEXT_OVERFLOW: r"context_length_exceeded|maximum context length|prompt is too long"
    r"|exceeds? (the )?context (window|limit)|input token count.{0,20} exceeds"
    r"|[iI]nput is too long|too many tokens:",
    ErrorKind.OVERLOADED: r"overloaded|'UNAVAILABLE'|[sS]erviceUnavailableException",
}
_BY_STATUS = {
    401: ErrorKind.BAD_KEY,
    402: ErrorKind.QUOTA,
    403: ErrorKind.BAD_KEY,
    404: ErrorKind.NOT_FOUND,
    408: ErrorKind.SERVER,
    409: ErrorKind.SERVER,
    429: ErrorKind.RATE_LIMIT,
    503: ErrorKind.OVERLOADED,
    529: ErrorKind.OVERLOADED,
}
_MAX_ERROR_CHARS = 4000


def read_failure(status: int, headers: Mapping[str, str], document: Any) -> Failure:
    headers = {name.lower(): value for name, value in headers.items()}
    if isinstance(document, list) and document:
        document = document[0]
    error = (document.get("error") or document) if isinstance(document, dict) else document
    whole = str(error)[:_MAX_ERROR_CHARS]
    message = error.get("message") if isinstance(error, dict) else None
    if status < 400:  # an error inside a stream may carry its own status
        status = (
            count(error, "code")
            or count(document, "status")
            or (400 if re.search("invalid_|validationException", whole) else 500)
        )

    evidence = f"{headers.get('x-amzn-errortype', '')} {whole}"
    kind = next((kind for kind, sign in _SIGNS.items() if re.search(sign, evidence)), None)
    usual = ErrorKind.INVALID_REQUEST if 400 <= status < 500 else ErrorKind.SERVER
    kind = kind or _BY_STATUS.get(status, usual)
    final = headers.get("x-should-retry") == "false"
    if kind is ErrorKind.RATE_LIMIT and final:
        kind = ErrorKind.BUDGET
    text = message if isinstance(message, str) else whole
    return Failure(kind, text, _wait(headers, whole), final)


def _wait(headers: Mapping[str, str], error: str) -> float | None:
    in_body = re.search(r"retryDelay': '([\d.]+)s", error)
    for text, per_second in (
        (headers.get("retry-after-ms"), 1000),
        (headers.get("retry-after"), 1),
        (in_body and in_body[1], 1),
    ):
        with suppress(ValueError):
            if text and 0 <= float(text) < math.inf:
                return float(text) / per_second
    with suppress(KeyError, ValueError, TypeError):
        from email.utils import parsedate_to_datetime as parse  # slow to import, rarely needed

        now = parse(headers["date"]).timestamp() if "date" in headers else time.time()
        return max(0.0, parse(headers["retry-after"]).timestamp() - now)
    return None
