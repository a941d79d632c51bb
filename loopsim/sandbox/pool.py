"""The parent's side of a sandbox: give it a job, get a trace."""

from __future__ import annotations

import itertools
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import cloudpickle

import loopsim
from loopsim.adapters.target import Location
from loopsim.errors import UsageError
from loopsim.sandbox.environment import quiet_environment, sealed_environment
from loopsim.sandbox.recorder import read_events
from loopsim.sandbox.settings import Job, Setup
from loopsim.sandbox.user_code import is_user_file
from loopsim.trace import Frame, Fuse, Loaded, Trace

if TYPE_CHECKING:
    from loopsim.sandbox.worker import Mode

_HOME = str(Path(loopsim.__file__).parent.parent)
_BOOT = f"import sys; sys.path.append({_HOME!r}); from loopsim.sandbox.worker import main; main()"
_DUMPED_FRAME = re.compile(r'File "(.+)", line (\d+) in (.+)')
_SPIN_SECONDS_ONCE_KNOWN = 1.0
_GONE = -1000  # the status of a job whose fork server has ended


class Closed(Exception):
    """The sandbox was closed while a run was under way."""


def can_fork() -> bool:
    """Forking is unsafe on macOS and missing on Windows. LOOPSIM_SPAWN=1 takes their path."""
    return sys.platform == "linux" and not os.environ.get("LOOPSIM_SPAWN")


class Sandbox:
    """Starts importing the target at once. `run` may be called from many threads."""

    def __init__(self, setup: Setup, jobs: int | None = None) -> None:
        self.setup = setup
        self.jobs = jobs or usable_cores()
        self._named = isinstance(setup.target, str)
        if self._named:
            Location.parse(setup.target)
        elif not can_fork():
            raise UsageError(
                "Here a target must be importable: pass 'module:name', not the object."
            )
        # A recording keeps the real keys. They reach it by its environment, never by a file.
        self._environment = (
            quiet_environment(os.environ)
            if setup.live
            else sealed_environment(os.environ, reaches_hosts=bool(setup.allow_hosts))
        )
        self._scratch = Path(tempfile.mkdtemp(prefix="loopsim-")).resolve()
        self._numbers = itertools.count()
        self._slots = threading.Semaphore(self.jobs)
        self._lock = threading.RLock()
        self._spawned: set[subprocess.Popen[bytes]] = set()
        self._closed = self._warmed = self._has_spun = False
        self._usual_cpu_seconds = 0.0
        self._server: _ForkServer | None = None
        self._fallbacks: list[Mode] = ["libraries"] if self._named else []
        if self._named:
            (self._scratch / "setup").write_bytes(pickle.dumps((setup, sys.path)))
        if can_fork():
            self._server = self._start_server("target")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        if self._server:
            self._server.stop()
        for process in list(self._spawned):
            _kill_tree(process)
            process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def run(self, job: Job) -> Trace:
        with self._slots:
            folder = self._new_folder()
            try:
                (folder / "job").write_bytes(cloudpickle.dumps(self._with_spin_limit(job)))
                server = self._ready_server()
                status = server.ask(folder).result() if server else self._spawn(folder)
                trace = _read_trace(folder, status)
            except OSError:
                if not self._closed:
                    raise
            shutil.rmtree(folder, ignore_errors=True)
            if self._closed:
                raise Closed
            self._has_spun |= trace.fuse is not None and trace.fuse.reason == "spin"
            return trace

    def _with_spin_limit(self, job: Job) -> Job:
        """Room for the work that this target is known to do, but less once it is known to spin."""
        usual = _SPIN_SECONDS_ONCE_KNOWN if self._has_spun else job.spin_seconds
        return replace(job, spin_seconds=max(usual, 3 * self._usual_cpu_seconds))

    def warm(self, loaded: Loaded) -> None:
        """Preload what a run has reported, once. Call it while no run is under way."""
        with self._lock:
            server = None if self._warmed else self._ready_server()
            self._warmed, self._usual_cpu_seconds = True, loaded.cpu_seconds
            if server is None:
                return
            folder = self._new_folder()
            (folder / "warm").write_bytes(pickle.dumps(loaded))
            if server.ask(folder).result() != 0:
                # What was loaded cannot be shared between runs, so each run loads it for itself.
                server.abandon()
                self._server = self._start_server(server.mode)

    def _new_folder(self) -> Path:
        if self._closed:
            raise Closed
        folder = self._scratch / f"{next(self._numbers):06}"
        folder.mkdir()
        return folder

    def _ready_server(self) -> _ForkServer | None:
        with self._lock:
            while (server := self._server) and (status := server.booted.result()) != 0:
                if self._closed:
                    raise Closed
                if status == _GONE:
                    trace = _read_trace(server.folder, status)
                    detail = trace.fuse.detail if trace.fuse else ""
                    raise UsageError(
                        trace.unusable or f"The target's process died on import. {detail}"
                    )
                server.abandon()
                self._server = (
                    self._start_server(self._fallbacks.pop()) if self._fallbacks else None
                )
            return self._server

    def _start_server(self, mode: Mode) -> _ForkServer:
        folder = self._new_folder()
        (their_orders, orders), (answers, their_answers) = os.pipe(), os.pipe()
        process: subprocess.Popen[bytes] | int
        if self._named:
            process = self._popen(mode, folder, their_orders, their_answers)
        else:
            from loopsim.sandbox.inherited import fork

            if (process := fork()) == 0:
                self._become_server(folder, their_orders, their_answers, (orders, answers))
        os.close(their_orders)
        os.close(their_answers)
        return _ForkServer(mode, folder, process, orders, answers)

    def _become_server(
        self, folder: Path, orders: int, answers: int, ours: tuple[int, int]
    ) -> None:
        """A live object cannot be sent to a new interpreter, so this one is copied instead."""
        try:
            from loopsim.sandbox.inherited import take_over

            take_over(self.setup, self._environment, keep=(orders, answers))
            from loopsim.sandbox.worker import serve

            os.setsid()
            for descriptor in (*ours, *_ForkServer.order_pipes):
                os.close(descriptor)
            os.environ.clear()
            os.environ.update(self._environment)
            serve(self.setup, folder, orders, answers, preload=False)
        finally:
            os._exit(1)

    def _popen(self, mode: Mode, folder: Path, stdin: int, stdout: int) -> subprocess.Popen[bytes]:
        with (folder / "stack").open("ab") as errors:
            return subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, mode, str(folder)],
                stdin=stdin,
                stdout=stdout,
                stderr=errors,
                env=self._environment,
                start_new_session=True,  # Ctrl-C is for loopsim, which then ends them in order
            )

    def _spawn(self, folder: Path) -> int:
        process = self._popen("spawn", folder, subprocess.DEVNULL, subprocess.DEVNULL)
        self._spawned.add(process)
        try:
            return _GONE if self._closed else process.wait()
        finally:
            _kill_tree(process)
            self._spawned.discard(process)


class _ForkServer:
    order_pipes: set[int] = set()  # noqa: RUF012 - a forked server must not hold another's open

    def __init__(
        self,
        mode: Mode,
        folder: Path,
        process: subprocess.Popen[bytes] | int,
        orders: int,
        answers: int,
    ) -> None:
        self.mode = mode
        self.folder = folder
        self.booted: Future[int] = Future()
        self._process = process
        self._orders = orders
        self._waiting: dict[str, Future[int]] | None = {folder.name: self.booted}
        self._lock = threading.Lock()
        self.order_pipes.add(orders)
        threading.Thread(target=self._listen, args=(answers,), daemon=True).start()

    def ask(self, folder: Path) -> Future[int]:
        answer: Future[int] = Future()
        with self._lock:
            if self._waiting is None or self._orders not in self.order_pipes:
                answer.set_result(_GONE)
            else:
                self._waiting[folder.name] = answer
                with suppress(BrokenPipeError):
                    os.write(self._orders, f"{folder.name}\n".encode())
        return answer

    def _listen(self, answers: int) -> None:
        with open(answers) as lines:
            for name, status in map(str.split, lines):
                with self._lock:
                    assert self._waiting
                    self._waiting.pop(name).set_result(int(status))
        with self._lock:
            waiting, self._waiting = self._waiting or {}, None
        for answer in waiting.values():
            answer.set_result(_GONE)

    def abandon(self) -> None:
        """End a server that has no run under way, leaving the scratch folder to its successor."""
        with suppress(OSError):
            os.kill(getattr(self._process, "pid", self._process), signal.SIGKILL)  # type: ignore[arg-type]
        self._hang_up()

    def stop(self) -> None:
        if self.booted.done():
            self._hang_up()
        else:
            self.abandon()

    def _hang_up(self) -> None:
        with self._lock:
            if self._orders not in self.order_pipes:
                return
            self.order_pipes.discard(self._orders)
            os.close(self._orders)
            self._orders = -1
        if isinstance(self._process, int):
            os.waitpid(self._process, 0)
        else:
            self._process.wait()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _kill_tree(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()


def _read_trace(folder: Path, status: int) -> Trace:
    trace = Trace.of(read_events(folder / "events"))
    if trace.ending is None and trace.fuse is None:
        dump = (folder / "stack").read_text(errors="replace") if (folder / "stack").exists() else ""
        frames = [Frame(file, int(line), name) for file, line, name in _DUMPED_FRAME.findall(dump)]
        own = tuple(frame for frame in reversed(frames) if is_user_file(frame.file))
        at = trace.steps[-1].at if trace.steps else 0.0
        if -status == getattr(signal, "SIGPROF", None):
            trace.add(Fuse("spin", at, own))
        else:
            trace.add(Fuse("died", at, own, _how_it_died(status, dump)))
    return trace


def _how_it_died(status: int, dump: str) -> str:
    if -status in signal.valid_signals():
        return f"it was ended by {signal.Signals(-status).name}"
    last_line = dump.strip().rpartition("\n")[2]
    return last_line if status == _GONE else f"it exited with status {status}. {last_line}".strip()
