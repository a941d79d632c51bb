"""`loopsim record`, `loopsim replay` and `loopsim inspect`."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Mapping
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from loopsim.cli import flags
from loopsim.cli.output import Interruption
from loopsim.cli.parsing import Word
from loopsim.errors import UsageError
from loopsim.report.text import inert
from loopsim.stored import check_writable, write_atomically

if TYPE_CHECKING:
    from loopsim.cassette import Summary
    from loopsim.cassette.survey import Survey
    from loopsim.config import Plan
    from loopsim.options import Options
    from loopsim.trace import Trace

CassetteFile = Annotated[Path, Word("", "FILE", "A cassette or a trace.")]
Output = Annotated[Path, Word("-o --output", "FILE", "Where to write the cassette.")]
Update = Annotated[
    bool, Word("--update", "", "Record FILE again, with its stored task and options.")
]
Runs = Annotated[Path, Word("", "PATH", "A cassette, a trace or a folder.")]
SaveScenario = Annotated[
    Path | None, Word("--save-scenario", "FILE", "Save the run's loop as a scenario.")
]
WithText = Annotated[bool, Word("--with-text", "", "Let that scenario quote the run's own text.")]
MaxDollars = Annotated[
    float | None, Word("--max-dollars", "DOLLARS", "End the run at this cost. [1]")
]
Overwrite = Annotated[bool, Word("--overwrite", "", "Replace FILE if it exists.")]
Synthetic = Annotated[bool, Word("--synthetic", "", "Label the provider as not real.")]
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
    max_dollars: MaxDollars = None,
    update: Update = False,
    overwrite: Overwrite = False,
    synthetic: Synthetic = False,
    given: flags.Given,
) -> None:
    """Record one real run, which calls your provider with your key and costs money.

    Exits with 1 if a cap ended the run. The cassette so far is kept.
    """
    from loopsim import cassette
    from loopsim.cassette.real_run import MAX_DOLLARS, stored_options
    from loopsim.cassette.runs import scrubber_for

    plan, stored = flags.one_plan(targets, given), stored_options(output) if update else {}
    target, options = plan.python_target, _stored_first(plan.options, stored, given)
    max_dollars = stored.get("max_dollars", MAX_DOLLARS) if max_dollars is None else max_dollars
    tools = f"except {', '.join(options.real_tool)}" if options.real_tool else "all of them"
    _say(
        f"This is a real run: model calls go to your provider, up to ${max_dollars:g} or "
        f"{options.max_calls} calls. Tools are faked, {tools}.",
        sys.stderr,
    )
    interruption = Interruption()
    try:
        file = output.resolve()
        with chdir(plan.folder):
            if update:
                used = shlex.join(replace(options, max_dollars=None).flags())
                _say(scrubber_for(target).text(f"Its options are: {used}"), sys.stderr)
            recorded = cassette.record(
                *(file, target, options),
                max_dollars=max_dollars,
                overwrite=overwrite,
                update=update,
                synthetic=synthetic,
            )
    except (KeyboardInterrupt, UsageError) as problem:
        for note in getattr(problem, "__notes__", ()):
            _say(note, sys.stderr)
        if isinstance(problem, UsageError):
            raise
        raise SystemExit(interruption.status) from None
    output = output if recorded.path == file else recorded.path
    _say(cassette.inspect(cassette.load_cassette(output)).to_text())
    _show_ending(recorded.trace, plan)
    for what, advice in {each.what: each.advice for each in recorded.trace.blocked}.items():
        _say(f"The seal refused {what}; {advice}.")
    if recorded.cut_short:
        _say(f"The run was ended: {recorded.cut_short}. The exchanges so far are in {output}.")
        raise SystemExit(1)
    _say(f"Recorded in {output}.")


@flags.with_options(
    "task", "arg", "env", "endpoint", "script", "seed", "fake_tool", "allow_write", "allow_exec"
)
def replay(file: CassetteFile, targets: flags.Targets = None, *, given: flags.Given) -> None:
    """Run an agent against a cassette, offline. It gets the recorded task unless you give one.

    Exits with 1 if a request differs, or if the run is longer or shorter than the recording.
    """
    plan = flags.one_plan(targets, given)
    from loopsim import cassette
    from loopsim.units import counted, duration

    target, loaded = plan.python_target, cassette.load_cassette(file)
    options = _stored_first(plan.options, loaded.run.start if loaded.run else {}, given)
    with chdir(plan.folder):
        replayed = cassette.replay(loaded, target, options)
    if replayed.divergence:
        _say(f"The run diverged from {file}: {replayed.divergence}")
        raise SystemExit(1)
    trace = replayed.trace
    _show_ending(trace, plan)
    _say(
        f"The run matches {file}: {counted(len(trace.model_calls), 'model call')}, "
        f"{counted(len(trace.tool_runs), 'tool call')}, {duration(trace.seconds)} simulated."
    )
    if loaded.imported:
        _say("An export holds no raw requests, so only its prompts and its length were compared.")


def _stored_first(options: Options, stored: Mapping[str, Any], given: flags.Given) -> Options:
    """What a cassette stores gives way to the command line, but not to `[tool.loopsim]`."""
    values: dict[str, Any] = {
        name: {**getattr(options, name), **value, **given.get(name, {})}
        if isinstance(value, Mapping)
        else value
        for name, value in stored.items()
        if name not in given or isinstance(value, Mapping)
    }
    return replace(options, **values)


@flags.with_options("json")
def inspect(
    path: Runs,
    *,
    save_scenario: SaveScenario = None,
    with_text: WithText = False,
    given: flags.Given,
) -> None:
    """Say what a run cost and whether it shows a loop, or what limits fit a folder of runs."""
    from loopsim import cassette
    from loopsim.cassette.load import split_name
    from loopsim.cassette.survey import survey, survey_of, totals_of

    json_file, file = given.get("json"), split_name(path)[0]
    for output in filter(None, (json_file, save_scenario)):
        check_writable(output)
    if json_file and json_file.exists() and file.exists() and json_file.samefile(file):
        raise UsageError(f"--json would overwrite the cassette {file}.")
    if with_text and not save_scenario:
        raise UsageError("--with-text needs --save-scenario FILE.")
    if save_scenario and (save_scenario.exists() or save_scenario.suffix not in (".yaml", ".yml")):
        raise UsageError(f"--save-scenario needs a new file ending in .yaml, not {save_scenario}.")
    report: Summary | Survey
    if save_scenario:
        report = cassette.inspect(cassette.load_cassette(path))
    elif path.is_dir():
        report = survey(path)
    elif len(runs := cassette.load_all(path)) > 1:
        report = replace(survey_of(totals_of(str(file), runs)), lists_all=True)
    else:
        report = cassette.inspect(runs[0])
    _say(report.to_text())
    if json_file:
        write_atomically(json_file, json.dumps(report.to_json(), indent=2) + "\n")
    if save_scenario and isinstance(report, cassette.Summary):
        from loopsim.scenario.files import dump_scenario

        if report.loop is None:
            raise UsageError(f"{path} shows no loop, so there is no scenario to save.")
        scenario = report.loop.as_scenario(save_scenario.stem, with_text=with_text)
        write_atomically(save_scenario, dump_scenario(scenario))
        _say(f"To play it: loopsim run TARGET --scenarios {shlex.quote(str(save_scenario))}")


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


def _say(text: str, stream: Any = None) -> None:
    print(inert(text), file=stream, flush=True)


COMMANDS = {"record": record, "replay": replay, "inspect": inspect}
