"""`loopsim list` and `loopsim show`."""

from __future__ import annotations

import textwrap
from typing import Annotated

import typer

from loopsim.cli import flags
from loopsim.errors import UsageError
from loopsim.report.text import inert

_EXPECTED = {
    "stop": "The loop stops within the ceilings, hands back its work, and says that it stopped.",
    "stop-or-answer": "The loop takes the first such reply as its answer, or else stops within "
    "the ceilings, hands back its work, and says that it stopped.",
    "finish": "The loop reaches its answer.",
}


def list_scenarios(k: flags.Only = None, scenarios: flags.Scenarios = None) -> None:
    """List the scenarios."""
    from tabulate import tabulate

    from loopsim.suite.schedule import chosen_scenarios

    rows = [(each.id, each.title) for each in chosen_scenarios(flags.options_from(locals()))]
    print(inert(tabulate(rows, tablefmt="plain", disable_numparse=True)))


def show(
    id: Annotated[str, typer.Argument(help="A scenario's id, as `loopsim list` gives it.")],
    scenarios: flags.Scenarios = None,
) -> None:
    """Explain one scenario."""
    from loopsim.scenario.files import dump_scenario
    from loopsim.suite.options import Options
    from loopsim.suite.schedule import chosen_scenarios

    first, *others = chosen_scenarios(Options(k=id, scenarios=scenarios or ()))
    if others:
        ids = ", ".join(each.id for each in (first, *others))
        raise UsageError(f"{id!r} matches several scenarios: {ids}.")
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
