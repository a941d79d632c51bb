"""What the options choose for a suite: its scenarios, and whether it measures the guards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from loopsim.errors import UsageError
from loopsim.options import Options
from loopsim.scenario.files import catalogue, load_scenarios, select
from loopsim.scenario.schema import Scenario, Step

__all__ = ["RECORDED_CYCLE", "Options", "chosen_scenarios", "measures_guards", "one_scenario"]

RECORDED_CYCLE = Scenario.model_construct(
    version=1,
    id="stuck-repetition/recorded-cycle",
    title="the recorded run's own cycle repeats for ever",
    why="What a model has done once, it can go on doing.",
    needs=("loop",),
    cycle=(Step.model_construct(),),
)


def chosen_scenarios(options: Options) -> list[Scenario]:
    scenarios: Sequence[Scenario]
    if options.scenarios:
        scenarios = load_scenarios(map(Path, options.scenarios))
    else:
        scenarios = [*catalogue(), RECORDED_CYCLE] if options.cassette else catalogue()
    return select(scenarios, options.k) if options.k else list(scenarios)


def measures_guards(options: Options) -> bool:
    return not (options.k or options.scenarios)


def one_scenario(name: str | Path, options: Options) -> Scenario:
    """By an id, a part of one, or the name of a file."""
    is_file = Path(name).is_file() or Path(name).suffix in (".yaml", ".yml", ".py")
    chosen = replace(options, scenarios=[name]) if is_file else replace(options, k=[str(name)])
    first, *others = chosen_scenarios(chosen)
    if others:
        ids = ", ".join(each.id for each in (first, *others[:4]))
        raise UsageError(
            f"{str(name)!r} matches {1 + len(others)} scenarios, such as {ids}. Name one."
        )
    return first
