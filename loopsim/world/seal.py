"""Python's side of the seal: it refuses early, with a clear message, what the kernel would.

Where the kernel offers nothing it is the only barrier. It guards against accidents, not malice.
"""

from __future__ import annotations

import os
import socket
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NoReturn
from urllib.parse import unquote, urlsplit

from loopsim.trace import Blocked
from loopsim.world import bytecode, note_sealed, refusals
from loopsim.world.hosts import Hosts, is_address, is_local
from loopsim.world.processes import listens_on
from loopsim.world.redirect import WRITING, Redirect
from loopsim.world.world import World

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
}
_EXEC_EVENTS = (
    *("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork"),
    *("os.forkpty", "os.startfile", "pty.spawn", "webbrowser.open", "_winapi.CreateProcess"),
)
_LOOKUP_EVENTS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
# These ask in passing and do without, so a refusal is no news to the user.
_CASUAL_CALLERS = ("platform", "ctypes.util", "uuid")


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
    def __init__(self, world: World, *, may_exec: bool, on_real_io: Callable[[], None]) -> None:
        self.on_block: Callable[[Blocked], None] = lambda blocked: None
        self.is_forking = False  # true only while a fork server makes or ends a run
        self.files = self._folder = ""
        self._world, self._on_real_io = world, on_real_io
        self._may_exec = may_exec or world.has_kernel
        self._hosts = Hosts(world.hosts)
        self._redirect: Redirect | None = None
        self._listening: weakref.WeakSet[socket.socket] = weakref.WeakSet()

    def enter(self, folder: str, *, forks_runs: bool) -> None:
        """Put this process in the world. `install` adds Python's own checks."""
        self._folder, self.files = folder, self._world.enter(folder, forks_runs=forks_runs)
        note_sealed(self._world.is_sealed)
        bytecode.collect(lambda: os.path.join(self._folder, "bytecode"))
        if self._world.copies_files:
            self._redirect = Redirect(self._world, self.files)
            self._redirect.install()
            os.chdir(os.getcwd())

    def enter_again(self, folder: str) -> None:
        """In a run that was forked from a process inside."""
        self._folder, self.files = folder, self._world.enter_again(folder, self.files)
        if self._redirect:
            self._redirect.files = self.files
            os.chdir(os.getcwd())

    def install(self) -> None:
        checks: dict[str, Callable[[str, tuple[Any, ...]], None]] = {
            "open": self._check_open,
            "sqlite3.connect": self._check_database,
            "socket.bind": self._check_bind,
            **dict.fromkeys(("os.kill", "os.killpg"), self._check_kill),
            **dict.fromkeys(("socket.sendto", "socket.sendmsg"), self._check_peer),
            "socket.connect": self._check_peer,
            **dict.fromkeys(_PATH_EVENTS, self._check_paths),
            **dict.fromkeys(_EXEC_EVENTS, self._check_exec),
            **dict.fromkeys(_LOOKUP_EVENTS, self._check_lookup),
        }

        def audit(event: str, args: tuple[Any, ...]) -> None:
            if event in checks and not self.is_forking:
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

    def _refuse(self, blocked: Blocked) -> NoReturn:
        if not _is_casual():
            self.on_block(blocked)
        raise SealError(f"loopsim's seal refused {blocked.what}; {blocked.advice}")

    # Writes

    def _check_open(self, _: str, args: tuple[Any, ...]) -> None:
        path, mode, flags = args
        if flags & WRITING and not isinstance(path, int):
            path = os.fsdecode(path)
            # `os.open` does not tell which folder a bare name is in, so the kernel must judge it.
            if mode is not None or os.path.isabs(path) or not self._world.has_kernel:
                self._check_write(path if path.startswith("/dev/") else os.path.realpath(path))

    def _check_paths(self, event: str, args: tuple[Any, ...]) -> None:
        for at, folder_at in _PATH_EVENTS[event]:
            path, folder = args[at], None if folder_at is None else args[folder_at]
            if isinstance(path, int) or (folder is not None and folder >= 0):
                if self._world.has_kernel:
                    continue
                base = f"/dev/fd/{path if isinstance(path, int) else folder}"
                path = base if isinstance(path, int) else os.path.join(base, os.fsdecode(path))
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
        if not (self._world.may_write(path, self.files, self._folder) or is_lifted.get()):
            self._refuse(refusals.write(path))

    # Processes

    def _check_exec(self, event: str, args: tuple[Any, ...]) -> None:
        if not (self._may_exec or is_lifted.get()):
            named = args and isinstance(args[0], str | bytes)
            name = os.fsdecode(args[0]).split()[0] if named else "a new process"
            self._refuse(refusals.program(name))
        if not _is_casual():
            self._on_real_io()

    def _check_kill(self, event: str, args: tuple[Any, ...]) -> None:
        if not (self._may_exec or args[0] == os.getpid() or args[1] == 0):
            self._refuse(refusals.SIGNAL)

    # The network

    def allows(self, host: str, port: int | None) -> bool:
        """Whether a real connection may be made. A Unix socket has a path and no port."""
        if is_lifted.get() or self._hosts.allow(host, port):
            return True
        if port is not None and not is_local(host):
            return False
        address = host if port is None else port
        is_served_here = address in self._own_addresses()
        return is_served_here or (self._world.is_gated and listens_on(os.getpid(), address))

    def refuse_connection(
        self, host: str, port: int | None, path: str = "", transport: str = ""
    ) -> NoReturn:
        self._refuse(refusals.connection(host, port, path, transport))

    def _patch_sockets(self) -> None:
        real_getaddrinfo = socket.getaddrinfo

        def getaddrinfo(host: Any, *args: Any, **options: Any) -> Any:
            found = real_getaddrinfo(host, *args, **options)
            if (name := _host_name(host)) in self._hosts:
                self._hosts.learn(name, addresses := [str(entry[4][0]) for entry in found])
                with open(os.path.join(self._folder, "resolved"), "a") as for_the_gate:
                    print(name, *addresses, file=for_the_gate)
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
        is_ours = is_local(host) or host == socket.gethostname().lower()
        if not (is_ours or is_address(host) or host in self._hosts):
            port = str(args[1]) if len(args) > 1 else ""
            self.refuse_connection(host, int(port) if port.isdigit() else None)

    def _check_peer(self, _: str, args: tuple[Any, ...]) -> None:
        address = args[1]
        if isinstance(address, tuple):
            host, port = _host_name(address[0]), address[1]
        elif address is None:
            return
        else:
            host, port = os.fsdecode(address), None
        if not self.allows(host, port):
            self.refuse_connection(host, port)
        if (host if port is None else port) not in self._own_addresses():
            self._on_real_io()

    def _own_addresses(self) -> Iterable[Any]:
        for sock in self._listening:
            with suppress(OSError):
                name = sock.getsockname()
                yield name[1] if isinstance(name, tuple) else os.fsdecode(name)


def _is_casual() -> bool:
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in (__name__, "subprocess"):
        frame = frame.f_back
    return frame.f_globals.get("__name__") in _CASUAL_CALLERS


def _host_name(host: Any) -> str:
    return os.fsdecode(host or "").lower()
