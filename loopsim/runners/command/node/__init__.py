"""loopsim's end of the script that gives a Node process a virtual clock and takes its `fetch`."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from loopsim.adapters.node import framework_behind
from loopsim.engine.engine import ReplySource
from loopsim.trace import Started
from loopsim.wire import HttpRequest

PATH = "/_node"
_FOR_EVER = 1e12  # seconds; JSON has no infinity
_PIECES_AT_A_TIME = 64


def with_preload(environment: Mapping[str, str]) -> dict[str, str]:
    script = json.dumps(str(Path(__file__).with_name("preload.cjs")), ensure_ascii=False)
    options = f"--require {script} {environment.get('NODE_OPTIONS', '')}"
    return {**environment, "NODE_OPTIONS": options.strip()}


class NodeLink:
    """The process that first calls a model is the agent, and its clock becomes the run's."""

    def __init__(self) -> None:
        self.agent: int | None = None
        self.started = Started()
        self.reported = 0.0
        self._tool_seconds = 0.0  # that the latest fake tool is to take
        self._bodies: list[Iterator[tuple[float, bytes]]] = []

    @property
    def now(self) -> float:
        return self.reported + self._tool_seconds

    async def wait_in_tool(self, seconds: float) -> None:
        """The result goes out at once, and the script holds it back for this long."""
        self._tool_seconds = seconds

    def read(self, headers: Mapping[str, str]) -> dict[str, Any]:
        """The message of one request, whose time is noted."""
        message: dict[str, Any] = json.loads(unquote(headers["x-loopsim"]))
        if message["pid"] == self.agent:
            self.reported = max(self.reported, message["now"] / 1e3)
        return message

    def answer(self, message: Mapping[str, Any], body: bytes, replies: ReplySource) -> Any:
        if "read" in message:
            pieces = islice(self._bodies[message["read"]], _PIECES_AT_A_TIME)
            return [(min(pause, _FOR_EVER), b64encode(data).decode()) for pause, data in pieces]
        if (sent := message.get("send")) is None:
            seconds, self._tool_seconds = self._tool_seconds, 0.0
            return {"seconds": min(seconds, _FOR_EVER)}
        if not replies.handles(sent["method"], sent["url"]):
            return None
        if self.agent is None:
            self.agent, self.reported = message["pid"], message["now"] / 1e3
            self.started = Started(None, *framework_behind(sent["headers"]))
        timeout = min(sent["timeout"], float(sent["headers"].get("x-stainless-timeout", "inf")))
        http = HttpRequest(sent["method"], sent["url"], sent["headers"], body, timeout)
        response = replies.exchange(http)
        self._bodies.append(iter(response.body))
        return {
            "id": len(self._bodies) - 1,
            "status": response.status,
            "headers": dict(response.headers),
            "delay": min(response.delay, _FOR_EVER),
            "dropped": response.dropped,
        }
