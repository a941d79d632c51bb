"""Waits on sockets and pipes, which is where event loops spend their time."""

from __future__ import annotations

import asyncio
import os
import select
import selectors
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from loopsim.runners.python.clock import real
from loopsim.runners.python.clock.scheduler import scheduler
from loopsim.world.processes import has_children

_real_accept = socket.socket.accept


def _virtual_select(real_select: Callable[[Any, float], Any]) -> Callable[..., Any]:
    def select(self: Any, timeout: float | None = None) -> Any:
        events = real_select(self, 0)
        if not events and scheduler.wait_until(lambda: real_select(self, 0), timeout, poll=True):
            events = real_select(self, 0)
        return events

    return select


def _select(
    read: Sequence[Any], write: Sequence[Any], error: Sequence[Any], timeout: float | None = None
) -> Any:
    scheduler.wait_until(lambda: any(real.select(read, write, error, 0)), timeout, poll=True)
    return real.select(read, write, error, 0)


class _Poll:
    def __init__(self) -> None:
        self._real = real.poll()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def poll(self, timeout: float | None = None) -> Any:
        seconds = None if timeout is None or timeout < 0 else timeout / 1000
        scheduler.wait_until(lambda: self._real.poll(0), seconds, poll=True)
        return self._real.poll(0)


def _accept(self: socket.socket) -> Any:
    if self.gettimeout() != 0 and not any(_select([self], [], [], self.gettimeout())):
        raise TimeoutError("timed out")
    return _real_accept(self)


def replacements() -> list[tuple[Any, str, Any]]:
    kinds = {
        base for kind in vars(selectors).values() if isinstance(kind, type) for base in kind.__mro__
    }
    popen_selector: Any = vars(subprocess).get("_PopenSelector", selectors.SelectSelector)
    return [
        # A child process runs on real time, so waiting for one does too.
        (
            subprocess,
            "_PopenSelector",
            type("Real", (popen_selector,), {"select": popen_selector.select}),
        ),
        (subprocess, "time", SimpleNamespace(sleep=real.sleep)),
        *(
            (kind, "select", _virtual_select(vars(kind)["select"]))
            for kind in kinds
            if "select" in vars(kind) and kind is not selectors.BaseSelector
        ),
        (select, "select", _select),
        *([(select, "poll", _Poll)] if real.poll else []),
        (socket.socket, "accept", _accept),
    ]


def watch_real_io() -> None:
    """Hold time back while something that the seal allowed is still to answer."""
    for owner, name in (
        *((socket.socket, n) for n in ("send", "sendall", "sendmsg")),
        (os, "write"),
    ):
        if hasattr(owner, name):
            setattr(owner, name, _sending(getattr(owner, name)))
    for owner, name in ((socket.socket, "recv"), (socket.socket, "recv_into"), (os, "read")):
        setattr(owner, name, _receiving(getattr(owner, name)))
    watcher = getattr(getattr(asyncio, "unix_events", None), "ThreadedChildWatcher", None)
    if watcher is not None:
        watcher._do_waitpid = _parked_until_exit(watcher._do_waitpid)


def _sending(send: Callable[..., Any]) -> Callable[..., Any]:
    def sending(*args: Any) -> Any:
        # One zero is an event loop waking itself, and with no child a pipe leads to a fake.
        is_to_a_fake = isinstance(args[0], int) and sys.platform == "linux" and not has_children()
        if args[1] != b"\0" and not is_to_a_fake:
            scheduler.expect_real_answer()
        return send(*args)

    return sending


def _receiving(receive: Callable[..., Any]) -> Callable[..., Any]:
    def receiving(*args: Any) -> Any:
        data = receive(*args)
        if not isinstance(data, bytes) or not data or data.strip(b"\0"):
            scheduler.saw_real_answer()
        return data

    return receiving


def _parked_until_exit(wait: Callable[..., None]) -> Callable[..., None]:
    def wait_for_child(self: Any, loop: Any, pid: int, *rest: Any) -> None:
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        scheduler.wait_until(lambda: os.waitid(os.P_PID, pid, flags), None, poll=True)
        wait(self, loop, pid, *rest)

    return wait_for_child
