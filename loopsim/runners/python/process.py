"""Prepares a process to hold a target: sealed, intercepted, and on virtual time."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from loopsim import secrets
from loopsim.adapters.target import Location
from loopsim.engine import user_code
from loopsim.engine.recorder import read_events
from loopsim.errors import UsageError
from loopsim.runners.python.clock import threads
from loopsim.runners.python.clock.descriptors import watch_real_io
from loopsim.runners.python.clock.install import install_clock
from loopsim.runners.python.clock.scheduler import scheduler
from loopsim.runners.python.import_hooks import after_import
from loopsim.runners.python.output import Output
from loopsim.runners.python.setup import Setup
from loopsim.runners.python.tools import mcp
from loopsim.runners.python.transports import install_transports
from loopsim.runners.python.transports.backend import route
from loopsim.runners.python.watchdog import Watchdog
from loopsim.trace import AbortReason, Blocked, Frame
from loopsim.wire import HttpRequest, HttpResponse, Provider
from loopsim.world import processes
from loopsim.world.environment import move_home, printable, seed_randomness
from loopsim.world.seal import Seal
from loopsim.world.vocabulary import estimate_without_download
from loopsim.world.world import World

IMPORT_CPU_SECONDS = 90
real_exit = os._exit


class _NotYet:
    """The backend until a run starts. A library may list models as it is imported."""

    handles = staticmethod(Provider.handles)

    def __init__(self) -> None:
        self.called = False
        self._provider = Provider()

    def exchange(self, http: HttpRequest) -> HttpResponse:
        if reply := self._provider.side_reply(http):
            return reply
        self.called = True
        raise SystemExit  # an SDK would retry an ordinary exception


class Process:
    def __init__(self, setup: Setup, world: World, folder: Path, *, forks_runs: bool) -> None:
        self.setup = setup
        self.location = Location.parse(setup.target) if isinstance(setup.target, str) else None
        self.target: Any = None if self.location else setup.target
        self.started_in = os.getcwd()
        self.output = Output()
        self.seal = Seal(world, may_exec=setup.options.allow_exec, on_real_io=self._on_real_io)
        self._early = route.backend = _NotYet()
        self._watches_real_io = setup.live
        self._folder = folder
        self.output.install()
        if self.location:
            self.location.extend_path()
            if self.location.file:
                user_code.claim(str(self.location.file))
        near = [self.location.file.parent] if self.location and self.location.file else []
        secrets.remember(setup.options.env, [Path.cwd(), *near, *map(Path, world.projects)])
        self.seal.enter(str(folder), forks_runs=forks_runs)
        self.settle(folder, "import")
        if not setup.live:
            install_clock(setup.starts_at)
            threads.postpone_threads()
        mcp.gate.install(setup.options.real_tool)
        after_import("tiktoken_ext.openai_public", estimate_without_download)
        self.seal.install()
        install_transports(self.seal, live=setup.live)
        if hasattr(os, "register_at_fork"):  # the end of the target's own fork is not the run's
            os.register_at_fork(after_in_child=lambda: setattr(os, "_exit", real_exit))

    def _on_real_io(self) -> None:
        if not self._watches_real_io:  # it slows every read and write, and most runs need none
            self._watches_real_io = True
            watch_real_io()
        scheduler.expect_real_answer()

    def settle(self, folder: Path, purpose: str) -> None:
        self._folder = folder
        move_home(self.seal.files)
        os.environ.update(self.setup.options.env)
        reaches_hosts = bool(self.setup.options.allow_host) or self.setup.live
        seed_randomness((self.setup.options.seed, purpose), reaches_hosts=reaches_hosts)

    @property
    def script(self) -> Path | None:
        return self.location.file if self.location and self.location.is_script else None

    def load_target(self) -> None:
        """Raises `UsageError` with the cause, and where in the user's code it is."""
        if self.location is None or self.script or self.target is not None:
            return
        backend, route.backend = route.backend, self._early
        try:
            module, self.target = self.location.load()
        except UsageError:
            raise
        except BaseException as error:
            raise UsageError(self._import_problem(error)) from None
        finally:
            route.backend = backend
        package = sys.modules.get(module.__name__.partition(".")[0])
        for path in getattr(package, "__path__", [getattr(module, "__file__", None)]):
            if path and self.location.module and not module.__name__.startswith("loopsim."):
                user_code.claim(path)

    def _import_problem(self, error: BaseException) -> str:
        name = self.setup.target.rpartition(":")[0]
        place = raised_at(error)
        where = f" at {os.path.relpath(place.file, self.started_in)}:{place.line}" if place else ""
        if self._early.called:
            return (
                f"{name} calls the model{where} while it is being imported. Run it as a script, "
                "with no :name, or move that call under `if __name__ == '__main__':`."
            )
        hint = ""
        if isinstance(error, ModuleNotFoundError):
            hint = " Install loopsim in the environment that your agent runs in."
        refused = [e for e in read_events(self._folder / "events") if isinstance(e, Blocked)]
        if refused and refused[-1].what not in str(error):
            hint += f" The seal had refused {refused[-1].what}; {refused[-1].advice}."
        return printable(f"Importing {name} failed{where}: {type(error).__name__}: {error}.{hint}")

    def watch(
        self,
        folder: Path,
        abort: Callable[[AbortReason], None],
        progress: Callable[[], int],
        spin: float,
    ) -> tuple[Watchdog, int]:
        stack_file = os.open(folder / "stack", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        real_io = self.setup.options.allows_real_io

        def abort_if_it_holds(reason: AbortReason) -> None:
            # On real time, waiting and working are both ordinary.
            if not self.setup.live or reason in ("died", "memory"):
                abort(reason)

        return Watchdog(
            abort_if_it_holds, progress, spin_seconds=spin, real_io=real_io, stack_file=stack_file
        ), stack_file

    def end(self) -> NoReturn:
        """End this process, and any that the target started."""
        if sys.platform == "linux" and processes.has_children():
            processes.end_descendants(os.getpid())
        real_exit(0)


def raised_at(error: BaseException) -> Frame | None:
    frames = traceback.walk_tb(error.__traceback__)
    own = [
        (f.f_code, line)
        for f, line in frames
        if user_code.is_application_file(f.f_code.co_filename)
    ]
    return Frame(own[-1][0].co_filename, own[-1][1], own[-1][0].co_name) if own else None


def main_stack() -> tuple[tuple[Frame, ...], str]:
    """Where the user's code stands, and the names of all the functions that it is waiting in."""
    tops = sys._current_frames()
    main = tops.get(threading.main_thread().ident or 0)
    stacks = [user_code.walk_stack(top)[0] for top in (main, *tops.values())]
    names = " ".join(frame.f_code.co_qualname for frame, _ in traceback.walk_stack(main))
    return tuple(map(user_code.describe, next(filter(None, stacks), []))), names
