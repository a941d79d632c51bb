"""Linux namespaces: a copy-on-write view of the files, and a network with nobody else on it.

A process that is already inside may enter again. It then sees what has been written so far, and
keeps its own writes to itself. That is how each run starts from what the target's import left.
"""

import fcntl
import os
import re
import socket
import struct
from collections.abc import Collection
from contextlib import suppress

from loopsim.world.libc import call

_NEW_MOUNTS, _NEW_IPC, _NEW_USER, _NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x40000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_SET_INTERFACE_FLAGS, _UP = 0x8914, 0x41


def mount_points() -> list[str]:
    with open("/proc/self/mountinfo", errors="surrogateescape") as lines:
        escaped = [line.split(" ")[4] for line in lines]
    return [re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), each) for each in escaped]


def enter(folder: str, layered: Collection[str], shared: Collection[str], *, network: bool) -> None:
    """Writes under `layered` go to memory, those under `shared` are real, and the rest fail."""
    here = os.getcwd()
    _unshare(_NEW_MOUNTS | _NEW_IPC | (0 if network else _NEW_NETWORK))
    call("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)  # no mount below may spread
    _set_attributes("/", add=_READ_ONLY)
    layers = os.path.join(folder, "layers")
    call("mount", "loopsim", layers, "tmpfs", 0, "size=25%")
    os.chdir(layers)
    # Each is opened before any is covered, and then mounted from the outside in.
    originals = {path: os.open(path, os.O_PATH) for path in sorted({*layered, *shared})}
    for path, descriptor in originals.items():
        original = f"/proc/self/fd/{descriptor}"
        if path in shared:
            call("mount", original, path, None, _BIND | _RECURSIVE, None)
            with suppress(PermissionError):  # part of it was read-only to begin with
                _set_attributes(path, remove=_READ_ONLY)
        else:
            upper, work = f"upper{descriptor}", f"work{descriptor}"
            os.mkdir(upper)
            os.mkdir(work)
            options = f"lowerdir={original},upperdir={upper},workdir={work},userxattr"
            call("mount", "loopsim", path, "overlay", 0, options)
    for descriptor in originals.values():
        os.close(descriptor)
    os.chdir(here)
    if not network:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _unshare(kinds: int) -> None:
    with suppress(PermissionError):  # root needs no user namespace, nor does one who has made one
        call("unshare", kinds)
        return
    user, group = os.geteuid(), os.getegid()
    call("unshare", kinds | _NEW_USER)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def _set_attributes(path: str, *, add: int = 0, remove: int = 0) -> None:
    change = struct.pack("4Q", add, remove, 0, 0)
    call("syscall", _MOUNT_SETATTR, _AT_CWD, path, _AT_RECURSIVE, change, len(change))
