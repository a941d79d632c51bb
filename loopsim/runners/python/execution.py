"""One run of the target, from its start until its process ends."""

from __future__ import annotations

import asyncio
import gc
import inspect
import os
import sys
import time
import traceback
from collections.abc import AsyncIterable, Iterator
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
from loopsim.engine.recorder import EventFile, Recorder
from loopsim.errors import UsageError
from loopsim.runners.python import endings, warming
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
        self._recorder = Recorder(EventFile(folder / "events"), job.ceilings, self._now, self._halt)
        self._real_origin = real.monotonic()
        self._starter: Starter | None = None
        self._started = Started()
        self._yields = endings.Yields()
        self._ended = False

    def execute(self) -> NoReturn:
        user_code.hide_callers()
        try:
            self._prepare()
        except UsageError as error:
            self._recorder.emit(Unusable(str(error)))
            self._halt()
        try:
            result = self._start()
            if inspect.isawaitable(result) or isinstance(result, AsyncIterable):
                # The event loop outlives the call, as a server's does, so leaked tasks show.
                loop = asyncio.new_event_loop()
                asyncio.set_event_loop(loop)
                loop.run_until_complete(self._finish_async(result))
            self._end(self._consume(result), None)
        except BaseException as error:
            self._end(None, error)
        while True:
            scheduler.sleep(FOREVER)

    def _prepare(self) -> None:
        process, recorder, setup = self._process, self._recorder, self._process.setup
        process.watch(self._folder, self._abort, self._progress, self._job.spin_seconds)
        process.seal.on_block = lambda blocked: recorder.emit(replace(blocked, at=self._now()))
        scheduler.on_standstill = self._standstill
        process.load_target()
        self._real_origin = real.monotonic()
        self._origin_ns = scheduler.now_ns
        scheduler.horizon_ns = scheduler.deadline_after(self._job.ceilings.seconds)
        engine = Engine(self._job, setup.options, recorder, partial(ToolFaker, setup.options))
        faker = engine.host
        recorder.on_step = self._on_step
        faker.attach(engine)
        if not process.script:
            launch = Launch(
                process.target, setup.options.task, setup.options.arg, setup.options.endpoint
            )
            self._starter = Starter(launch, DirectModel(engine.replies), direct_tools(faker))
            code = getattr(inspect.unwrap(self._starter.function or print), "__code__", None)
            where = code and Frame(code.co_filename, code.co_firstlineno, code.co_name)
            self._started = Started(where)
        os._exit = self._exit_now
        gc.set_threshold(20_000, 20, 100)  # the process is short-lived, so collect seldom
        threads.start_postponed_threads()

    def _start(self) -> Any:
        setup = self._process.setup
        if self._starter:
            return self._starter.start()
        assert self._process.script
        run_script(
            self._process.script, setup.options.task, setup.options.arg, setup.options.script
        )
        raise SystemExit(0)

    def _consume(self, result: Any) -> Any:
        if not isinstance(result, Iterator):
            return result
        while True:
            try:
                self._yields.items.append(next(result))
            except StopIteration as end:
                return end.value

    async def _finish_async(self, result: Any) -> None:
        try:
            while inspect.isawaitable(result):
                result = await result
            if isinstance(result, AsyncIterable):
                async for item in result:
                    self._yields.items.append(item)
                result = None
            self._end(self._consume(result), None)
        except BaseException as error:
            self._end(None, error)
        await asyncio.Event().wait()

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
            self._yields.before_last_call = len(self._yields.items)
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
        ending = endings.of_call(ending, markers, value, error, self._yields)
        return endings.with_recovery(ending, markers, self._starter.recover(error))
