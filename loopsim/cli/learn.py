"""`loopsim learn`."""

from __future__ import annotations

from contextlib import chdir
from pathlib import Path
from typing import Annotated

from loopsim.cli import flags
from loopsim.cli.parsing import Word
from loopsim.errors import UsageError
from loopsim.options import FORMATS
from loopsim.stored import check_writable, write_atomically

Output = Annotated[Path | None, Word("-o --output", "FILE", "Save it, and do not print it.")]
_OF_A_SUITE = ("k", "scenarios", "require", "max_dollars", "baseline", *FORMATS)


@flags.with_options(but=_OF_A_SUITE)
def learn(target: flags.Targets = None, output: Output = None, *, given: flags.Given) -> None:
    """Show the playbook: how loopsim drives this loop.

    Exits with 2 if a part of it could not be learnt. The rest is written all the same.
    """
    from loopsim.api import open_session
    from loopsim.model.playbook_file import dump_playbook

    if output:
        check_writable(output)
    plan = flags.one_plan(target, given)
    with chdir(plan.folder), open_session(plan) as start:
        session = start()
    profile = session.profile
    if profile.roles:
        left_open = () if profile.successes else ("finish", "go-on")
        text = dump_playbook(profile.playbook, left_open=left_open)
        write_atomically(output, text) if output else print(text, end="")
    if session.control:
        result, _ = session.control
        raise UsageError(result.reason or f"No reply ends the loop: {result.findings[0].summary}.")


COMMANDS = {"learn": learn}
