"""`loopsim run -- COMMAND`: the suite against a program in any language."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from loopsim.runners.command.runner import CommandRunner
from loopsim.suite.options import Options
from loopsim.suite.real_time import NEEDS_TIMEOUT, CommandSession
from loopsim.suite.schedule import Interrupted, OnProgress, run_suite
from loopsim.verdict.report import Report
from loopsim.verdict.units import counted


def run_command(
    command: Sequence[str],
    options: Options,
    on_progress: OnProgress = lambda done, total, what: None,
) -> Report:
    """Raises `UsageError` if it cannot be started, and `Interrupted` on Ctrl-C."""
    name = shlex.join(command)
    with CommandRunner(command, options) as runner:
        try:
            report = run_suite(
                runner, name, options, on_progress, start=lambda: CommandSession(runner, options)
            )
        except Interrupted as interrupt:
            _complete(interrupt.report, options)
            raise
    _complete(report, options)
    return report


def _complete(report: Report, options: Options) -> None:
    flags = shlex.split(options.command("target"))[3:]
    report.rerun = f"{shlex.join(['loopsim', 'run', *flags])} -- {report.target}"
    for result in report.scenarios:
        result.virtual_seconds = 0.0  # the traces hold real times, which stay out of a report
    if unplayed := sum(result.reason == NEEDS_TIMEOUT for result in report.scenarios):
        report.notes.append(f"{counted(unplayed, 'scenario')} {NEEDS_TIMEOUT}")
        if report.verdict == "pass" and not report.counts["pass"]:
            report.verdict = "error"  # all that was asked for went unplayed
