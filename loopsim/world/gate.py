"""Judges, in loopsim's own process, the calls at which the kernel has stopped a run.

So native code and subprocesses meet the same rules as Python does, and a refusal has a name.
A run is known by a link in the scratch folder, from the id of its first process to its folder.
"""

from __future__ import annotations

import errno
import fcntl
import os
import select
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loopsim.trace import Blocked
from loopsim.world import refusals
from loopsim.world.hosts import Hosts, is_local
from loopsim.world.paths import is_under
from loopsim.world.processes import descendants, describe, listens_on
from loopsim.world.seccomp import ATTRIBUTE_CALLS, SOCKET_CALLS, mailbox
from loopsim.world.world import World

_RECEIVE, _RESPOND, _REPLACE_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_NOTICE = struct.Struct("QIIiIQ6Q")
_GO_ON, _DONE = -1, 0  # any other verdict is an error number
_AT_CWD, _DNS = -100, 53
# The C library asks these in passing, and does without.
_CASUAL_SOCKETS = ("/var/run/nscd", "/run/nscd", "/run/systemd", "/run/dbus", "/var/lib/sss")


class _Call(NamedTuple):
    listener: int
    id: int
    thread: int
    arguments: list[int]
    root: int  # the first process of its run
    folder: Path

    def read(self, address: int, size: int) -> bytes:
        with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address)


class Gate:
    def __init__(self, world: World, on_block: Callable[[Path, Blocked], None]) -> None:
        import pyseccomp

        self._world, self._on_block = world, on_block
        self._hosts = Hosts(world.hosts)
        self._names = {
            pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name): name
            for name in (*SOCKET_CALLS, *ATTRIBUTE_CALLS, "kill")
        }
        self._mailbox = mailbox(world.scratch, "bind")
        self._poll = select.poll()
        self._poll.register(self._mailbox, select.POLLIN)
        self._listeners: set[int] = set()
        self._lookups: dict[int, tuple[socket.socket, Path]] = {}
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._mailbox.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        for descriptor in (self._mailbox.detach(), *self._listeners):
            os.close(descriptor)

    def _serve(self) -> None:
        while True:
            for descriptor, events in self._poll.poll():
                if descriptor == self._mailbox.fileno():
                    if events & select.POLLHUP:
                        return
                    for listener in socket.recv_fds(self._mailbox, 16, 1)[1]:
                        self._listeners.add(listener)
                        self._poll.register(listener, select.POLLIN)
                elif descriptor in self._lookups:
                    self._note_lookup(descriptor)
                elif events & select.POLLIN:
                    with suppress(OSError):  # the caller was ended meanwhile
                        self._answer(descriptor)
                else:
                    self._poll.unregister(descriptor)
                    self._listeners.remove(descriptor)
                    os.close(descriptor)

    def _answer(self, listener: int) -> None:
        notice = bytearray(_NOTICE.size)
        fcntl.ioctl(listener, _RECEIVE, notice)
        id, thread, _, number, _, _, *arguments = _NOTICE.unpack(notice)
        try:
            call = _Call(listener, id, thread, arguments, *self._run_of(thread))
            verdict = self._judge(self._names[number], call)
        except Exception:  # what cannot be judged is refused
            verdict = errno.EACCES
        reply = struct.pack("QqiI", id, 0, -max(verdict, 0), verdict == _GO_ON)
        fcntl.ioctl(listener, _RESPOND, bytearray(reply))

    def _run_of(self, thread: int) -> tuple[int, Path]:
        status = Path(f"/proc/{thread}/status").read_bytes()
        pid = int(status.partition(b"\nTgid:")[2].split()[0])
        while not (link := Path(self._world.scratch, f"pid-{pid}")).exists():
            pid = describe(pid).parent
        return pid, link.readlink()

    def _judge(self, name: str, call: _Call) -> int:
        if name == "kill":
            return self._judge_signal(call)
        if name in ATTRIBUTE_CALLS:
            return self._judge_attributes(call, *ATTRIBUTE_CALLS[name])
        if name in ("sendmsg", "sendmmsg"):
            place, size = struct.unpack("PI", call.read(call.arguments[1], 12))
        else:
            place, size = call.arguments[1:3] if name == "connect" else call.arguments[4:6]
        address = call.read(place, min(size, 128)) if place and size else bytes(2)
        family = struct.unpack_from("H", address)[0]
        if family == socket.AF_UNIX:
            path = address[2:3] + address[3:].partition(b"\0")[0]
            return self._judge_socket_file(call, os.fsdecode(path))
        if family not in (socket.AF_INET, socket.AF_INET6):
            return _GO_ON
        host = socket.inet_ntop(family, address[4:8] if family == socket.AF_INET else address[8:24])
        return self._judge_peer(call, host.removeprefix("::ffff:"), int.from_bytes(address[2:4]))

    def _judge_peer(self, call: _Call, host: str, port: int) -> int:
        if self._is_recorder(call) or (port == _DNS and self._world.hosts):
            return _GO_ON
        if port == _DNS:
            return self._take_lookup(call)
        if is_local(host) and (call.folder / f"port-{port}").exists():
            return _GO_ON
        if self._hosts.allow_address(host, port, call.folder / "resolved"):
            return _GO_ON
        if is_local(host) and listens_on(call.root, port):
            return _GO_ON
        if port:  # with none, the C library is only sorting addresses
            self._on_block(call.folder, refusals.connection(host, port))
        return errno.ECONNREFUSED

    def _judge_socket_file(self, call: _Call, path: str) -> int:
        if self._is_recorder(call) or self._hosts.allow(path, None) or listens_on(call.root, path):
            return _GO_ON
        # A program such as tmux looks for a server of its own before it starts one.
        is_its_own = is_under(path, (*self._world.private, self._world.scratch))
        if not (is_under(path, _CASUAL_SOCKETS) or (is_its_own and not os.path.exists(path))):
            self._on_block(call.folder, refusals.connection(path.replace("\0", "@"), None))
        return errno.ECONNREFUSED

    def _is_recorder(self, call: _Call) -> bool:
        """A recording reaches its provider, wherever that is. Its subprocesses do not."""
        return self._world.recording and os.path.exists(f"/proc/{call.root}/task/{call.thread}")

    def _take_lookup(self, call: _Call) -> int:
        """Stand in for the name server, only to hear which host was wanted."""
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            swap = struct.pack("Q4I", call.id, 1, theirs.fileno(), call.arguments[0], os.O_CLOEXEC)
            fcntl.ioctl(call.listener, _REPLACE_DESCRIPTOR, bytearray(swap))
        self._lookups[ours.fileno()] = ours, call.folder
        self._poll.register(ours, select.POLLIN)
        return _DONE

    def _note_lookup(self, descriptor: int) -> None:
        self._poll.unregister(descriptor)
        ours, folder = self._lookups.pop(descriptor)
        with ours, suppress(OSError):
            question, labels = ours.recv(512)[12:], []
            while question and (size := question[0]):
                labels.append(question[1 : size + 1].decode(errors="replace"))
                question = question[size + 1 :]
            if labels:
                self._on_block(folder, refusals.connection(".".join(labels), None))

    def _judge_signal(self, call: _Call) -> int:
        target = _signed(call.arguments[0])
        family = [describe(call.root), *descendants(call.root)]
        if target == 0 or any(target in (member.pid, -member.group) for member in family):
            return _GO_ON
        if not os.path.exists(f"/proc/{abs(target)}"):
            return errno.ESRCH
        self._on_block(call.folder, refusals.SIGNAL)
        return errno.EPERM

    def _judge_attributes(self, call: _Call, folder_at: int | None, path_at: int | None) -> int:
        start = _AT_CWD if folder_at is None else _signed(call.arguments[folder_at])
        place = 0 if path_at is None else call.arguments[path_at]
        name = os.fsdecode(call.read(place, 4096).partition(b"\0")[0]) if place else ""
        base = f"/proc/{call.thread}/{'cwd' if start == _AT_CWD else f'fd/{start}'}"
        name = name.replace("/proc/self/", f"/proc/{call.thread}/")
        path = os.path.realpath(os.path.join(base, name))
        own = os.path.realpath(call.folder / "files")
        if is_under(path, (own, *self._world.shared, "/dev/shm", "/dev/pts")):
            return _GO_ON
        return errno.EACCES if os.path.exists(path) else errno.ENOENT


def _signed(word: int) -> int:
    return (word + 2**31) % 2**32 - 2**31
