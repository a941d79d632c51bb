"""The runner for a program in any language: each run has its own process tree and its own port."""

from __future__ import annotations

import asyncio
import os
import shutil
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from loopsim.engine.job import Job
from loopsim.errors import UsageError
from loopsim.loopback.http import listen, new_server, url_of
from loopsim.loopback.mcp import McpEndpoint
from loopsim.loopback.tools import EVERY_TOOL
from loopsim.options import Options
from loopsim.runners import Closed, usable_cores
from loopsim.runners.command.environment import in_world, keyless_environment, run_variables
from loopsim.runners.command.execution import CommandExecution
from loopsim.runners.command.node import with_preload
from loopsim.runners.command.process import Process
from loopsim.trace import Blocked, Loaded, Trace
from loopsim.world.builder import Builder

TASK_ARGUMENT = "{task}"
_MAX_BODY_BYTES = 512 * 2**20  # the token probes make histories that no provider would take
_REFUSED_AT_STEP = "refused_at_step"
_CANNOT_SEAL = (
    "The kernel here cannot seal a command, so it could reach real providers and change real "
    "files. Linux needs libseccomp, and user namespaces or Landlock. To run it all the same, pass "
    "--unsealed."
)


class CommandRunner:
    """`run` may be called from many threads."""

    def __init__(self, command: Sequence[str], options: Options) -> None:
        _check(command, options)
        self.jobs = options.jobs or usable_cores()
        self._command = [options.task if part == TASK_ARGUMENT else part for part in command]
        self._options = options
        self._environment = keyless_environment(os.environ, options)
        files = [Path(part) for part in command[1:] if os.path.isfile(part)]
        self._builder = Builder(options, self._note_refusal, target_files=files, for_command=True)
        self._world = self._builder.world
        if not (self._world.has_kernel or options.unsealed):
            self._builder.close()
            raise UsageError(_CANNOT_SEAL)
        if self._world.is_sealed:  # its own tools can do no harm there
            self._options = replace(options, real_tool=[EVERY_TOOL])
        self.real_time = True
        self._may_be_node = True  # until a model call arrives by another way
        self._slots = threading.Semaphore(self.jobs)
        self._mcp = McpEndpoint()
        self._changed = threading.Condition()
        self._runs: dict[Path, CommandExecution] = {}
        self._closed = False
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._closing = asyncio.Event()
        self._servers: set[asyncio.Task[None]] = set()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            for run in self._runs.values():
                run.halted = True
            self._changed.wait_for(lambda: not self._runs)
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        self._builder.close()

    def warm(self, loaded: Loaded) -> None:
        """A command starts from nothing each time."""

    def run(self, job: Job) -> Trace:
        run = CommandExecution(job, self._options, self._mcp, self._loop)
        with ExitStack() as cleanup:
            slot = cleanup.enter_context(ExitStack())
            slot.enter_context(self._slots)
            folder = cleanup.enter_context(self._admitted(run))
            url = self._open_port(run, cleanup)
            (folder / f"port-{url.rpartition(':')[2]}").touch()  # the one that it may reach
            task = self._options.task
            command, places = in_world(self._command, self._world, folder)
            environment = self._environment | places | run_variables(url, task)
            environment |= self._options.env
            environment = with_preload(environment) if self._may_be_node else environment
            process = Process(command, environment, f"{task}\n", self._world, folder)
            cleanup.enter_context(process)
            # A command that only waits needs no core. With -j, the user's count is kept to.
            run.watch(process, (lambda: None) if self._options.jobs else slot.close)
        if self._closed:
            raise Closed
        run.trace.world = self._world.kind
        _explain_refusals(run.trace)
        _hide_port(run.trace, url)
        if run.trace.model_calls:
            self.real_time, self._may_be_node = run.trace.real_time, not run.trace.real_time
        return run.trace

    @contextmanager
    def _admitted(self, run: CommandExecution) -> Iterator[Path]:
        with ExitStack() as files:
            with self._changed:
                if self._closed:
                    raise Closed
                folder = files.enter_context(self._builder.folder_for_run())
                self._runs[folder] = run
            try:
                yield folder
            finally:
                with self._changed:
                    files.close()
                    del self._runs[folder]
                    self._changed.notify_all()

    def _note_refusal(self, folder: Path, blocked: Blocked) -> None:
        if run := self._runs.get(folder):
            run.trace.blocked.append(blocked)
            run.trace.noted[_REFUSED_AT_STEP] = len(run.trace.steps)

    def _open_port(self, run: CommandExecution, cleanup: ExitStack) -> str:
        listener, server = listen(), new_server(run.handle, _MAX_BODY_BYTES)

        def start() -> None:
            task = self._loop.create_task(server.serve([listener]))
            self._servers.add(task)
            task.add_done_callback(self._servers.discard)

        def stop() -> None:
            run.release_tools()
            server.should_exit = True

        self._loop.call_soon_threadsafe(start)
        cleanup.callback(self._loop.call_soon_threadsafe, stop)
        return url_of(listener)

    def _serve(self) -> None:
        async def until_closed() -> None:
            await self._closing.wait()
            await asyncio.gather(*self._servers)

        with self._runner:
            self._runner.run(until_closed())


def _check(command: Sequence[str], options: Options) -> None:
    if sys.platform == "win32":
        raise UsageError("A command cannot be tested on Windows. Run loopsim under WSL.")
    if not command:
        raise UsageError("Give the command after --, as in: loopsim run -- node agent.js")
    if shutil.which(command[0]) is None:
        if os.path.isfile(command[0]):
            why = "it is not an executable on the PATH; put its interpreter, or ./, before it"
        elif " " in command[0]:
            why = "no such command; give each word as its own argument, without quotes around all"
        else:
            why = "no such command"
        raise UsageError(f"Cannot run {command[0]!r}: {why}.")
    if options.fake_tool:
        raise UsageError(
            "--fake-tool cannot reach into a command. Its tools run only if they are named with "
            "--real-tool, or come from the MCP server at LOOPSIM_MCP_URL."
        )
    if options.arg:
        raise UsageError("--arg is for Python targets. Write a command's arguments after it.")


def _explain_refusals(trace: Trace) -> None:
    """A command that failed straight after one was stopped by the seal, not by itself."""
    step = trace.noted.pop(_REFUSED_AT_STEP, None)
    if trace.blocked and trace.unusable:
        last = trace.blocked[-1]
        trace.unusable += f" The seal refused {last.what}; {last.advice}."
    elif (ending := trace.ending) and ending.exit_code and ending.steps == step:
        trace.ending = replace(ending, causes=(*ending.causes, "SealError"))


def _hide_port(trace: Trace, url: str) -> None:
    """It differs between runs, and a report must not."""
    address = url.removeprefix("http://")
    if trace.unusable:
        trace.unusable = trace.unusable.replace(address, "<loopsim>")
    if ending := trace.ending:
        trace.ending = replace(ending, message=ending.message.replace(address, "<loopsim>"))
