"""What two steps must share to count as the same, or nearly the same."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

from rapidfuzz.distance import Indel, Prefix

_COMPARED_CHARS = 600  # similarity is quadratic, so long texts are compared by their two ends
_HEADLINE_CHARS = 100  # a result says near its start whether it failed
_COMMAND_CHARS = range(20, 2000)
_COSMETIC = b" \t;'\"`"
_REACH = 56  # a volatile value and its name lie this near to where two results part
_MOST_VOLATILE_VALUES = 12

# Ids in arguments say what to act on, so only those that name the request itself are set aside.
_VOLATILE_ARGUMENT = re.compile(
    r"(request|trace|correlation|call)_?id|idempotency_?key|nonce|timestamp|attempt", re.I
)
# A `clock` or a `request` says only when and how a call was made. An id may name a new record.
_VOLATILE = re.compile(
    r"""(?<![a-z0-9])(?:
      (?P<request>
        (?:(?:request|message|trace|event|call|run)_?id|nonce|etag|pid)["']?\s*[:=]\s*["']?[\w-]+
      | (?:pid|attempt)["':=\s\#]+\d+
      | (?:msg|req|call|run|trace|evt)[_-][a-z]*\d[a-z0-9]* )
    | (?P<uuid> (?:[a-z]*id["']?\s*[:=]\s*["']?)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12} )
    | (?P<id>
        (?:[a-z]*id(?<!paid)(?<!valid)|created_?at)
          (?:["']?\s*[:=]\s*["']?|\ \#?)[a-z_-]*\d[\w:+-]*
      | (?:0x|(?=\d*[a-f]))(?=[a-f]*\d)[0-9a-f]{8,}\b )
    | (?P<clock>
        (?:ts|timestamp|time|(?:[a-z]+ed)?at|duration|elapsed|took|latency)
          (?:_[a-z]{1,7})?["']?\s*[:=]\s*["']?\d[\w.:+-]*
      | (?:\d{4}-\d\d-\d\d[t\ ])?\d\d:\d\d:\d\d(?:[.,]\d+)?
      | \d{4}-\d\d-\d\dt\d\d:\d\d
      | 1\d{9}(?:\d{3}|\.\d+)?\b(?!\.[a-z])
      | \d+(?:\.\d+)?\ ?(?:[mµun]?s|secs?|(?:milli)?seconds?)\b )
    )""",
    re.X,
)
# A tool that hands out the next of something gives a new one each time, however alike they look.
_TAKES = re.compile(r"(?:^|[\W_])(?:next|pop|take|claim|dequeue|receive|pull|new|random)(?![a-z])")
_SENT = re.compile(r"\b(?:sent|posted|delivered)\b")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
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


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if hasattr(value, "tobytes"):  # the printed form of an image leaves out what it shows
        value = value.tobytes()
    if isinstance(value, bytes | bytearray):
        return value.decode("latin-1")
    return str(value)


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
        (str(name), _as_text(value))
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


def _volatile_at(text: str, place: int) -> re.Match[str] | None:
    for match in _VOLATILE.finditer(text):
        if match.end() >= place:
            return match if match.start() <= place else None
    return None


def differences(a: str, b: str) -> set[str] | None:
    """The kinds of volatile value in which two texts differ; None if they differ in more.

    Only the places where they part are read closely, so a long result costs little.
    """
    kinds: set[str] = set()
    for _ in range(_MOST_VOLATILE_VALUES):
        if a == b:
            return kinds
        place = Prefix.similarity(a, b)
        start, end = max(place - _REACH, 0), place + _REACH
        here = _volatile_at(a[start:end].lower(), place - start)
        there = here and _VOLATILE.match(b[start:end].lower(), here.start())
        if not (here and there) or there.end() < place - start:
            break
        kinds.add(str(here.lastgroup))
        a, b = a[start + here.end() :], b[start + there.end() :]
    return None


class Step:
    """One action and its result. The costly views are made only when a comparison needs them."""

    def __init__(
        self, tool: str | None, args: object, result: object, text: object, context: object
    ) -> None:
        self.tool = tool
        if tool is None:
            self.names: tuple[str, ...] = ()
            self.action = " ".join(_as_text(text).split())
        else:
            self.names, self.action = _argument_values(args)
        # A command that is only quoted or spaced anew, and gives the same result, is no new call.
        is_command = len(self.action) in _COMMAND_CHARS
        spelt = (
            self.action.encode(errors="replace").translate(None, _COSMETIC) if is_command else b""
        )
        self.call = (tool, self.names, spelt.lower() or self.action)
        self.result = _as_text(result)
        self.context = context
        self.headline = self.result[:_HEADLINE_CHARS].lower()

    @cached_property
    def failed(self) -> bool:
        """A guess, for a result may be a record of a failure. The first verdict in it counts."""
        # With no tool, the result is a person's or an agent's words, which may be about an error.
        failure = self.tool is not None and _FAILURE.search(self.headline)
        return bool(failure and not _RECEIPT.search(self.headline[: failure.start()] + "x"))

    @cached_property
    def error_class(self) -> str:
        """The first sentence, less its numbers and whatever it echoes of the arguments."""
        message = self.result[:_COMPARED_CHARS].lower()
        for value in self.action[:_COMPARED_CHARS].lower().splitlines():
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

    def repeats(self, other: Step) -> Literal["surely", "perhaps"] | None:
        """Whether the same call came to the same thing."""
        kinds = differences(self.result, other.result)
        if kinds is None or self.context != other.context:
            return None
        if kinds and _TAKES.search(_CAMEL_HUMP.sub("_", self.tool or "").lower()):
            return None
        # An id stamps a receipt if that says "sent", or if it is a UUID that comes with a new time.
        is_record = "id" in kinds or kinds == {"uuid"}
        doubtful = (is_record and not _SENT.search(self.headline)) or (kinds and not self.tool)
        return "perhaps" if doubtful else "surely"
