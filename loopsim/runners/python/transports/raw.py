"""HTTP/1.1 as bytes, for clients that are intercepted at their connection."""

from __future__ import annotations

from collections.abc import Iterator

from loopsim.runners.python.transports.backend import route
from loopsim.wire import HttpRequest


def parse_request(data: bytes, origin: str, timeout: float | None) -> HttpRequest | None:
    """The request, or None while some of it is still to be sent."""
    head, found, body = data.partition(b"\r\n\r\n")
    if not found:
        return None
    start, *lines = head.decode("latin-1").split("\r\n")
    method, path, _ = start.split(" ")
    pairs = (line.partition(":") for line in lines)
    headers = {name.lower(): value.strip() for name, _, value in pairs}
    if "chunked" in headers.get("transfer-encoding", ""):
        if not body.endswith(b"0\r\n\r\n"):
            return None
        body = b"".join(_chunks(body))
    elif len(body) < int(headers.get("content-length", 0)):
        return None
    return HttpRequest(method, absolute(origin, path), headers, body, timeout)


def absolute(origin: str, path: str) -> str:
    return origin + path if path.startswith("/") else path


def _chunks(body: bytes) -> Iterator[bytes]:
    start = 0
    while size := int(body[start : (end := body.index(b"\r\n", start))], 16):
        yield body[end + 2 : end + 2 + size]
        start = end + size + 4


def reply_pieces(request: HttpRequest) -> Iterator[tuple[float, bytes]]:
    """The reply's bytes, each piece after a pause. The connection then closes."""
    response = route.backend.exchange(request)
    if response.dropped:
        yield response.delay, b""
        return
    headers = {**response.headers, "transfer-encoding": "chunked", "connection": "close"}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    yield response.delay, f"HTTP/1.1 {response.status} loopsim\r\n{lines}\r\n".encode("latin-1")
    for seconds, piece in response.body:
        yield seconds, b"%x\r\n%s\r\n" % (len(piece), piece) if piece else b""
    yield 0.0, b"0\r\n\r\n"
