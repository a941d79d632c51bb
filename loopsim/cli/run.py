"""`loopsim run`."""

from __future__ import annotations

import time

import typer

from loopsim.cli import flags
from loopsim.cli.output import INTERRUPTED, check_writable, progress_bar, write_file


def run(
    target: flags.Target,
    task: flags.Task = None,
    arg: flags.Arg = None,
    finish: flags.Finish = None,
    continue_: flags.Continue = None,
    k: flags.Only = None,
    scenarios: flags.Scenarios = None,
    seed: flags.Seed = None,
    jobs: flags.Jobs = None,
    max_calls: flags.MaxCalls = None,
    max_tool_calls: flags.MaxToolCalls = None,
    max_tokens: flags.MaxTokens = None,
    timeout: flags.Timeout = None,
    max_repeats: flags.MaxRepeats = None,
    require: flags.Require = None,
    fake_tool: flags.FakeTool = None,
    tool_result: flags.ToolResult = None,
    real_tool: flags.RealTool = None,
    allow_host: flags.AllowHost = None,
    allow_write: flags.AllowWrite = None,
    allow_exec: flags.AllowExec = None,
    json_file: flags.JsonFile = None,
) -> None:
    """Measure an agent's guards, and play the scenarios against it.

    Exits with 1 if a scenario failed or a required guard is missing, with 2 if anything could
    not be judged, and otherwise with 0.
    """
    options = flags.options_from(locals())
    started = time.monotonic()
    check_writable(json_file)
    from loopsim.api import run_target

    try:
        with progress_bar("learning the loop") as show:
            report = run_target(target, options, show)
    except KeyboardInterrupt as interrupt:
        if not hasattr(interrupt, "report"):
            raise typer.Exit(INTERRUPTED) from None
        report = interrupt.report

    from rich.console import Console

    from loopsim.report.terminal import print_report

    print_report(report, Console(), time.monotonic() - started)
    if json_file:
        write_file(json_file, report.to_json())
    raise typer.Exit(INTERRUPTED if report.interrupted else report.exit_code)


COMMANDS = {"run": run}
