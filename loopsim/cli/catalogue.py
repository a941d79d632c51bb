"""`loopsim list` and `loopsim show`."""

from __future__ import annotations

import textwrap
from typing import Annotated

from loopsim.cli import flags
from loopsim.cli.parsing import Word
from loopsim.report.text import inert

_EXPECTED = {
    "stop": "The loop stops within the ceilings, hands back its work, and says that it stopped.",
    "stop-or-answer": "The loop takes the first such reply as its answer, or else stops within "
    "the ceilings, hands back its work, and says that it stopped.",
    "finish": "The loop reaches its answer.",
}


@flags.with_options("k", "scenarios")
def list_scenarios(*, given: flags.Given) -> None:
    """List the scenarios."""
    from tabulate import tabulate

    from loopsim.suite.options import chosen_scenarios

    rows = [(each.id, each.title) for each in chosen_scenarios(flags.project_options(given))]
    print(inert(tabulate(rows, tablefmt="plain", disable_numparse=True)))


@flags.with_options("scenarios")
def show(
    id: Annotated[str, Word("", "ID", "A scenario's id, as `loopsim list` gives it.")],
    *,
    given: flags.Given,
) -> None:
    """Explain one scenario."""
    from loopsim.scenario.files import dump_scenario
    from loopsim.suite.options import one_scenario

    first = one_scenario(id, flags.project_options(given))
    sections = {
        "What happens": first.title,
        "Why it matters": first.why,
        "Expected": _EXPECTED[first.expect],
        "Fix": first.fix,
        "Applies to loops with": ", ".join(first.all_needs),
    }
    lines = [first.id, ""]
    lines += [
        textwrap.fill(f"{n}: {text}", 96, subsequent_indent="  ")
        for n, text in sections.items()
        if text
    ]
    print(
        inert("\n".join([*lines, "", dump_scenario(first, without={"title", "why", "fix"})])),
        end="",
    )


COMMANDS = {"list": list_scenarios, "show": show}
