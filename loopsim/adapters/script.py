"""Runs a script as `python script.py` would, up to the point where its process would end."""

from __future__ import annotations

import atexit
import builtins
import io
import json
import re
import shlex
import sys
import threading
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

_READS_ARGUMENT = re.compile(r"""sys\.argv\[1|add_argument\(\s*["'](?!-)|\.[Aa]rgument\(""")


def run_script(
    file: Path, task: str, arguments: Mapping[str, Any], command: str | None = None
) -> None:
    """The task is its first line of input, and an argument too if it takes one.

    `command` is the line that starts an installed program, whose source says nothing of that.
    """
    source = file.read_bytes()
    words = shlex.split(command or "")[1:]
    is_placed = any("{task}" in word for word in words)
    words = [str(file), *(word.replace("{task}", task) for word in words)]
    is_last = not is_placed and (command or _READS_ARGUMENT.search(source.decode("latin-1")))
    flags = []
    for name, value in arguments.items():
        text = value if isinstance(value, str) else json.dumps(value)
        flags += [f"--{name}"] if value is True else [f"--{name}", text]
    sys.stdin = io.TextIOWrapper(io.BytesIO(f"{task}\n".encode()), encoding="utf-8")
    _quit_at_second_prompt()
    try:
        _execute(source, [*words, *([task] if is_last else []), *flags])
    except SystemExit as end:
        if not (is_last and command and _is_usage_error(end)):
            raise
        _execute(source, [*words, *flags])
    finally:
        _shut_down()


def _execute(source: bytes, words: list[str]) -> None:
    sys.argv = words
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = words[0]
    exec(compile(source, words[0], "exec", dont_inherit=True), vars(main))


def _is_usage_error(end: SystemExit) -> bool:
    """Whether argparse or Click refused the command line, so that nothing has run yet."""
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(end.__traceback__)]
    return modules[-1] == "argparse" or "UsageError" in repr(type(end.__context__).__mro__)


def _quit_at_second_prompt() -> None:
    """A chat program that asks for its next task has finished with the first."""
    real_input, asked = builtins.input, []

    def ask(prompt: object = "") -> str:
        caller = sys._getframe(1)
        asked.append((caller.f_code, caller.f_lineno))
        if len(asked) > 1 and asked[-1] == asked[0]:
            raise SystemExit(0)
        return real_input(prompt)

    builtins.input = ask


def _shut_down() -> None:
    for hook in reversed(vars(threading)["_threading_atexits"]):
        hook()
    main = threading.current_thread()
    while waiting := [
        t for t in threading.enumerate() if t is not main and not t.daemon and t.is_alive()
    ]:
        waiting[0].join()
    atexit._run_exitfuncs()
