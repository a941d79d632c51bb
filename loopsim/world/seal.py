"""Refuses network, subprocesses and writes. It guards against accidents, not hostile code."""

from __future__ import annotations

import ipaddress
import os
import socket
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote, urlsplit

from loopsim.engine.user_code import is_user_file
from loopsim.options import Options
from loopsim.trace import Blocked

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
# For each audit event, where its paths are, each with the place of the folder that it is under.
_PATH_EVENTS: dict[str, tuple[tuple[int, int | None], ...]] = {
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.rmdir": ((0, 1),),
    "os.rename": ((0, 2), (1, 3)),
    "os.link": ((0, 2), (1, 3)),
    "os.symlink": ((1, 2),),
    "os.truncate": ((0, None),),
    "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),),
    "os.utime": ((0, 3),),
    "os.setxattr": ((0, None),),
    "os.removexattr": ((0, None),),
    "shutil.rmtree": ((0, None),),
}
_EXEC_EVENTS = (
    *("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork"),
    *("os.forkpty", "os.startfile", "pty.spawn", "webbrowser.open", "_winapi.CreateProcess"),
)
_DEVICES = (os.devnull, "/dev/stdout", "/dev/stderr")
# These ask in passing and do without, so a refusal is no news to the user.
_CASUAL_CALLERS = ("platform", "ctypes.util", "uuid", "importlib._bootstrap_external")


is_lifted: ContextVar[bool] = ContextVar("is_lifted", default=False)
_lifts: list[None] = []


@contextmanager
def lifted() -> Iterator[None]:
    """For a recording's own work: passing a request on, and writing the cassette."""
    token = is_lifted.set(True)
    _lifts.append(None)
    try:
        yield
    finally:
        _lifts.pop()
        is_lifted.reset(token)


class SealError(PermissionError):
    """The target tried something that the sandbox does not allow."""


class Seal:
    def __init__(self, options: Options, scratch: str, on_real_io: Callable[[], None]) -> None:
        self._on_real_io = on_real_io
        self.on_block: Callable[[Blocked], None] = lambda blocked: None
        self.may_fork = False  # true only while the sandbox forks itself
        self._may_exec = options.allow_exec
        self._writable = tuple(os.path.realpath(path) for path in (scratch, *options.allow_write))
        self._hosts = {_split_host(host) for host in options.allow_host}
        self._listening: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._checks: dict[str, Callable[[str, tuple[Any, ...]], None]] = {
            "open": self._check_open,
            "sqlite3.connect": self._check_database,
            "socket.bind": self._check_bind,
            "os.kill": self._check_kill,
            "os.killpg": self._check_kill,
            **dict.fromkeys(
                ("socket.connect", "socket.sendto", "socket.sendmsg"), self._check_peer
            ),
            **dict.fromkeys(_PATH_EVENTS, self._check_paths),
            **dict.fromkeys(_EXEC_EVENTS, self._check_exec),
            **dict.fromkeys(
                ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"),
                self._check_lookup,
            ),
        }

    def install(self) -> None:
        checks = self._checks

        def audit(event: str, args: tuple[Any, ...]) -> None:
            if event in checks:
                checks[event](event, args)

        sys.addaudithook(audit)
        self._patch_sockets()
        with suppress(ImportError):  # multiprocessing starts processes with no audit event
            import _posixsubprocess

            fork_exec = _posixsubprocess.fork_exec

            def checked_fork_exec(*args: Any) -> int:
                self._check_exec("fork_exec", args)
                return fork_exec(*args)

            _posixsubprocess.fork_exec = checked_fork_exec

    def _refuse(self, blocked: Blocked) -> None:
        if is_lifted.get():
            return
        frame: Any = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__") in (__name__, "subprocess"):
            frame = frame.f_back
        if frame.f_globals.get("__name__") not in _CASUAL_CALLERS:
            self.on_block(blocked)
        raise SealError(f"loopsim's seal refused {blocked.what}; {blocked.advice}")

    # Writes

    def _check_open(self, _: str, args: tuple[Any, ...]) -> None:
        path, _mode, flags = args
        if flags & _WRITING and not isinstance(path, int) and os.fsdecode(path) not in _DEVICES:
            self._check_write(os.path.realpath(os.fsdecode(path)))

    def _check_paths(self, event: str, args: tuple[Any, ...]) -> None:
        for at, folder_at in _PATH_EVENTS[event]:
            path, folder = args[at], None if folder_at is None else args[folder_at]
            if isinstance(path, int):
                path = f"/dev/fd/{path}"
            elif folder is not None and folder >= 0:
                path = os.path.join(f"/dev/fd/{folder}", os.fsdecode(path))
            path = os.fsdecode(path)
            if event == "os.mkdir" and os.path.lexists(path):
                continue  # it will fail by itself, in the way that `exist_ok` expects
            parent, name = os.path.split(path.rstrip(os.sep))
            acts_on_link = event in ("os.remove", "os.rename", "os.symlink")
            real = os.path.join(os.path.realpath(parent), name)
            self._check_write(real if acts_on_link else os.path.realpath(path))

    def _check_database(self, _: str, args: tuple[Any, ...]) -> None:
        name = os.fsdecode(args[0])
        if name.startswith("file:"):
            if any(mode in name for mode in ("mode=ro", "mode=memory", "immutable=1")):
                return
            name = unquote(urlsplit(name).path)
        if name not in ("", ":memory:"):
            self._check_write(os.path.realpath(name))

    def _check_write(self, path: str) -> None:
        if any(
            path == root or path.startswith(root.rstrip(os.sep) + os.sep) for root in self._writable
        ):
            return
        if "__pycache__" in path and not is_user_file(path):
            return  # without its byte code cache a library takes seconds to import, every time
        shown = os.path.relpath(path) if path.startswith(os.getcwd() + os.sep) else path
        self._refuse(Blocked("write", f"a write to {shown}", f"pass --allow-write {shown}"))

    # Processes

    def _check_exec(self, event: str, args: tuple[Any, ...]) -> None:
        if self.may_fork:
            return
        if not self._may_exec:
            program = args[0] if args and isinstance(args[0], str | bytes) else "a new process"
            self._refuse(
                Blocked(
                    "process", f"to start {os.fsdecode(program).split()[0]}", "pass --allow-exec"
                )
            )
        self._on_real_io()

    def _check_kill(self, event: str, args: tuple[Any, ...]) -> None:
        if not (self._may_exec or self.may_fork or args[0] == os.getpid() or args[1] == 0):
            self._refuse(Blocked("process", "a signal to another process", "pass --allow-exec"))

    # The network

    def _patch_sockets(self) -> None:
        real_getaddrinfo = socket.getaddrinfo

        def getaddrinfo(host: Any, *args: Any, **options: Any) -> Any:
            found = real_getaddrinfo(host, *args, **options)
            ports = [port for name, port in self._hosts if name == _host_name(host)]
            self._hosts |= {(str(entry[4][0]), port) for entry in found for port in ports}
            return found

        socket.getaddrinfo = getaddrinfo
        # These look a name up before they raise their audit event.
        for name in ("connect", "connect_ex", "sendto"):
            setattr(socket.socket, name, self._checked(getattr(socket.socket, name)))

    def _checked(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def checked(sock: socket.socket, *args: Any) -> Any:
            self._check_peer("", (sock, args[-1]))
            return method(sock, *args)

        return checked

    def _check_bind(self, _: str, args: tuple[Any, ...]) -> None:
        sock, address = args
        if isinstance(address, str) and not address.startswith("\0"):
            self._check_write(os.path.realpath(address))
        with suppress(TypeError):
            self._listening.add(sock)

    def _check_lookup(self, _: str, args: tuple[Any, ...]) -> None:
        if _lifts:  # asyncio looks names up in a thread, which does not inherit `is_lifted`
            return
        host = _host_name(args[0])
        known = ("", "localhost", socket.gethostname().lower(), *(name for name, _ in self._hosts))
        if host not in known and not _is_address(host):
            self._refuse(Blocked("network", f"a connection to {host}", f"pass --allow-host {host}"))

    def _check_peer(self, _: str, args: tuple[Any, ...]) -> None:
        address = args[1]
        if address is None or address in self._own_addresses():
            return
        if isinstance(address, tuple):
            host, port = _host_name(address[0]), address[1]
        else:
            host, port = os.fsdecode(address), None
        if self._hosts.isdisjoint({(host, port), (host, None)}):
            shown = host if port is None else f"{host}:{port}"
            self._refuse(
                Blocked("network", f"a connection to {shown}", f"pass --allow-host {host}")
            )
        self._on_real_io()

    def _own_addresses(self) -> Iterable[Any]:
        for sock in self._listening:
            with suppress(OSError):
                yield sock.getsockname()


def _host_name(host: Any) -> str:
    return os.fsdecode(host or "").lower()


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _split_host(text: str) -> tuple[str, int | None]:
    if text.startswith("/") or _is_address(text):
        return text, None
    parts = urlsplit(text if "//" in text else f"//{text}")
    return parts.hostname or "", parts.port
