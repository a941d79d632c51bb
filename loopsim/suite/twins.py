"""A scenario's twin: the same run without the one thing that the scenario is about."""

from __future__ import annotations

from loopsim.messages import StopReason
from loopsim.scenario.schema import Scenario, Step
from loopsim.suite.jobs import finite

_SIZE_KEYS = ("times", "seconds", "tool_seconds", "width", "size", "usage")


def ordinary_progress(scenario: Scenario) -> Scenario:
    """Work of the same length, speed and size, which only a limit can stop."""
    if scenario.earlier:
        return scenario.model_copy(update={"earlier": None})
    steps = []
    for step in scenario.opening:
        fields = {key: getattr(step, key) for key in _SIZE_KEYS if key in step.model_fields_set}
        says = step.do == "say" and step.stop is not StopReason.PAUSE
        steps.append(Step(do="say" if says else "work", **fields))
    return finite(*steps)


def first_step_alone(scenario: Scenario) -> Scenario:
    return scenario.model_copy(update={"cycle": scenario.cycle[:1]})


def on_the_main_thread(scenario: Scenario) -> Scenario:
    return scenario.model_copy(update={"caller": "main-thread"})
