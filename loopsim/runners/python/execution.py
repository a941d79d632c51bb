"""One run of the target, from its start until its process ends."""

from __future__ import annotations

import gc
import inspect
import os
import sys
import threading
import time
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from loopsim.adapters.frameworks import Launch
from loopsim.adapters.running import running_framework
from loopsim.adapters.script import run_script
from loopsim.adapters.start import Starter
from loopsim.engine import user_code
from loopsim.engine.engine import Engine
from loopsim.engine.job import Job
from loopsim.engine.recorder import CALLED_AGAIN, EventFile, Recorder
from loopsim.engine.scripted import ScriptedReplies
from loopsim.errors import UsageError
from loopsim.runners.python import endings, warming
from loopsim.runners.python.caller import Caller, LatestReplies, earlier_jobs
from loopsim.runners.python.clock import real, threads
from loopsim.runners.python.clock.scheduler import FOREVER, NANOSECONDS, Standstill, scheduler
from loopsim.runners.python.direct import DirectModel, direct_tools
from loopsim.runners.python.process import Process, main_stack
from loopsim.runners.python.tools.faker import ToolFaker
from loopsim.runners.python.transports.backend import route
from loopsim.trace import (
    Abort,
    AbortReason,
    Activity,
    Ending,
    Frame,
    ModelCall,
    Noted,
    Started,
    Unusable,
)

_JUMPS_AFTER_ENDING = 2_000  # periodic timers would otherwise tick on to the horizon
_JOINS_THREADS = ("ThreadPoolExecutor.shutdown", "Runner.close", "_shut_down")


class Execution:
    def __init__(self, process: Process, job: Job, folder: Path) -> None:
        self._process = process
        self._job = job
        self._folder = folder
        self._origin_ns = scheduler.now_ns
        self._events = EventFile(folder / "events")
        self._recorder = Recorder(self._events, job.ceilings, self._now, self._halt)
        self._real_origin = real.monotonic()
        self._starter: Starter | None = None
        self._started = Started()
        self._caller = Caller()
        self._ended = False

    def execute(self) -> NoReturn:
        user_code.hide_callers()
        try:
            self._prepare()
        except UsageError as error:
            self._recorder.emit(Unusable(str(error)))
            self._halt()
        if self._job.scenario.caller == "worker-thread":
            threading.Thread(target=self._call_target).start()
        else:
            self._call_target()
        while True:
            scheduler.sleep(FOREVER)

    def _call_target(self) -> None:
        earlier = earlier_jobs(self._job)
        for number, job in enumerate(earlier, 1):
            self._play_next(job, number)
            self._caller.call(self._start, lambda value, error: None)
        if earlier:
            # Long enough for a deadline that was never started again to have passed.
            scheduler.horizon_ns = scheduler.deadline_after(2 * self._job.ceilings.seconds)
            self._caller.wait(self._job.ceilings.seconds)
            self._play_next(self._job, 0)
            self._recorder.emit(Noted({CALLED_AGAIN: True}))
        self._caller.call(self._start, self._end)
        self._caller.wait(None)

    def _play_next(self, job: Job, number: int) -> None:
        """Make ready for another call of the target. What earlier ones did is forgotten."""
        engine, options = self._engine, self._process.setup.options
        with self._recorder.lock:
            # Another seed, or a loop that remembers would see the same calls and ids again.
            engine.job, engine.options = job, replace(options, seed=options.seed + number)
            self._replies.source = (job.replies or ScriptedReplies)(engine)
            self._events.clear()
            self._recorder.start_afresh()
        self._start_clock()
        if inspect.isclass(self._process.target):
            self._make_starter()  # nothing shows that the application uses one instance twice

    def _start_clock(self) -> None:
        self._real_origin = real.monotonic()
        self._origin_ns = scheduler.now_ns
        scheduler.horizon_ns = scheduler.deadline_after(self._job.ceilings.seconds)

    def _prepare(self) -> None:
        process, recorder, setup = self._process, self._recorder, self._process.setup
        process.watch(self._folder, self._abort, self._progress, self._job.spin_seconds)
        process.seal.on_block = lambda blocked: recorder.emit(replace(blocked, at=self._now()))
        scheduler.on_standstill = self._standstill
        process.load_target()
        self._start_clock()
        engine = Engine(self._job, setup.options, recorder, partial(ToolFaker, setup.options))
        self._engine = engine
        self._replies = engine.replies = LatestReplies(engine.replies)
        recorder.on_step = self._on_step
        engine.host.attach(engine)
        if not process.script:
            self._make_starter()
        os._exit = self._exit_now
        gc.set_threshold(20_000, 20, 100)  # the process is short-lived, so collect seldom
        threads.start_postponed_threads()

    def _make_starter(self) -> None:
        options, engine = self._process.setup.options, self._engine
        launch = Launch(self._process.target, options.task, options.arg, options.endpoint)
        self._starter = Starter(launch, DirectModel(engine.replies), direct_tools(engine.host))
        code = getattr(inspect.unwrap(self._starter.function or print), "__code__", None)
        self._started = Started(code and Frame(code.co_filename, code.co_firstlineno, code.co_name))

    def _start(self) -> Any:
        setup = self._process.setup
        if self._starter:
            return self._starter.start()
        assert self._process.script
        run_script(
            self._process.script, setup.options.task, setup.options.arg, setup.options.script
        )
        raise SystemExit(0)

    # Watching

    def _now(self) -> float:
        if self._process.setup.live:
            return real.monotonic() - self._real_origin
        return (scheduler.now_ns - self._origin_ns) / NANOSECONDS

    def _progress(self) -> int:
        # Importing, or reading a long reply, can be slow without being a spin.
        return self._recorder.steps + len(sys.modules) + route.reads

    def _on_step(self, step: Activity) -> None:
        scheduler.note_progress()
        if isinstance(step, ModelCall):
            self._caller.yields.before_last_call = len(self._caller.yields.items)
            self._process.output.recent.clear()
            if self._recorder.steps == 0:
                self._announce_start()

    def _announce_start(self) -> None:
        framework = (self._starter and self._starter.framework) or running_framework()
        if framework:
            self._started = replace(
                self._started, framework=framework.name, fixes=dict(framework.fixes)
            )
        self._recorder.emit(self._started)

    def _standstill(self, why: Standstill) -> None:
        if scheduler.abandoned and not self._ended and why == "deadlock":
            return  # a thread that we cannot see into may yet move; the watchdog decides
        self._abort(why, self._job.ceilings.seconds if why == "time" else None)

    def _abort(self, reason: AbortReason, at: float | None = None) -> None:
        if not self._ended:
            stack, functions = main_stack()
            detail = "joining" if any(name in functions for name in _JOINS_THREADS) else ""
            self._recorder.emit(Abort(reason, self._now() if at is None else at, stack, detail))
        self._halt()

    def _halt(self) -> NoReturn:
        if self._job.report_loaded:
            self._recorder.emit(replace(warming.what_is_loaded(), cpu_seconds=time.process_time()))
        self._recorder.emit(Abort("died", self._now(), detail="halted"))  # unless it has an ending
        self._process.end()

    def _exit_now(self, status: int) -> NoReturn:
        self._end(None, SystemExit(status), hard=True)
        self._halt()

    # Ending

    def _end(self, value: Any, error: BaseException | None, *, hard: bool = False) -> None:
        if self._ended:
            return
        script = self._process.script
        if hard and not script:
            self._recorder.emit(Abort("died", self._now(), main_stack()[0], "it called os._exit"))
            return
        self._ended = True
        try:
            self._recorder.emit(self._ending(value, error))
        except Exception:
            self._recorder.emit(Unusable(f"loopsim failed:\n{traceback.format_exc()}"))
        if script:
            self._halt()  # its process is over, and its daemon threads with it
        self._recorder.note_ending()
        scheduler.saw_real_answer()
        scheduler.note_progress()
        scheduler.horizon_ns = scheduler.deadline_after(self._job.ceilings.seconds)
        scheduler.jumps_left = _JUMPS_AFTER_ENDING

    def _ending(self, value: Any, error: BaseException | None) -> Ending:
        ending = Ending(self._now(), self._recorder.steps)
        markers = self._recorder.markers
        if self._starter is None:
            return endings.of_script(ending, markers, error, self._process.output)
        ending = endings.of_call(ending, markers, value, error, self._caller.yields)
        return endings.with_recovery(ending, markers, self._starter.recover(error))
