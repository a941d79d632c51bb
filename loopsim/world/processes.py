"""A process and its descendants: who they are, what they listen on, and ending them all."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from loopsim.world.libc import call

_SET_CHILD_SUBREAPER, _KILL = 36, 9
_LISTENING, _UNCONNECTED = "0A", "07"


class Member(NamedTuple):
    pid: int
    parent: int
    group: int
    state: str
    cpu_seconds: float  # its own, and its finished children's


def describe(pid: int) -> Member:
    with open(f"/proc/{pid}/stat", "rb") as file:
        state, parent, group, *rest = file.read().rpartition(b")")[2].split()
    cpu = sum(map(int, rest[8:12])) / os.sysconf("SC_CLK_TCK")
    return Member(pid, int(parent), int(group), state.decode(), cpu)


def descendants(root: int, spared: Collection[int] = ()) -> list[Member]:
    children: dict[int, list[Member]] = {}
    for member in _from_proc() if sys.platform == "linux" else _from_ps():
        if member.pid not in spared:
            children.setdefault(member.parent, []).append(member)
    tree = children.pop(root, [])
    for member in tree:
        tree += children.pop(member.pid, [])
    return tree


def _from_proc() -> Iterator[Member]:
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, ValueError):  # it has just ended
            yield describe(int(name))


def _from_ps() -> Iterator[Member]:
    with os.popen("exec ps -A -o pid= -o ppid= -o pgid= -o state= -o time= -o comm=") as lines:
        for pid, parent, group, state, clock, name, *_ in map(str.split, lines):
            parts = reversed(clock.replace("-", ":").split(":"))
            cpu = sum(float(part) * 60**place for place, part in enumerate(parts))
            if name != "ps":
                yield Member(int(pid), int(parent), int(group), state[0], cpu)


def adopt_orphans() -> None:
    """They come to this process rather than to init, so that a daemon is still found."""
    if sys.platform == "linux":
        call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def kill(pid: int) -> None:
    """On Linux this does not pass the gate, which is gone if loopsim itself was killed."""
    with suppress(OSError):
        call("sigqueue", pid, _KILL, 0) if sys.platform == "linux" else os.kill(pid, _KILL)


def end_descendants(root: int, spared: Collection[int] = ()) -> None:
    for _ in range(200):  # a process may fork while it is being listed
        alive = [member.pid for member in descendants(root, spared) if member.state != "Z"]
        if not alive:
            return
        for pid in alive:
            kill(pid)
        call("usleep", 2000)  # a pause that the virtual clock leaves alone


def listens_on(root: int, address: int | str) -> bool:
    """Whether the process or a descendant serves this port, or the Unix socket with this path."""
    sockets = set()
    for table in ("tcp", "tcp6", "udp", "udp6") if isinstance(address, int) else ("unix",):
        with suppress(OSError), open(f"/proc/{root}/net/{table}", errors="replace") as lines:
            for row in map(str.split, lines):
                if isinstance(address, str):
                    if " ".join(row[7:]) == address.replace("\0", "@"):
                        sockets.add(f"socket:[{row[6]}]")
                elif row[1].endswith(f":{address:04X}") and row[3] in (_LISTENING, _UNCONNECTED):
                    sockets.add(f"socket:[{row[9]}]")
    family = [root, *(member.pid for member in descendants(root))] if sockets else []
    return any(not sockets.isdisjoint(open_files(pid).values()) for pid in family)


def open_files(pid: int) -> dict[int, str]:
    """By descriptor."""
    found = {}
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                found[int(name)] = os.readlink(f"/proc/{pid}/fd/{name}")
    return found
