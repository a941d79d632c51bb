"""The parent's side of a runner: give it a job, get a trace."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import cloudpickle

import loopsim
from loopsim.adapters.target import Location
from loopsim.engine.job import Job
from loopsim.engine.user_code import is_user_file
from loopsim.errors import UsageError
from loopsim.runners import Closed, usable_cores
from loopsim.runners.python.fork_server import GONE, ForkServer, Mode
from loopsim.runners.python.setup import Setup
from loopsim.runners.python.trace_file import note_refusal, read_trace
from loopsim.trace import Loaded, Trace
from loopsim.world.builder import Builder, fork
from loopsim.world.environment import quiet_environment, sealed_environment

_HOME = str(Path(loopsim.__file__).parent.parent)
_WORKER = "loopsim.runners.python.worker"
_BOOT = f"import sys; sys.path.append({_HOME!r}); from {_WORKER} import main; main()"
_SPIN_SECONDS_ONCE_KNOWN = 1.0


def can_fork() -> bool:
    """Forking is unsafe on macOS and missing on Windows. LOOPSIM_SPAWN=1 takes their path."""
    return sys.platform == "linux" and not os.environ.get("LOOPSIM_SPAWN")


class PythonRunner:
    """Starts importing the target at once. `run` may be called from many threads."""

    real_time = False

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.jobs = setup.options.jobs or usable_cores()
        self._named = isinstance(setup.target, str)
        if not (self._named or can_fork()):
            raise UsageError(
                "Here a target must be importable: pass 'module:name', not the object."
            )
        # A recording keeps the real keys. They reach it by its environment, never by a file.
        self._environment = (
            quiet_environment(os.environ)
            if setup.live
            else sealed_environment(os.environ, reaches_hosts=bool(setup.options.allow_host))
        ) | dict(setup.options.env)
        self._builder = Builder(
            setup.options, note_refusal, target_files=_files_of(setup.target), recording=setup.live
        )
        self._world = self._builder.world
        self._slots = threading.Semaphore(self.jobs)
        self._lock = threading.RLock()
        self._spawned: set[subprocess.Popen[bytes]] = set()
        self._closed = self._warmed = self._has_spun = False
        self._usual_cpu_seconds = 0.0
        self._server: ForkServer | None = None
        self._fallbacks: list[Mode] = ["libraries"] if self._named else []
        if self._named:
            told = pickle.dumps((setup, self._world, sys.path))
            (self._builder.scratch / "setup").write_bytes(told)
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
        self._builder.close()

    def run(self, job: Job) -> Trace:
        with self._slots:
            try:
                server = self._ready_server()
                with self._builder.folder_for_run(server.folder if server else None) as folder:
                    (folder / "job").write_bytes(cloudpickle.dumps(self._with_spin_limit(job)))
                    status = server.ask(folder).result() if server else self._spawn(folder)
                    trace = read_trace(folder, status)
                trace.world = self._world.kind
            except OSError:
                if not self._closed:
                    raise
            if self._closed:
                raise Closed
            self._has_spun |= trace.abort is not None and trace.abort.reason == "spin"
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
            folder = self._builder.new_folder()
            (folder / "warm").write_bytes(pickle.dumps(loaded))
            if server.ask(folder).result() != 0:
                # What was loaded cannot be shared between runs, so each run loads it for itself.
                server.abandon()
                self._server = self._start_server(server.mode)

    def _ready_server(self) -> ForkServer | None:
        with self._lock:
            if self._closed:
                raise Closed
            while (server := self._server) and (status := server.booted.result()) != 0:
                if self._closed:
                    raise Closed
                if status == GONE:
                    trace = read_trace(server.folder, status)
                    detail = trace.abort.detail if trace.abort else ""
                    raise UsageError(
                        trace.unusable or f"The target's process died on import. {detail}"
                    )
                server.abandon()
                self._server = (
                    self._start_server(self._fallbacks.pop()) if self._fallbacks else None
                )
            return self._server

    def _start_server(self, mode: Mode) -> ForkServer:
        folder = self._builder.furnished_folder()
        (their_orders, orders), (answers, their_answers) = os.pipe(), os.pipe()
        process: subprocess.Popen[bytes] | int
        if self._named:
            process = self._popen(mode, folder, their_orders, their_answers)
        elif (process := fork()) == 0:
            self._become_server(folder, their_orders, their_answers, (orders, answers))
        os.close(their_orders)
        os.close(their_answers)
        return ForkServer(mode, folder, process, orders, answers)

    def _become_server(
        self, folder: Path, orders: int, answers: int, ours: tuple[int, int]
    ) -> None:
        """A live object cannot be sent to a new interpreter, so this one is copied instead."""
        try:
            from loopsim.runners.python.live_target import take_over

            take_over(self.setup, self._environment, keep=(orders, answers))
            from loopsim.runners.python.worker import serve

            os.setsid()
            for descriptor in (*ours, *ForkServer.order_pipes):
                os.close(descriptor)
            os.environ.clear()
            os.environ.update(self._environment)
            serve(self.setup, self._world, folder, (orders, answers), preload=False)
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
            return GONE if self._closed else process.wait()
        finally:
            _kill_tree(process)
            self._spawned.discard(process)


def _files_of(target: object) -> list[Path]:
    """Where the target's own code is, as far as that is known before it runs."""
    if isinstance(target, str):
        file = Location.parse(target).file
    else:
        name = getattr(target, "__globals__", {}).get("__file__")
        file = Path(name) if name and is_user_file(name) else None
    return [file] if file else []


def _kill_tree(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
