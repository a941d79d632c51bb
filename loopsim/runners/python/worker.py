"""The entry point of a runner process. It runs one job, or it forks once for each.

As a fork server it reads folder names, one a line. A folder with a `job` in it is run, and one
with a `warm` file is preloaded. Each is answered with its name and a status.
"""

from __future__ import annotations

import faulthandler
import inspect
import os
import pickle
import shutil
import ssl
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from loopsim.adapters.frameworks import loaded_frameworks
from loopsim.engine.recorder import EventFile
from loopsim.errors import UsageError
from loopsim.runners.python import warming
from loopsim.runners.python.clock import real
from loopsim.runners.python.clock.scheduler import scheduler
from loopsim.runners.python.execution import Execution
from loopsim.runners.python.process import IMPORT_CPU_SECONDS, Process, main_stack, real_exit
from loopsim.runners.python.setup import Setup
from loopsim.runners.python.tools import heap
from loopsim.trace import Loaded, Unusable
from loopsim.world import descriptors, processes
from loopsim.world.world import World

READY, UNFIT = 0, 1
_IMPORT_SECONDS = 3600


def main() -> NoReturn:
    mode, folder = sys.argv[1], Path(sys.argv[2])
    setup, world, sys.path[:] = pickle.loads((folder.parent / "setup").read_bytes())
    sys.argv[1:] = []
    if mode == "spawn":
        _run(Process(setup, world, folder, forks_runs=False), folder, forked=False)
    serve(setup, world, folder, (os.dup(0), os.dup(1)), preload=mode == "target")


def serve(
    setup: Setup, world: World, folder: Path, pipes: tuple[int, int], *, preload: bool
) -> NoReturn:
    try:
        _Server(Process(setup, world, folder, forks_runs=True), *pipes).serve(folder, preload)
    except BaseException:
        _report_crash(folder)


def _run(process: Process, folder: Path, *, forked: bool) -> NoReturn:
    try:
        if forked:
            process.seal.enter_again(str(folder))
            descriptors.reopen_files()
            process.seal.is_forking = False
        process.settle(folder, "run")
        job = pickle.loads((folder / "job").read_bytes())
        if job.replies is None and not process.setup.options.allows_real_io:
            # Nothing will be verified, and some clients reread every certificate for each call.
            for name in ("load_verify_locations", "set_default_verify_paths"):
                setattr(ssl.SSLContext, name, lambda *_, **__: None)
        Execution(process, job, folder).execute()
    except BaseException:
        _report_crash(folder)


def _report_crash(folder: Path) -> NoReturn:
    with suppress(OSError):
        EventFile(folder / "events")(Unusable(f"loopsim failed:\n{traceback.format_exc()}"))
    real_exit(1)


class _Server:
    def __init__(self, process: Process, orders: int, answers: int) -> None:
        self._process = process
        self._orders = orders
        self._answers = answers
        self._parent = os.getppid()
        self._children: dict[int, tuple[int, str]] = {}  # by a pipe that closes when each ends

    def serve(self, boot: Path, preload: bool) -> NoReturn:
        self._scratch = boot.parent
        self._load(boot, self._process.load_target if preload else lambda: None)
        self._answer(boot.name, self._fitness)
        unread = b""
        while True:
            for descriptor in real.select([self._orders, *self._children], [], [])[0]:
                if descriptor != self._orders:
                    self._reap(descriptor)
                elif data := os.read(self._orders, 65536):
                    *names, unread = (unread + data).split(b"\n")
                    for name in names:
                        self._obey(self._scratch / name.decode())
                else:
                    self._shut_down()

    def _obey(self, folder: Path) -> None:
        if (folder / "job").exists():
            self._fork(folder)
        else:
            self._load(folder, partial(_warm, pickle.loads((folder / "warm").read_bytes())))
            self._answer(folder.name, self._fitness)

    def _load(self, folder: Path, load: Callable[[], None]) -> None:
        """Import something, and see whether the process is still fit to fork."""

        def give_up(why: str) -> NoReturn:
            stack, here = main_stack()[0], self._process.started_in
            where = f" at {os.path.relpath(stack[-1].file, here)}:{stack[-1].line}" if stack else ""
            self._fail(folder, f"Importing the target never finished ({why}){where}.")

        held, threads = descriptors.unshareable(), _thread_count()
        seal, events = self._process.seal, EventFile(folder / "events")
        seal.on_block = events
        scheduler.on_standstill = give_up
        scheduler.horizon_ns = scheduler.deadline_after(_IMPORT_SECONDS)
        watchdog, stack_file = self._process.watch(folder, give_up, lambda: 0, IMPORT_CPU_SECONDS)
        try:
            load()
        except UsageError as error:
            self._fail(folder, str(error))
        watchdog.stop()
        faulthandler.disable()
        os.close(stack_file)
        events.close()
        seal.on_block = lambda blocked: None
        heap.freeze()
        for _ in range(50):  # the watchdog's thread takes a moment to go
            if _thread_count() <= threads:
                break
            real.sleep(0.002)
        shares_nothing = descriptors.unshareable() <= held and _thread_count() <= threads
        self._fitness = (
            READY if shares_nothing and not processes.descendants(os.getpid()) else UNFIT
        )

    def _fail(self, folder: Path, message: str) -> NoReturn:
        if os.getppid() == 1 or real.select([self._orders], [], [], 0)[0]:
            self._shut_down()  # nobody is left to tell
        EventFile(folder / "events")(Unusable(message))
        self._process.end()

    def _fork(self, folder: Path) -> None:
        closes, held = os.pipe()
        self._process.seal.is_forking = True
        pid = os.fork()
        if pid == 0:
            for descriptor in (closes, self._orders, self._answers, *self._children):
                os.close(descriptor)
            os.setpgid(0, 0)
            os.register_at_fork(after_in_child=partial(os.close, held))
            _run(self._process, folder, forked=True)
        self._process.seal.is_forking = False
        os.close(held)
        self._children[closes] = pid, folder.name

    def _reap(self, descriptor: int) -> None:
        pid, name = self._children.pop(descriptor)
        os.close(descriptor)
        processes.kill(pid)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if status:  # it had no chance to end what it started
            processes.end_descendants(os.getpid(), [run for run, _ in self._children.values()])
        self._answer(name, status)

    def _answer(self, name: str, status: int) -> None:
        with suppress(BrokenPipeError):
            os.write(self._answers, f"{name} {status}\n".encode())

    def _shut_down(self) -> NoReturn:
        """loopsim has finished, or has been killed. Either way nothing may be left behind."""
        processes.end_descendants(os.getpid())
        self._process.seal.is_forking = True
        if os.getppid() != self._parent:
            shutil.rmtree(self._scratch, ignore_errors=True)
        self._process.end()


def _warm(loaded: Loaded) -> None:
    warming.warm(loaded)
    inspect.getmodule(_warm.__code__)  # this indexes every module, as reading a tool's source does
    for framework in loaded_frameworks():
        with suppress(Exception):
            framework.warm()


def _thread_count() -> int:
    return len(os.listdir("/proc/self/task"))
