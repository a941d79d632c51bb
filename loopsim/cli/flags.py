"""The flags that several commands share, and how they become `Options`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loopsim.errors import UsageError

if TYPE_CHECKING:
    from loopsim.suite.options import Options


def flag(name: str, metavar: str, help: str) -> Any:
    return typer.Option(*name.split(), metavar=metavar, help=help, show_default=False)


Target = Annotated[str, typer.Argument(help="file.py:name, package.module:name or script.py")]
Task = Annotated[str | None, flag("--task", "TEXT", "The task that the agent is given.")]
Arg = Annotated[list[str] | None, flag("--arg", "NAME=JSON", "Another argument for the target.")]
Finish = Annotated[str | None, flag("--finish", "TEXT", "A reply, or a tool, that ends the loop.")]
Continue = Annotated[str | None, flag("--continue", "TEXT", "A reply that keeps it going.")]
Only = Annotated[list[str] | None, flag("-k", "PATTERN-OR-ID", "Play only these scenarios.")]
Scenarios = Annotated[
    list[Path] | None, flag("--scenarios", "PATH", "Play your own, in place of the catalogue.")
]
Cassette = Annotated[
    Path | None, flag("--cassette", "FILE", "Open as this recorded run did, in its protocol.")
]
Seed = Annotated[int | None, flag("--seed", "N", "The same seed gives the same run. [0]")]
Jobs = Annotated[int | None, flag("-j --jobs", "N", "Runs at a time. [one per core]")]
MaxCalls = Annotated[int | None, flag("--max-calls", "N", "Ceiling on model calls. [100]")]
MaxToolCalls = Annotated[int | None, flag("--max-tool-calls", "N", "Ceiling on tool calls. [500]")]
MaxTokens = Annotated[int | None, flag("--max-tokens", "N", "Ceiling on tokens. [1000000]")]
Timeout = Annotated[float | None, flag("--timeout", "SECONDS", "Ceiling on run time. [3600]")]
MaxRepeats = Annotated[int | None, flag("--max-repeats", "N", "Ceiling on repeats. [10]")]
Require = Annotated[
    list[str] | None,
    flag("--require", "LAYER,...", "Guards that must be there. [iterations,tokens,time,progress]"),
]
FakeTool = Annotated[
    list[str] | None, flag("--fake-tool", "NAME=module:function", "Where a tool's body is.")
]
ToolResult = Annotated[
    list[str] | None, flag("--tool-result", "NAME=JSON", "What a fake tool returns.")
]
RealTool = Annotated[list[str] | None, flag("--real-tool", "NAME", "Let this tool really run.")]
AllowHost = Annotated[list[str] | None, flag("--allow-host", "HOST", "Allow connections to it.")]
AllowWrite = Annotated[list[Path] | None, flag("--allow-write", "PATH", "Allow writes under it.")]
AllowExec = Annotated[bool | None, typer.Option("--allow-exec", help="Allow subprocesses.")]
JsonFile = Annotated[Path | None, flag("--json", "FILE", "Write the report as JSON.")]


def given_options(values: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that are options and were given, in `Options`' own form."""
    from loopsim.suite.options import Options

    given = {
        n: v for n, v in values.items() if n in Options.__dataclass_fields__ and v not in (None, [])
    }
    for name in given.keys() & {"arg", "tool_result", "fake_tool"}:
        given[name] = dict(_pair(name, entry) for entry in given[name])
    return given


def options_from(values: dict[str, Any]) -> Options:
    from loopsim.suite.options import Options

    return Options(**given_options(values))


def _pair(option: str, entry: str) -> tuple[str, Any]:
    flag_name = "--" + option.replace("_", "-")
    name, equals, text = entry.partition("=")
    if not (name and equals):
        form = "NAME=module:function" if option == "fake_tool" else "NAME=JSON"
        raise UsageError(f"{flag_name} takes {form}, not {entry!r}.")
    if option == "fake_tool":
        return name, text
    try:
        return name, json.loads(text)
    except ValueError as error:
        if text.lstrip().startswith(("{", "[", '"')):
            raise UsageError(f"{flag_name} {name}: that is not valid JSON ({error}).") from None
        return name, text  # a bare word is a string, whose quotes the shell has eaten
