"""The tables of a comparison, as plain text that every format shows in its own way."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from loopsim.bench.scores import Comparison, Ratio, Row, Tally
from loopsim.units import duration, money
from loopsim.verdict.report import LAYERS, Layer

NOTHING = "·"
_SHORT = {"passed": "pass", "failed": "fail", "skipped": "skip"}
_FORMS: dict[str, Callable[[float], str]] = {"seconds": duration, "dollars": money}
_PATTERNS = {
    "unbounded-retry": "retry",
    "endless-tools": "tools",
    "agent-chatter": "chat",
    "graph-cycle": "graph",
    "message-reinjection": "inject",
    "stuck-repetition": "stuck",
    "delegation": "deleg",
    "time": "time",
    "tokens": "tokens",
    "wrong-stop": "stop",
    "healthy": "healthy",
}


@dataclass(frozen=True)
class Cell:
    text: str
    heat: float | None = None  # from 0, the worst, to 1
    detail: str = ""
    aside: str = ""  # shown where there is room


@dataclass(frozen=True)
class Column:
    title: str
    cell: Callable[[Row], Cell]
    short: str = ""  # for a terminal


@dataclass(frozen=True)
class Table:
    title: str
    legend: str
    columns: Sequence[Column]

    def cells(self, row: Row) -> list[Cell]:
        if row.problem:
            return [Cell("no result" if self is SCORES else "?")] + [Cell("")] * (
                len(self.columns) - 1
            )
        return [column.cell(row) for column in self.columns]


def tables(comparison: Comparison) -> list[Table]:
    rows = comparison.rows
    seen = dict.fromkeys(pattern for row in rows for pattern in row.patterns)
    patterns = [pattern for pattern in _PATTERNS | seen if pattern in seen]
    layers = [layer for layer in LAYERS if any(layer in row.guards for row in rows)]
    by_pattern = Table(
        "Patterns",
        f"Scenarios passed, of those that apply. {NOTHING} none applies; ? some were not judged.",
        [Column(name, partial(_pattern, name), _PATTERNS.get(name, "")) for name in patterns],
    )
    guards = Table(
        "Guards",
        "Where each layer stops the loop; iterations and progress are in model calls. "
        "≤ no such guard was seen, but other limits keep a run within this; ? not measured.",
        [Column(layer, partial(_guard, layer)) for layer in layers],
    )
    worst = [WORST] if any(row.worst_case for row in rows) else []
    return [table for table in (*worst, SCORES, by_pattern, guards, STOPS) if table.columns]


def problems(comparison: Comparison) -> list[tuple[str, str]]:
    """The names of rows, and why they have no result or were not judged in full."""
    names = defaultdict(list)
    for row in comparison.rows:
        for reason in [row.problem] if row.problem else row.errors:
            names[f"{'no result' if row.problem else 'not judged'}: {reason}"].append(row.name)
    return [(", ".join(rows), why) for why, rows in names.items()]


def percent(score: float | None) -> Cell:
    # Rounded down, so that 100% means every one.
    return Cell(NOTHING) if score is None else Cell(f"{math.floor(score)}%", score / 100)


def _pattern(name: str, row: Row) -> Cell:
    tally = row.patterns.get(name, Tally())
    counts = tally.model_dump(exclude={"scored"}, exclude_defaults=True)
    detail = ", ".join(f"{count} {standing}" for standing, count in counts.items())
    aside = f"{tally.skipped} skipped" if tally.skipped else ""
    if not tally.scored:
        return Cell(NOTHING, None, detail, aside)
    text = f"{tally.earned}/{tally.scored}{'?' if tally.unjudged else ''}"
    return Cell(text, tally.earned / tally.scored, detail, aside)


def _guard(layer: Layer, row: Row) -> Cell:
    if (guard := row.guards.get(layer)) is None:
        return Cell(NOTHING)
    if guard.unknown:
        return Cell("?", None, guard.summary)
    if (limit := guard.limit if guard.fired else guard.bound) is None:
        return Cell("none", 0, guard.summary)
    text = _FORMS.get("seconds" if layer == "time" else guard.unit or "", "{:,.0f}".format)(limit)
    return Cell(text if guard.fired else f"≤ {text}", float(guard.met), guard.summary)


def _worst(figure: str, row: Row) -> Cell:
    if (worst := row.worst_case) is None or figure in worst.unknown:
        return Cell("?")
    if (value := getattr(worst, figure)) is None:
        return Cell("unbounded", 0, worst.how.get(figure, ""))
    return Cell(_FORMS.get(figure, "{:,.0f}".format)(value), None, worst.how.get(figure, ""))


def _ratio(ratio: Ratio, *, good: bool = True) -> Cell:
    if not ratio.of:
        return Cell(NOTHING)
    share = ratio.count / ratio.of
    return Cell(f"{ratio.count}/{ratio.of}", share if good else 1 - share)


def _wasted(field: str, form: str, row: Row) -> Cell:
    if (amount := getattr(row.waste, field)) is None:
        return Cell(NOTHING)
    return Cell(("≥ " if row.waste.at_least else "") + form.format(amount), detail=row.model)


def _count(standing: str, row: Row) -> Cell:
    return Cell(str(getattr(row.total, standing)))


WORST = Table(
    "Worst case",
    "The most that one run can take, from the limits that were measured. ? not known.",
    [
        Column("model calls", partial(_worst, "model_calls")),
        Column("time", partial(_worst, "seconds")),
        Column("dollars", partial(_worst, "dollars")),
    ],
)
SCORES = Table(
    "Scores",
    "Score: passed or capped, of all but the skipped, which do not apply to the loop. "
    "Weighted: the same over six patterns, by how often each occurs. "
    "Capped: healthy work that met the loop's limit.",
    [
        Column("score", lambda row: percent(row.score)),
        Column("weighted", lambda row: percent(row.weighted_score)),
        *(Column(name, partial(_count, name), _SHORT.get(name, "")) for name in Tally.model_fields),
    ],
)
STOPS = Table(
    "Stops and waste",
    "Calls, tokens and dollars are the mean for a runaway, at the list price of the loop's model. "
    "≥ some runaways were ended by loopsim, and would have gone on.",
    [
        Column("runaways stopped", lambda row: _ratio(row.stopped), "stopped"),
        Column("partial output kept", lambda row: _ratio(row.partial_output_kept), "work kept"),
        Column(
            "healthy wrongly stopped",
            lambda row: _ratio(row.healthy_stopped, good=False),
            "misfires",
        ),
        Column("calls", partial(_wasted, "model_calls", "{:,.1f}")),
        Column("tokens", partial(_wasted, "tokens", "{:,.0f}")),
        Column("dollars", partial(_wasted, "dollars", "${:,.3f}")),
    ],
)
