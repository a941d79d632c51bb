"""Decoding a run's requests, doing the work for each history item and each tool only once."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_json

from loopsim.messages import Request, ToolSpec
from loopsim.wire.api import Api, Call, with_history
from loopsim.wire.context import ContextRules
from loopsim.wire.growth import Seam
from loopsim.wire.history import History, Memory
from loopsim.wire.http import HttpRequest
from loopsim.wire.jsontext import Json, WireError, as_wire_error, parse_object

_RECENT_CONVERSATIONS = 32


@dataclass(slots=True)
class _Decoded:
    url: str
    fields: Json
    settings: Request
    rules: ContextRules
    history: History
    seam: Seam | None = None


class Decoder:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._recent: deque[_Decoded] = deque(maxlen=_RECENT_CONVERSATIONS)
        self._specs: dict[tuple[Api, bytes], tuple[ToolSpec, ...]] = {}
        self._tool_sets: dict[tuple[Api, bytes], tuple[ToolSpec, ...]] = {}
        self._tool_chars: dict[int, int] = {}  # by the identity of a set that is kept above

    def decode(self, api: Api, http: HttpRequest) -> Call:
        try:
            with as_wire_error():
                decoded = self._grown(api, http) or self._afresh(api, http)
        except WireError as error:
            return Call(api, _best_effort(api, http), error.failure, 0, http, error=error)
        history, settings, rules = decoded.history, decoded.settings, decoded.rules
        breach = history.breach or api.objection(decoded.fields, history)
        request = with_history(settings, history)
        chars = len(request.system) + self._tool_chars[id(settings.tools)] + history.chars
        chars, compacts = rules.apply(history, chars, self._memory.context_window)
        unsampled = rules.prepares_only or (compacts and rules.pauses)
        rejection, fields = breach.failure if breach else None, decoded.fields
        return Call(
            api,
            request,
            rejection,
            chars,
            http,
            fields,
            settings,
            history,
            breach,
            compacts,
            unsampled,
        )

    def _grown(self, api: Api, http: HttpRequest) -> _Decoded | None:
        for position, earlier in enumerate(self._recent):
            growth = earlier.url == http.url and earlier.seam and earlier.seam.grown_to(http.body)
            if growth:
                seam, items = growth
                history = earlier.history.fork()
                api.read_items(items, history, self._memory)
                del self._recent[position]
                self._recent.appendleft(
                    _Decoded(
                        http.url, earlier.fields, earlier.settings, earlier.rules, history, seam
                    )
                )
                return self._recent[0]
        return None

    def _afresh(self, api: Api, http: HttpRequest) -> _Decoded:
        fields, history = parse_object(http.body), History()
        settings = api.settings(http.url, fields)
        system, tools = settings.system, self._tools(api, api.raw_tools(fields))
        if earlier := api.earlier_turn(fields, self._memory):
            history = earlier.history.fork()
            api.read_items(earlier.output, history, self._memory)
            history.index = 0
            if earlier.settings:
                system = system or earlier.settings.system
                tools = tools or tuple(earlier.settings.tools)
        api.read_items(api.items(fields), history, self._memory)
        fields.pop(api.history_key, None)
        settings = replace(settings, system=system, tools=tools)
        decoded = _Decoded(http.url, fields, settings, api.context_rules(fields), history)
        if earlier is None and api.history_key != "prompt":  # a list of prompts is no history
            decoded.seam = Seam.find(http.body, api.history_key)
            self._recent.appendleft(decoded)
        return decoded

    def _tools(self, api: Api, raw_tools: list[Any]) -> tuple[ToolSpec, ...]:
        """The same objects for the same declarations, so that callers can cache by identity."""
        key = api, to_json(raw_tools)
        if key not in self._tool_sets:
            tools = tuple(spec for raw in raw_tools for spec in self._tool(api, raw))
            self._tool_sets[key] = tools
            self._tool_chars[id(tools)] = sum(
                len(tool.name) + len(tool.description) + len(to_json(tool.parameters))
                for tool in tools
            )
        return self._tool_sets[key]

    def _tool(self, api: Api, raw: Any) -> tuple[ToolSpec, ...]:
        key = api, to_json(raw)
        if key not in self._specs:
            self._specs[key] = api.read_tools([raw])
        return self._specs[key]


def _best_effort(api: Api, http: HttpRequest) -> Request:
    try:
        return api.read_request(http.url, http.body)
    except WireError:
        return Request(messages=())
