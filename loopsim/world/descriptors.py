"""What a process had open before it entered its world still leads outside, until it is moved."""

from __future__ import annotations

import mmap
import os
import socket
import stat
import sys
from collections.abc import Collection
from contextlib import suppress

from loopsim.world.libc import call
from loopsim.world.processes import open_files

if sys.platform != "win32":  # only a fork server comes here
    import fcntl

_FIXED = 0x10


def reopen_files() -> None:
    """Open each again by its path, inside. One that cannot be is left for reading, or emptied."""
    for descriptor, path in open_files(os.getpid()).items():
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            continue
        flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
        try:
            new = os.open(path, flags)
        except OSError:
            is_output = flags & os.O_WRONLY or (flags & os.O_RDWR and not os.path.exists(path))
            readable = f"/proc/self/fd/{descriptor}"
            new = os.open(os.devnull, os.O_RDWR) if is_output else os.open(readable, os.O_RDONLY)
        with suppress(OSError):
            os.lseek(new, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
        _put(new, descriptor)


def unshareable() -> set[str]:
    """What forked runs could not each have their own of: a pipe, a socket, a database's file."""
    return {
        path
        for descriptor, path in open_files(os.getpid()).items()
        if not path.startswith("/dev/")
        and not (os.path.isfile(path) and not fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_RDWR)
    }


def cut_connections(keep: Collection[int]) -> None:
    """Everything but files: a pooled connection, or a pipe to a helper."""
    for descriptor, path in open_files(os.getpid()).items():
        mode = os.fstat(descriptor).st_mode
        if descriptor in keep or stat.S_ISREG(mode) or path.endswith("random"):
            continue
        if stat.S_ISSOCK(mode):
            ours, theirs = socket.socketpair()
            theirs.close()  # to a pool, the server has hung up
            _put(ours.detach(), descriptor)
        else:
            _put(os.open(os.devnull, os.O_RDWR), descriptor)


def detach_mapped_files() -> None:
    """A write to such memory, as in a `numpy.memmap`, would be a write to the real file."""
    with open("/proc/self/maps", errors="surrogateescape") as lines:
        shared = [line.rstrip("\n").split(maxsplit=5) for line in lines if " rw-s " in line]
    for span, _, offset, _, _, *path in shared:
        start, end = (int(address, 16) for address in span.split("-"))
        with suppress(OSError), open("".join(path), "rb") as file:
            access, how = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _FIXED
            call("mmap", start, end - start, access, how, file.fileno(), int(offset, 16))


def _put(new: int, descriptor: int) -> None:
    os.dup2(new, descriptor, inheritable=descriptor <= 2)
    os.close(new)
