"""Gives a command the flags of `Options`, and turns its words into plans."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Callable, Collection
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from loopsim.cli.parsing import Word
from loopsim.errors import UsageError
from loopsim.options import FLAGS, FORMATS, Flag, Options

if TYPE_CHECKING:
    from loopsim.config import Plan

Given = dict[str, Any]  # the options that were written on the command line
Command = Callable[..., None]
ABOUT_REPORTS = ("baseline", *FORMATS)
Targets = Annotated[
    list[str] | None,
    Word(
        "",
        "TARGET",
        "file.py:name, package.module:name, script.py, a name from [tool.loopsim.targets], "
        "or `-- COMMAND ...` for any language. Without one, what [tool.loopsim] lists.",
    ),
]


def with_options(*only: str, but: Collection[str] = ()) -> Callable[[Command], Command]:
    """The command's parameter `given` becomes these flags, or all of them."""
    flags = [FLAGS[name] for name in only or FLAGS if name not in but]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def wrapper(**values: Any) -> None:
            written = ((each, values.pop(each.name)) for each in flags)
            given = {f.name: _parsed(f, value) for f, value in written if value not in (None, [])}
            command(given=given, **values)

        own = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [*(each for each in own if each.name != "given"), *map(_parameter, flags)]
        vars(wrapper)["__signature__"] = inspect.Signature(parameters)
        return wrapper

    return decorate


def _parameter(option: Flag) -> inspect.Parameter:
    kinds = {"N": int, "SECONDS": float, "DOLLARS": float, "": bool}
    kind: Any = Path if option.is_path else kinds.get(option.metavar, str)
    kind = list[kind] if isinstance(option.default, tuple | dict) else kind
    default = ",".join(option.default) if isinstance(option.default, tuple) else option.default
    is_shown = default is not None if option.is_number else option.name == "require"
    spelling = f"-j {option.spelling}" if option.name == "jobs" else option.spelling
    about = Word(spelling, option.metavar, option.help + (f" [{default}]" if is_shown else ""))
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, about],
    )


def _parsed(option: Flag, value: Any) -> Any:
    return dict(_pair(option, each) for each in value) if "=" in option.metavar else value


def _pair(option: Flag, entry: str) -> tuple[str, Any]:
    name, equals, text = entry.partition("=")
    if not (name and equals):
        raise UsageError(f"{option.spelling} takes {option.metavar}, not {entry!r}.")
    try:
        return name, json.loads(text) if option.takes_json else text
    except ValueError as error:
        if text.lstrip().startswith(("{", "[", '"')):
            message = f"{option.spelling} {name}: that is not valid JSON ({error})."
            raise UsageError(message) from None
        return name, text  # a bare word is a string, whose quotes the shell has eaten


def what_to_run(words: list[str] | None) -> list[Any]:
    """The targets, or else the command after `--`."""
    if "--" not in sys.argv:
        return words or []
    command = sys.argv[sys.argv.index("--") + 1 :]
    if not command:
        raise UsageError("There is no command after `--`. Try: loopsim run -- node agent.js")
    if words:
        raise UsageError("Give either a TARGET or `-- COMMAND`, not both.")
    return [command]


def plans_for(words: list[str] | None, given: Given) -> list[Plan]:
    from loopsim.config import Project

    return Project.find(Path.cwd()).plans(what_to_run(words), given)


def one_plan(words: list[str] | None, given: Given) -> Plan:
    first, *others = plans = plans_for(words, given)
    if others:
        names = ", ".join(plan.name or plan.label for plan in plans)
        raise UsageError(f"This command takes one target at a time. Name one of: {names}.")
    return first


def project_options(given: Given) -> Options:
    """For a command with no target: the flags, over the top table of `[tool.loopsim]`."""
    from loopsim.config import Project

    return Project.find(Path.cwd()).options(given)
