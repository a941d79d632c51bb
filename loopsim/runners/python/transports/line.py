"""A socket that leads to the run's backend and nowhere else.

It is one end of a socket pair, so selectors and event loops work on it as they are. What the
client sends goes straight to a `Connection`. Each reply is asked for on the client's own stack,
and then paced on the virtual clock, by a thread where the client cannot do its own waiting.
"""

from __future__ import annotations

import _socket  # its methods are unpatched: the clock takes the others' traffic for real input
import contextvars
import selectors
import socket
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, NoReturn
from weakref import WeakKeyDictionary, finalize

from loopsim.runners.python.clock.scheduler import FOREVER
from loopsim.runners.python.transports.backend import in_pieces, route

if TYPE_CHECKING:
    from socket import socket as _Socket

    from loopsim.runners.python.transports.connection import Answer, Pieces
else:
    _Socket = object

_SMALLEST_BUFFER = 8_000  # of a socket pair, on any system
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
lines: WeakKeyDictionary[socket.socket, Line] = WeakKeyDictionary()


def _is_ready(descriptor: int, event: int, timeout: float | None) -> bool:
    with _Selector() as selector:
        selector.register(descriptor, event)
        return bool(selector.select(timeout))


class Line:
    def __init__(self, far: socket.socket, host: str, port: int, timeout: float | None) -> None:
        from loopsim.runners.python.transports.connection import Connection  # h11 is slow to load

        self.connection = Connection(host, port, self._refuse)
        self.hung_up = threading.Event()
        self.is_watched = False  # by a selector, so that no `recv` need come before the reply
        self.refusal: OSError | None = None
        self._far, self._timeout = far, timeout
        self._writing = threading.Lock()
        self._due: deque[Answer] = deque()
        far.setblocking(False)

    def send(self, data: Any, timeout: float | None) -> None:
        if data:
            self._due += self.connection.receive(bytes(data))
        if self.is_watched or self.connection.websocket:
            self.answer(timeout)

    def answer(self, timeout: float | None) -> None:
        """A blocking client sets its read timeout after it has sent, so this waits for its read."""
        while self._due:
            pieces = self._due.popleft()(timeout or self._timeout)
            if not (self.is_watched or self.connection.websocket):
                self._play_for_reader(pieces, timeout or FOREVER)
            else:
                self._play_behind(pieces if route.blocks else chain([next(pieces)], pieces))

    def _play_for_reader(self, pieces: Pieces, patience: float) -> None:
        """A blocked reader can do its own waiting for a short reply, which saves a thread."""
        room = _SMALLEST_BUFFER
        for seconds, piece in pieces:
            room -= len(piece or b"")
            if seconds > patience or room < 0:
                self._play_behind(chain([(seconds, piece)], pieces))
                return
            if not self._play([(seconds, piece)]):
                return
            patience = 0 if piece else patience - seconds

    def _play_behind(self, pieces: Pieces) -> None:
        play = contextvars.copy_context().run
        threading.Thread(target=play, args=(self._play, pieces), daemon=True).start()

    def _refuse(self, path: str) -> NoReturn:
        try:
            route.gate.refuse_connection(self.connection.host, self.connection.port, path)
        except OSError as refusal:
            self.refusal = refusal
            self._far.close()
            raise

    def _play(self, pieces: Iterable[tuple[float, bytes | None]]) -> bool:
        """False once the line is closed, from either end."""
        with suppress(OSError, ValueError):
            for seconds, piece in pieces:
                if (seconds and self.hung_up.wait(min(seconds, FOREVER))) or piece is None:
                    self._far.close()
                    return False
                with self._writing:
                    for part in in_pieces(piece):
                        self._write(part)
            return True
        return False

    def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[_socket.socket.send(self._far, data) :]
            except BlockingIOError:
                _is_ready(self._far.fileno(), selectors.EVENT_WRITE, None)


class _Diverted(_Socket):
    """Mixed into the class of a socket that already exists."""

    __slots__ = ()

    def send(self, data: Any, *_: Any) -> int:
        lines[self].send(data, self.gettimeout())
        return memoryview(data).nbytes

    def sendall(self, data: Any, *_: Any) -> None:
        self.send(data)

    def sendmsg(self, buffers: Any, *_: Any) -> int:
        return self.send(b"".join(buffers))

    def recv(self, *args: Any) -> bytes:
        self._wait()
        return _socket.socket.recv(self, *args)

    def recv_into(self, *args: Any, **options: Any) -> int:
        self._wait()
        return _socket.socket.recv_into(self, *args, **options)

    def _wait(self) -> None:
        line, timeout = lines[self], self.gettimeout()
        if line.refusal:
            raise line.refusal
        line.answer(timeout)
        if timeout != 0 and not _is_ready(super().fileno(), selectors.EVENT_READ, timeout):
            raise TimeoutError("The read operation timed out")

    def fileno(self) -> int:
        lines[self].is_watched = True
        lines[self].answer(self.gettimeout())
        return super().fileno()

    def shutdown(self, how: int) -> None:
        if how != socket.SHUT_WR:
            socket.socket.shutdown(self, how)

    def _real_close(self, *args: Any) -> None:
        lines[self].hung_up.set()
        super()._real_close(*args)  # type: ignore[misc]

    def getpeername(self) -> tuple[str, int]:
        return "127.0.0.1", lines[self].connection.port

    getsockname = getpeername
    write, read = send, recv

    def _nothing(self, *_: Any, **__: Any) -> None:
        """TCP's options mean nothing here, and the TLS that a client asks for is left out."""

    setsockopt = do_handshake = getpeercert = selected_alpn_protocol = pending = _nothing


@cache
def _diverted(kind: type) -> type:
    return type(kind.__name__, (_Diverted, kind), {"__slots__": ()})


def divert(
    sock: socket.socket, far: socket.socket, host: str, port: int, timeout: float | None = None
) -> Line:
    """Make a line of `sock`, whose other end is `far`."""
    line = lines[sock] = Line(far, host, port, timeout)
    kind: type = sock.__class__
    sock.__class__ = _diverted(kind)
    finalize(sock, far.close)
    return line


def dial(host: str, port: int, *, is_secure: bool, timeout: float | None = None) -> socket.socket:
    near, far = socket.socketpair()
    divert(near, far, host, port, timeout).connection.is_secure = is_secure
    return near
