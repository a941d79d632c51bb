"""`loopsim record`, `loopsim replay` and `loopsim inspect`."""

from __future__ import annotations

import json
import sys
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loopsim.cli import flags
from loopsim.cli.flags import flag
from loopsim.cli.output import INTERRUPTED, check_writable, write_file
from loopsim.errors import UsageError
from loopsim.report.text import inert

if TYPE_CHECKING:
    from loopsim.config import Plan
    from loopsim.trace import Trace

CassetteFile = Annotated[Path, typer.Argument(metavar="FILE", help="A cassette.")]
Output = Annotated[Path, flag("-o --output", "FILE", "Where to write the cassette.")]
MaxDollars = Annotated[float, flag("--max-dollars", "DOLLARS", "End the run at this cost. [1]")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace FILE if it exists.")]
Synthetic = Annotated[bool, typer.Option("--synthetic", help="Label the provider as not real.")]
_OF_A_SUITE = (
    "finish",
    "continue_",
    "k",
    "scenarios",
    "cassette",
    "jobs",
    "max_repeats",
    "require",
)
_SHOWN_CHARS = 2_000


@flags.with_options(but=(*_OF_A_SUITE, "max_dollars", "playbook", *flags.ABOUT_REPORTS))
def record(
    targets: flags.Targets = None,
    *,
    output: Output,
    max_dollars: MaxDollars = 1.0,
    overwrite: Overwrite = False,
    synthetic: Synthetic = False,
    given: flags.Given,
) -> None:
    """Record one real run, which calls your provider with your key and costs money.

    Exits with 1 if a cap ended the run. The cassette so far is kept.
    """
    plan = flags.one_plan(targets, given)
    target, options = plan.python_target, plan.options
    from loopsim import cassette

    tools = f"except {', '.join(options.real_tool)}" if options.real_tool else "all of them"
    _say(
        f"This is a real run: model calls go to your provider, up to ${max_dollars:g} or "
        f"{options.max_calls} calls. Tools are faked, {tools}.",
        sys.stderr,
    )
    before = _version_of(output)
    try:
        file = output.absolute()
        with chdir(plan.folder):
            recorded = cassette.record(
                file,
                target,
                options,
                max_dollars=max_dollars,
                overwrite=overwrite,
                synthetic=synthetic,
            )
    except (KeyboardInterrupt, UsageError) as problem:
        if _version_of(output) != before:
            _say(f"The exchanges so far are in {output}.", sys.stderr)
        if isinstance(problem, UsageError):
            raise
        raise typer.Exit(INTERRUPTED) from None
    _say(cassette.inspect(cassette.load_cassette(output)).to_text())
    _show_ending(recorded.trace, plan)
    for what, advice in {each.what: each.advice for each in recorded.trace.blocked}.items():
        _say(f"The seal refused {what}; {advice}.")
    if recorded.cut_short:
        _say(f"The run was ended: {recorded.cut_short}. The exchanges so far are in {output}.")
        raise typer.Exit(1)
    _say(f"Recorded in {output}.")


@flags.with_options(
    "task", "arg", "env", "endpoint", "script", "seed", "fake_tool", "allow_write", "allow_exec"
)
def replay(file: CassetteFile, targets: flags.Targets = None, *, given: flags.Given) -> None:
    """Run an agent against a cassette, offline. It gets the recorded task unless you give one.

    Exits with 1 if a request differs, or if the run is longer or shorter than the recording.
    """
    plan = flags.one_plan(targets, given)
    target, options = plan.python_target, plan.options
    from loopsim import cassette
    from loopsim.units import counted, duration

    found = file if plan.folder == Path.cwd() else file.absolute()
    with chdir(plan.folder):
        replayed = cassette.replay(found, target, options)
    if replayed.divergence:
        _say(f"The run diverged from {file}: {replayed.divergence}")
        raise typer.Exit(1)
    trace = replayed.trace
    _show_ending(trace, plan)
    _say(
        f"The run matches {file}: {counted(len(trace.model_calls), 'model call')}, "
        f"{counted(len(trace.tool_runs), 'tool call')}, {duration(trace.seconds)} simulated."
    )


@flags.with_options("json")
def inspect(file: CassetteFile, *, given: flags.Given) -> None:
    """Say what a cassette holds, and whether it shows a loop."""
    from loopsim import cassette

    json_file = given.get("json")
    check_writable(json_file)
    loaded = cassette.load_cassette(file)
    if json_file and json_file.exists() and json_file.samefile(file):
        raise UsageError(f"--json would overwrite the cassette {file}.")
    summary = cassette.inspect(loaded)
    _say(summary.to_text())
    if json_file:
        write_file(json_file, json.dumps(summary.to_json(), indent=2) + "\n")


def _show_ending(trace: Trace, plan: Plan) -> None:
    from loopsim.cassette.runs import scrubber_for
    from loopsim.cassette.traffic import describe_ending
    from loopsim.trace import TYPE_KEY

    if ending := trace.ending:
        value = ending.value
        if value is None and ending.last_words:
            value = ending.last_words[-1]
        shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if len(shown) > _SHOWN_CHARS and isinstance(value, dict) and trace.model_calls:
            kind = value.get(TYPE_KEY, "a dict")  # a framework's result, with all its plumbing
            shown = f"{kind}; the model's last reply was: {trace.model_calls[-1].text}"
        shown = ending.message or shown
        with chdir(plan.folder):
            shown = scrubber_for(plan.target).text(shown.strip())
        more = " ..." if len(shown) > _SHOWN_CHARS else ""
        _say(f"The run {describe_ending(ending)}: {shown[:_SHOWN_CHARS]}{more}")


def _version_of(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_ino, file.stat().st_mtime_ns) if file.exists() else None


def _say(text: str, stream: Any = None) -> None:
    print(inert(text), file=stream, flush=True)


COMMANDS = {"record": record, "replay": replay, "inspect": inspect}
