"""What every API module provides, and the parts that are the same for all of them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from pydantic_core import from_json, to_json

from loopsim.messages import ErrorKind, Failure, Reply, Request, ToolSpec
from loopsim.wire.context import ContextRules
from loopsim.wire.failures import read_failure
from loopsim.wire.history import History, Memory, StoredTurn
from loopsim.wire.http import HttpRequest, HttpResponse
from loopsim.wire.jsontext import (
    Json,
    WireError,
    as_wire_error,
    expect,
    optional,
    parse_object,
    required,
)
from loopsim.wire.reader import StreamReader
from loopsim.wire.writer import StreamWriter

CREATED_AT = 1_767_225_600  # every reply bears one date, so that runs repeat byte for byte
CREATED_AT_ISO = "2026-01-01T00:00:00Z"
BUDGET_MESSAGE = "The budget for this run is spent."
REFUSAL_TEXT = "I'm sorry, I can't help with that."
UNKNOWN_LABEL = "unexpected_stop"


@dataclass(frozen=True, slots=True)
class Call:
    """A model call as the provider understood it."""

    api: Api
    request: Request
    rejection: Failure | None
    chars: int  # of the system prompt, the tools and every message
    http: HttpRequest = field(repr=False)
    fields: Json = field(default_factory=dict, repr=False)  # the body, but for its history
    settings: Request | None = field(default=None, repr=False)  # `request`, but for its history
    history: History = field(default_factory=History, repr=False)
    error: WireError | None = field(default=None, repr=False)
    compacts: bool = False  # the reply opens with a summary, which stands for the history
    unsampled: bool = False  # no model runs, so there is nothing for a script to say

    @property
    def may_cache(self) -> bool:
        return self.api.cache_marker in self.http.body

    @property
    def is_sdk_retry(self) -> bool:
        headers = self.http.headers
        amazon = headers.get("amz-sdk-request")
        first = not amazon or amazon.endswith("attempt=1") or "attempt=1;" in amazon
        return not first or headers.get("x-stainless-retry-count", "0") != "0"

    @property
    def has_server_tools(self) -> bool:
        declared = self.fields.get("tools")
        return isinstance(declared, list) and len(declared) > len(self.request.tools)


class Api(ABC):
    """One provider's dialect. It holds no state."""

    name: ClassVar[str]
    title: ClassVar[str]
    can_pause: ClassVar[bool] = False
    marks_refusals: ClassVar[bool] = True  # else a refusal is like any other answer
    has_loose_labels: ClassVar[bool] = True  # calls are known to come in a turn marked as finished
    cache_marker: ClassVar[bytes] = b""  # what a request must hold for anything to be cached
    has_keep_alive: ClassVar[bool] = True
    history_key: ClassVar[str]
    id_prefix: ClassVar[str] = ""
    reader: ClassVar[type[StreamReader]]
    writer: ClassVar[type[StreamWriter]]

    def __repr__(self) -> str:
        return f"<{self.title}>"

    def reports_usage(self, call: Call) -> bool:
        return True

    @abstractmethod
    def serves(self, path: str) -> bool: ...

    @abstractmethod
    def read_settings(self, url: str, body: Json) -> Request:
        """Everything but the history and the tools."""

    @abstractmethod
    def read_tool(self, tool: Json) -> Iterable[ToolSpec]:
        """The client-run tools that one entry of `tools` declares."""

    @abstractmethod
    def read_item(self, item: Json, history: History, memory: Memory) -> None: ...

    @abstractmethod
    def missing_results(self, history: History) -> WireError: ...

    @abstractmethod
    def write_reply(self, call: Call, reply: Reply) -> Json: ...

    @abstractmethod
    def write_error(
        self, failure: Failure, code: str | None = None, param: str | None = None
    ) -> tuple[int, Json]:
        """The status and body of an error reply."""

    def settings(self, url: str, body: Json) -> Request:
        return self.read_settings(url, body)

    def context_rules(self, body: Json) -> ContextRules:
        return ContextRules()

    def objection(self, body: Json, history: History) -> WireError | None:
        """A rule that the request breaks as a whole."""
        return self.missing_results(history) if history.unanswered else None

    def framed(self, call: Call, reply: Reply, response: HttpResponse) -> HttpResponse:
        """A reply as it travels, where a platform wraps the dialect in something of its own."""
        return response

    def items(self, body: Json) -> list[Any]:
        items = required(body, self.history_key, list)
        if not items:
            raise WireError(f"{self.history_key}: at least one message is required")
        return items

    def raw_tools(self, body: Json) -> list[Any]:
        return optional(body, "tools", list)

    def earlier_turn(self, body: Json, memory: Memory) -> StoredTurn | None:
        """The stored turn that this request continues."""
        return None

    def remember(self, call: Call, reply: Reply, document: Json, memory: Memory) -> None:  # noqa: B027
        """Keep what a later request may refer to."""

    def advance(self, call: Call, document: Json, memory: Memory) -> None:  # noqa: B027
        """Move a thread or conversation on, past a reply that will reach the client."""

    def require_results(self, history: History) -> None:
        if history.unanswered:
            history.reject(self.missing_results(history))
            history.unanswered.clear()

    def read_items(self, items: Iterable[Any], history: History, memory: Memory) -> None:
        for item in items:
            self.read_item(expect(item, dict, self.history_key), history, memory)
            history.index += 1

    def read_tools(self, raw_tools: list[Any]) -> tuple[ToolSpec, ...]:
        return tuple(s for tool in raw_tools for s in self.read_tool(expect(tool, dict, "tools")))

    def read_request(self, url: str, body: bytes) -> Request:
        """The request as it stands, without what a server would add or object to."""
        with as_wire_error():
            fields, history = parse_object(body), History()
            self.read_items(self.items(fields), history, Memory())
            tools = self.read_tools(self.raw_tools(fields))
            return with_history(replace(self.settings(url, fields), tools=tools), history)

    def stream_reader(self) -> StreamReader:
        return self.reader()

    def read_reply(self, status: int, headers: Mapping[str, str], body: bytes) -> Reply | Failure:
        return self.read_body(status, headers, body).result()

    def read_body(self, status: int, headers: Mapping[str, str], body: bytes) -> StreamReader:
        """Like `read_reply`, for callers that also want the label, or the usage of a failure."""
        reader = self.reader()
        if status < 300:
            reader.feed(body)
            reader.feed(b"\n\n")  # recorders trim the blank line that ends the last event
            reader.reply()
            if reader.ended or reader.failure or reader.is_stream:
                return reader
        try:
            document = from_json(body)
        except ValueError:
            document = body.decode(errors="replace")
        reader.failure = read_failure(status, headers, document)
        return reader

    def write_failure(self, failure: Failure, cause: WireError | None = None) -> HttpResponse:
        status, document = self.write_error(failure, *((cause.code, cause.param) if cause else ()))
        headers = {}
        if failure.retry_after is not None and math.isfinite(failure.retry_after):
            headers["retry-after"] = str(math.ceil(failure.retry_after))
            if failure.retry_after % 1:
                headers["retry-after-ms"] = str(round(failure.retry_after * 1000))
        if failure.kind is ErrorKind.BUDGET:
            headers["x-should-retry"] = "false"
        return json_response(document, status, headers)


def with_history(settings: Request, history: History) -> Request:
    tools = settings.tools
    if changes := history.tool_changes:
        kept = [tool for tool in tools if changes.get(tool.name, True) is True]
        tools = (*kept, *(tool for tool in changes.values() if isinstance(tool, ToolSpec)))
    system = "\n\n".join(filter(None, (settings.system, *history.system)))
    return replace(settings, messages=history.messages, system=system, tools=tools)


def tool_spec(source: Json, schema: Any) -> ToolSpec:
    name, description = required(source, "name", str), optional(source, "description", str)
    if not schema:
        return ToolSpec(name, description)
    return ToolSpec(name, description, expect(schema, dict, "parameters"))


def json_response(
    document: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> HttpResponse:
    all_headers = {"content-type": "application/json", **(headers or {})}
    return HttpResponse(status, all_headers, ((0.0, to_json(document)),))
