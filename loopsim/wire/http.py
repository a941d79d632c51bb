"""HTTP as plain data, so that one fake provider serves every client library and the server."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class HttpRequest:
    method: str
    url: str
    headers: Mapping[str, str]  # looked up by lower-case name
    body: bytes = b""
    timeout: float | None = None  # the client's read timeout in seconds, where it is known


@dataclass(frozen=True, slots=True)
class HttpResponse:
    """A reply and its pacing. Whoever delivers it does the waiting, on a real or virtual clock."""

    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    # Each piece of the body follows a pause in seconds. A pause may be infinite, and the pieces
    # may never end.
    body: Iterable[tuple[float, bytes]] = ()
    delay: float = 0.0  # before the headers; infinite for a hang
    dropped: bool = False  # the connection breaks after `delay`, with no reply
