"""What two steps must share to count as the same, or nearly the same."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import cached_property

from rapidfuzz.distance import Indel

_COMPARED_CHARS = 600  # similarity is quadratic, so long texts are compared by their two ends
_HEADLINE_CHARS = 100  # a result says near its start whether it failed

# Ids in arguments say what to act on, so only those that name the request itself are set aside.
_VOLATILE_ARGUMENT = re.compile(
    r"(request|trace|correlation|call)_?id|idempotency_?key|nonce|timestamp|attempt", re.I
)
_VOLATILE = re.compile(
    r"""(?<![a-z0-9])(?:
      (?:[a-z]*id|ts|nonce|etag|timestamp|time|(?:[a-z]+ed)?at|duration|elapsed|took|latency|attempt)
        (?<!paid)(?<!valid)(?:_[a-z]{1,7})?["']?\s*[:=]\s*["']?[a-z_-]*\d[\w.:+-]*
    | (?:request|message|trace|event|call|run)_?id["']?\s*[:=]\s*["']?[\w-]+
    | (?:p?id|attempt)\s\#?[a-z_-]*\d[\w-]*
    | [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
    | (?:\d{4}-\d\d-\d\d[t\ ])?\d\d:\d\d:\d\d(?:[.,]\d+)?
    | \d{4}-\d\d-\d\dt\d\d:\d\d
    | 1\d{9}(?:\d{3}|\.\d+)?\b
    | \d+(?:\.\d+)?\ ?(?:[mµun]?s|secs?|(?:milli)?seconds?)\b
    | (?:0x|(?=\d*[a-f]))(?=[a-f]*\d)[0-9a-f]{8,}\b
    | (?:msg|req|call|run|trace|evt|txn)[_-][a-z]*\d[a-z0-9]*
    )""",
    re.X,
)
_NUMBER = re.compile(r"\d+")
_FAILURE = re.compile(
    r"\b(?<!/)(?<!no\ )(?<!\b0\ )(?:\w*error|\w*exception|traceback|failed|failure|invalid|denied"
    r"|refused|timed\ out|unable\ to|cannot|could\ ?n[o']t|not\ found|no\ such|exceeded"
    r"|unavailable|nothing\ found|no\ (?:more\ )?(?:results?|match(?:es)?))\b(?!\.\w)"
    r"""(?!["']?\s*[:=]\s*(?:null|none|false|0\b|""|''|\[\]))"""
)
_PENDING = re.compile(r"\b(?:pending|running|queued|in.progress|processing|waiting|not.ready)\b")
_RECEIPT = re.compile(
    r"\b(?:ok(?:ay)?|done|true|success\w*|sent|saved|created|updated|edited|written|wrote|added"
    r"|deleted|removed|applied|replaced|accepted|recorded|stored|scheduled|booked)\b"
    r"""(?!["']?\s*[:=]\s*false)"""
    r"|^\s*(?:none|null|\{\})?\s*$"
)


def _as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else str(value)


def _argument_values(args: object) -> tuple[tuple[str, ...], str]:
    """The names and the values of the arguments, whatever their order and JSON spacing."""
    if isinstance(args, str) and args.lstrip().startswith("{"):
        try:
            args = json.loads(args)
        except (ValueError, RecursionError):
            return (), args
    if not isinstance(args, Mapping):
        return (), _as_text(args)
    pairs = sorted(
        (str(name), str(value))
        for name, value in args.items()
        if not _VOLATILE_ARGUMENT.fullmatch(str(name))
    )
    return tuple(name for name, _ in pairs), "\n".join(value for _, value in pairs)


def _ends(text: str) -> str:
    half = _COMPARED_CHARS // 2
    return text if len(text) <= _COMPARED_CHARS else text[:half] + text[-half:]


def similar(a: str, b: str, at_least: float) -> bool:
    return Indel.normalized_similarity(_ends(a), _ends(b), score_cutoff=at_least) > 0


def without_numbers(text: str) -> str:
    return _NUMBER.sub("#", text)


def _without_volatile(text: str) -> str:
    return _VOLATILE.sub("#", text.lower())


def _reports_failure(headline: str) -> bool:
    """An edit's receipt may go on to quote code about errors, so the first verdict counts."""
    failure = _FAILURE.search(headline)
    return failure is not None and not _RECEIPT.search(headline[: failure.start()] + "x")


class Step:
    """One action and its result. The costly views are made only when a comparison needs them."""

    def __init__(self, tool: str | None, args: object, result: object, text: object) -> None:
        self.tool = tool
        if tool is None:
            self.names: tuple[str, ...] = ()
            self.action = _without_volatile(" ".join(_as_text(text).split()))
        else:
            self.names, self.action = _argument_values(args)
        self.result = _as_text(result)
        self.headline = self.result[:_HEADLINE_CHARS].lower()
        # With no tool, the result is a person's or an agent's words, which may be about an error.
        self.failed = tool is not None and _reports_failure(self.headline)

    @cached_property
    def stable_result(self) -> str:
        return _without_volatile(self.result)

    @cached_property
    def error_class(self) -> str:
        """The first sentence, less its numbers and whatever it echoes of the arguments."""
        message = self.stable_result
        for value in self.action.lower().splitlines():
            if len(value) > 3:
                message = message.replace(value, "#")
        return without_numbers(message.partition(". ")[0])

    @property
    def pending(self) -> bool:
        return not self.failed and bool(_PENDING.search(self.headline))

    @property
    def is_receipt(self) -> bool:
        """True if the result only confirms an action, and so is the same for different work."""
        return bool(_RECEIPT.search(self.headline))

    def same_action(self, other: Step) -> bool:
        return self.action == other.action and self.names == other.names

    def same_result(self, other: Step) -> bool:
        return self.result == other.result or self.stable_result == other.stable_result
