"""A stand-in for a tool's subprocess: a thread on the far end of real pipes, on virtual time."""

from __future__ import annotations

import asyncio
import io
import json
import os
import re
import select
import shlex
import signal
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from loopsim.runners.python.clock.scheduler import FOREVER
from loopsim.runners.python.tools.effects import Effect, Effects

_FIRST_PID = 5_000_000  # beyond any real one
_PIPE_BYTES = 1 << 20
_STATEMENTS = re.compile(r"\n|;|&&")
_children: dict[int, _Child] = {}


@cache
def fake_subprocesses(effects: Effects) -> None:
    popen: Any = subprocess.Popen
    loop: Any = asyncio.SelectorEventLoop
    real_execute, real_transport = popen._execute_child, loop._make_subprocess_transport

    def execute(process: Any, *args: Any) -> None:
        if not effects.may_be_work(_script(args[0]), reads_input=process.stdin is not None):
            real_execute(process, *args)
            return
        pipes = args[10:16]
        _Child(process, effects, *(os.dup(pipes[n]) if pipes[n] >= 0 else -1 for n in (0, 3, 5)))
        process._close_pipe_fds(*pipes)

    async def make_transport(self: Any, *args: Any, **options: Any) -> Any:
        if not effects.may_be_work(_script(args[1]), reads_input=args[3] == subprocess.PIPE):
            return await real_transport(self, *args, **options)
        kind, ready = vars(asyncio.unix_events)["_UnixSubprocessTransport"], self.create_future()
        transport = kind(self, *args, waiter=ready, **options)
        await ready
        child = _children[transport.get_pid()]
        child.on_exit = partial(self.call_soon_threadsafe, transport._process_exited)
        if transport._proc.returncode is not None:
            child.on_exit(transport._proc.returncode)
        return transport

    popen._execute_child, loop._make_subprocess_transport = execute, make_transport
    os.kill = _for_children(os.kill, lambda child, number: child.send_signal(number))
    os.killpg = _for_children(os.killpg, lambda child, number: child.send_signal(number))
    os.getpgid = _for_children(os.getpgid, lambda child: child.pid)


def _script(words: Any) -> str:
    return "\n".join(map(str, words if isinstance(words, list | tuple) else [words]))


def _for_children(real: Callable[..., Any], fake: Callable[..., Any]) -> Callable[..., Any]:
    return lambda pid, *rest: (
        fake(_children[abs(pid)], *rest) if abs(pid) in _children else real(pid, *rest)
    )


class _Child:
    """It runs nothing but `echo`, by which a lasting shell's owner finds where output ends."""

    def __init__(self, process: Any, effects: Effects, stdin: int, stdout: int, stderr: int):
        self.on_exit: Callable[[int], object] = lambda status: None
        self.pid = process.pid = _FIRST_PID + len(_children)
        _children[self.pid] = self
        self._process, self._effects = process, effects
        self._stdin, self._stdout, self._stderr = stdin, stdout, stderr
        self._ended = threading.Event()
        self._status = 0
        for descriptor in (stdin, stdout, stderr):
            _widen(descriptor)
        process.stdout, process.stderr = map(_waiting_virtually, (process.stdout, process.stderr))
        process._wait, process.communicate = self._wait, self._communicate
        process._internal_poll = lambda **_: process.returncode
        process.send_signal = self.send_signal
        threading.Thread(target=self._live, daemon=True).start()

    def send_signal(self, number: int) -> None:
        if number and number != signal.SIGCONT:
            self._exit(-number)

    def _wait(self, timeout: float | None) -> int:
        if not self._ended.wait(timeout):
            raise subprocess.TimeoutExpired(self._process.args, timeout or 0)
        return int(self._process.returncode)

    def _communicate(self, input: Any = None, timeout: float | None = None) -> tuple[Any, ...]:
        process = self._process
        if process.stdin and not process.stdin.closed:
            process._stdin_write(input)
        self._wait(timeout)
        return tuple(pipe and pipe.read() for pipe in (process.stdout, process.stderr))

    def _live(self) -> None:
        script = _script(self._process.args)
        effect = self._effects.begin(script, only_if_held=self._stdin >= 0)
        if effect.plan is None and self._stdin >= 0:
            if self._serve_input():
                return self._exit(self._status)
            effect = self._effects.begin(script)
        self._run(script, effect)
        return self._exit(self._status)

    def _serve_input(self) -> bool:
        """Take commands until the pipe is closed. True if one of them was a tool call's."""
        served = False
        while select.select([self._stdin], [], [])[0] and not self._ended.is_set():
            if not (script := os.read(self._stdin, _PIPE_BYTES).decode(errors="replace")):
                break
            effect = self._effects.begin(script, only_if_held=True)
            served |= effect.plan is not None
            self._run(script, effect)
        return served or self._ended.is_set()

    def _run(self, script: str, effect: Effect) -> None:
        statements = [each.strip() for each in _STATEMENTS.split(script)]
        work = next((n for n, each in enumerate(statements) if effect.is_in(each)), 0)
        for number, statement in enumerate(statements):
            self._echo(statement)
            if number == work and not self._ended.wait(min(effect.seconds, FOREVER)):
                output, self._status = effect.finish(), int(effect.fails)
                text = output if isinstance(output, str) else json.dumps(output)
                self._write(self._stderr if effect.fails else self._stdout, text)

    def _echo(self, statement: str) -> None:
        if statement.startswith("echo "):
            with suppress(ValueError):  # its quotes do not pair up
                words = shlex.split(statement.replace("$?", str(self._status)))[1:]
                descriptor = self._stderr if words[-1:] in ([">&2"], ["1>&2"]) else self._stdout
                self._write(descriptor, " ".join(word for word in words if ">&" not in word))

    def _write(self, descriptor: int, line: str) -> None:
        if line and descriptor >= 0 and not self._ended.is_set():
            with suppress(OSError):  # nobody reads, or the pipe is full
                os.set_blocking(descriptor, False)
                os.write(descriptor, f"{line}\n".encode())

    def _exit(self, status: int) -> None:
        if not self._ended.is_set():
            self._process.returncode = status
            for descriptor in {self._stdout, self._stderr} - {-1}:
                os.close(descriptor)
            self._ended.set()
            with suppress(RuntimeError):  # its event loop has closed
                self.on_exit(status)
        if status >= 0 and self._stdin >= 0:
            os.close(self._stdin)


def _widen(descriptor: int) -> None:
    """So that a long result fits with nobody reading yet."""
    import fcntl

    with suppress(OSError, AttributeError, ValueError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


class _Pipe(io.FileIO):
    """A read waits in `select`, which the clock can see."""

    readall = io.RawIOBase.readall

    def readinto(self, buffer: Any) -> Any:
        if os.get_blocking(self.fileno()):
            select.select([self], [], [])
        return super().readinto(buffer)


def _waiting_virtually(stream: Any) -> Any:
    if stream is None:
        return None
    with stream:
        pipe = io.BufferedReader(_Pipe(os.dup(stream.fileno())))
        is_text = isinstance(stream, io.TextIOBase)
        return io.TextIOWrapper(pipe, stream.encoding, stream.errors) if is_text else pipe
