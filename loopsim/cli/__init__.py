"""The command line. A module here adds commands by defining `COMMANDS`, from name to function.

Each command imports its feature only when it runs, to keep start-up quick.
"""

from __future__ import annotations

import pkgutil
import sys
from importlib import import_module

import typer

from loopsim.errors import UsageError

app = typer.Typer(
    help="Play runaway failures against an agent loop, and see whether its guards hold.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _module in pkgutil.iter_modules(__path__):
    for _name, _command in (
        vars(import_module(f"{__name__}.{_module.name}")).get("COMMANDS", {}).items()
    ):
        app.command(_name)(_command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="loopsim")
    except UsageError as error:
        from loopsim.report.text import inert

        print(f"loopsim: {inert(str(error))}", file=sys.stderr)
        sys.exit(2)
    except Exception:  # status 1 would say that the agent had failed
        import traceback

        traceback.print_exc()
        sys.exit(2)
