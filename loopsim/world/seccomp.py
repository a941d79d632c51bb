"""The system calls that a run may not simply make. Most wait for the gate's word."""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct
from typing import Any, NamedTuple

from loopsim.world.libc import call

# Landlock does not govern these. For each, the arguments that hold its folder and its path.
ATTRIBUTE_CALLS: dict[str, tuple[int | None, int | None]] = {
    **dict.fromkeys(("chmod", "chown", "lchown", "utime", "utimes", "truncate"), (None, 0)),
    **dict.fromkeys(("setxattr", "lsetxattr", "removexattr", "lremovexattr"), (None, 0)),
    **dict.fromkeys(("fchmodat", "fchownat", "futimesat", "utimensat"), (0, 1)),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), (0, None)),
}
SOCKET_CALLS = ("connect", "sendto", "sendmsg", "sendmmsg")
# io_uring would make connections unseen. The others are root's ways to change the machine.
_NEVER = (
    *("io_uring_setup", "reboot", "settimeofday", "clock_settime", "sethostname"),
    *("init_module", "finit_module", "delete_module", "swapon", "swapoff"),
)
_HANDOVER_FLAGS = 0x4084  # an odd set, which marks the one message that takes the gate its listener
_NO_NEW_PRIVILEGES, _SET_FILTER, _NEW_LISTENER = 38, 1, 8
_NETLINK = 16  # the last family that stays on this machine; raw packets and VM sockets follow


class Filter(NamedTuple):
    """Compiled once, so that the processes that load it need no library."""

    program: bytes
    seccomp_call: int
    gated: bool

    @classmethod
    def compile(cls, *, gated: bool, in_namespaces: bool) -> Filter:
        """Without the gate, as under WSL, whatever it would have judged is refused."""
        from tempfile import TemporaryFile

        import pyseccomp as lib

        rules, refuse = lib.SyscallFilter(lib.ALLOW), lib.ERRNO(errno.EACCES)
        for name in _NEVER:
            rules.add_rule(lib.ERRNO(errno.ENOSYS), name)
        rules.add_rule(refuse, "socket", lib.Arg(0, lib.GT, _NETLINK))
        conditions: dict[str, list[Any]] = {"connect": [], "sendto": [lib.Arg(4, lib.NE, 0)]}
        if gated:
            conditions["sendmsg"] = [lib.Arg(2, lib.NE, _HANDOVER_FLAGS)]
            conditions["sendmmsg"] = []
            conditions["kill"] = [lib.Arg(1, lib.NE, 0)]
            conditions |= {name: [] for name in ATTRIBUTE_CALLS if not in_namespaces}
        for name, arguments in conditions.items():
            rules.add_rule(lib.NOTIFY if gated else refuse, name, *arguments)
        with TemporaryFile() as file:
            rules.export_bpf(file)
            file.seek(0)
            return cls(file.read(), lib.resolve_syscall(lib.Arch.NATIVE, "seccomp"), gated)

    def load(self, scratch: str) -> None:
        """For this process and all that it starts, for good."""
        code = ctypes.create_string_buffer(self.program)
        header = struct.pack("HP", len(self.program) // 8, ctypes.addressof(code))
        call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        if not self.gated:
            call("syscall", self.seccomp_call, _SET_FILTER, 0, header)
            return
        with mailbox(scratch, "connect") as gate:
            listener = call("syscall", self.seccomp_call, _SET_FILTER, _NEW_LISTENER, header)
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))
            gate.sendmsg([b"listener"], [rights], _HANDOVER_FLAGS)
            os.close(listener)


def mailbox(scratch: str, end: str) -> socket.socket:
    """The socket by which listeners reach the gate. `end` is "bind" or "connect"."""
    box = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    folder = os.open(scratch, os.O_PATH)  # its own path may be too long for a socket
    getattr(box, end)(f"/proc/self/fd/{folder}/gate")
    os.close(folder)
    return box
