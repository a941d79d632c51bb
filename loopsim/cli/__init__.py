"""The command line. A module here adds commands by defining `COMMANDS`, from name to function.

Each command imports its feature only when it runs, to keep start-up quick.
"""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable
from importlib import import_module

from loopsim.cli.parsing import parse, parser_for
from loopsim.errors import UsageError, did_you_mean

COMMANDS: dict[str, Callable[..., None]] = {}
for _module in pkgutil.iter_modules(__path__):
    COMMANDS |= vars(import_module(f"{__name__}.{_module.name}")).get("COMMANDS", {})


def _overview() -> str:
    rows = (f"  {name:9}{(each.__doc__ or '').splitlines()[0]}" for name, each in COMMANDS.items())
    return "\n".join(
        [
            "usage: loopsim COMMAND [options]\n",
            "Play runaway failures against an agent loop, and see whether its guards hold.\n",
            *rows,
            "\n`loopsim COMMAND --help` lists a command's options.",
        ]
    )


def _dispatch(name: str = "", *words: str) -> None:
    if name in ("", "-h", "--help"):
        print(_overview())
        sys.exit(0 if name else 2)
    if name not in COMMANDS:
        hint = did_you_mean(name, COMMANDS) or f" The commands are: {', '.join(COMMANDS)}."
        raise UsageError(f"There is no command {name!r}.{hint}")
    COMMANDS[name](**parse(parser_for(name, COMMANDS[name]), words))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        _dispatch(*sys.argv[1:])
    except UsageError as error:
        from loopsim.report.text import inert

        print(f"loopsim: {inert(str(error))}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:  # status 1 would say that the agent had failed
        import traceback

        traceback.print_exc()
        sys.exit(2)
