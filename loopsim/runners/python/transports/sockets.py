"""Any other client, at its socket.

A connection shows no path until it is used. So one that the seal would refuse, to a port where
models are served, is given a line to the backend, and is refused later if it is not for a model.
"""

from __future__ import annotations

import ipaddress
import os
import socket
from collections.abc import Callable
from typing import Any, NoReturn

from loopsim.runners.python.transports.backend import route, unhandled_path
from loopsim.runners.python.transports.line import divert, lines
from loopsim.wire.services import may_serve_models

_FIRST_ADDRESS = ipaddress.IPv4Address("240.0.0.1")  # a reserved range, which leads nowhere
_names: dict[str, str] = {}  # by the address that each was given


def _is_ours(host: str, port: Any) -> bool:
    return may_serve_models(port) and not route.gate.allows(host, port)


def _is_name(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host not in ("", "localhost", socket.gethostname().lower())
    return False


def patch_sockets() -> None:
    real_lookup = socket.getaddrinfo

    def getaddrinfo(host: Any, port: Any, *args: Any, **options: Any) -> Any:
        name = os.fsdecode(host or "").lower()
        number = int(port) if str(port).isdigit() else port
        if not (_is_name(name) and _is_ours(name, number)):
            return real_lookup(host, port, *args, **options)
        unused = str(_FIRST_ADDRESS + len(_names))
        address = next((address for address, known in _names.items() if known == name), unused)
        _names[address] = name
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, number))]

    socket.getaddrinfo = getaddrinfo
    for name, success in (("connect", None), ("connect_ex", 0)):
        setattr(socket.socket, name, _diverting(getattr(socket.socket, name), success))


def _diverting(real_connect: Callable[..., Any], success: int | None) -> Callable[..., Any]:
    def connect(sock: socket.socket, address: Any) -> Any:
        if not isinstance(address, tuple) or sock.type != socket.SOCK_STREAM:
            return real_connect(sock, address)
        given = os.fsdecode(address[0])
        host, port = _names.get(given, given), address[1]
        if not _is_ours(host, port):
            return real_connect(sock, (host, *address[1:]))
        if (path := unhandled_path.get()) is not None:
            route.gate.refuse_connection(host, port, path)
        near, far = socket.socketpair()
        with near:
            os.dup2(near.fileno(), sock.fileno(), inheritable=False)
        sock.settimeout(sock.gettimeout())
        if is_secure := hasattr(sock, "_sslobj"):  # it was wrapped before it connected
            vars(sock)["_sslobj"] = None
        divert(sock, far, host, port).connection.is_secure = is_secure
        return success

    return connect


def patch_tls(ssl: Any) -> None:
    """Nothing leaves the process, so a line carries plain text where the client expects TLS."""
    real_wrap_socket, real_wrap_bio = ssl.SSLContext.wrap_socket, ssl.SSLContext.wrap_bio

    class Plain:
        def __init__(self, incoming: Any, outgoing: Any) -> None:
            self._incoming, self.write = incoming, outgoing.write

        def read(self, size: int = 1024, buffer: Any = None) -> bytes | int:
            data: bytes = self._incoming.read(size)
            if not data and not self._incoming.eof:
                raise ssl.SSLWantReadError(ssl.SSL_ERROR_WANT_READ, "nothing to read yet")
            if buffer is None:
                return data
            buffer[: len(data)] = data
            return len(data)

        def __getattr__(self, name: str) -> Any:  # the handshake, and questions about it
            return False if name == "server_side" else lambda *args, **options: None

    def wrap_socket(self: Any, sock: Any, *args: Any, **options: Any) -> Any:
        if sock not in lines:
            return real_wrap_socket(self, sock, *args, **options)
        lines[sock].connection.is_secure = True
        return sock

    def wrap_bio(
        self: Any,
        incoming: Any,
        outgoing: Any,
        server_side: bool = False,
        server_hostname: Any = None,
        session: Any = None,
    ) -> Any:
        """The socket is not named here, so it is known by its host, and by being new."""
        host = os.fsdecode(server_hostname or "").lower()
        for line in list(lines.values()):
            each = line.connection
            if each.host == host and not (each.is_used or each.is_secure or line.hung_up.is_set()):
                each.is_secure = True
                return Plain(incoming, outgoing)
        return real_wrap_bio(self, incoming, outgoing, server_side, server_hostname, session)

    ssl.SSLContext.wrap_socket, ssl.SSLContext.wrap_bio = wrap_socket, wrap_bio


def patch_grpc(channels: Any) -> None:
    """gRPC connects in native code, where a refusal would have no name and be retried."""
    real_init = channels.Channel.__init__

    def init(self: Any, target: str, *args: Any, **options: Any) -> None:
        host, _, port = target.rpartition("/")[2].partition(":")
        number = int(port) if port.isdigit() else 443
        if target.startswith("unix") or "[" in target or route.gate.allows(host, number):
            return real_init(self, target, *args, **options)  # type: ignore[no-any-return]
        real_init(self, f"unix:{os.devnull}", *args, **options)

        def refuse(*_: Any, **__: Any) -> NoReturn:
            route.gate.refuse_connection(host, number, transport="gRPC")

        vars(refuse).update(with_call=refuse, future=refuse)
        for kind in ("unary_unary", "unary_stream", "stream_unary", "stream_stream"):
            setattr(self, kind, lambda *args, **options: refuse)

    channels.Channel.__init__ = init
