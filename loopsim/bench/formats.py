"""A comparison on a terminal, as Markdown, and as one self-contained HTML heat map."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from rich.console import Console
from rich.text import Text

from loopsim.bench.scores import Comparison, Row
from loopsim.bench.tables import Cell, Table, problems, tables
from loopsim.report.html import inert_value
from loopsim.report.markdown import bullets, escaped, markdown_table
from loopsim.report.text import inert

_INTERRUPTED = "Interrupted: the remaining targets were not run."
_GAP = "  "


def as_markdown(comparison: Comparison) -> str:
    return "\n\n".join(["# loopsim bench", *_blocks(comparison)]) + "\n"


def _blocks(comparison: Comparison) -> Iterator[str]:
    if comparison.interrupted:
        yield f"**{_INTERRUPTED}**"
    for table in tables(comparison):
        rows = [
            [escaped(row.name), *(cell.text for cell in table.cells(row))]
            for row in comparison.rows
        ]
        yield f"## {table.title}"
        yield markdown_table(rows, ["target", *(escaped(column.title) for column in table.columns)])
        yield table.legend
    if found := [f"{escaped(name)}: {escaped(why)}" for name, why in problems(comparison)]:
        yield from ("## Not judged", bullets(found))


def as_html(comparison: Comparison) -> str:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader("loopsim.bench"), PackageLoader("loopsim.report")]),
        autoescape=True,
        finalize=inert_value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("bench.html").render(
        rows=comparison.rows,
        tables=tables(comparison),
        problems=problems(comparison),
        note=_INTERRUPTED if comparison.interrupted else "",
    )


def print_comparison(comparison: Comparison, console: Console) -> None:
    for table in tables(comparison):
        for line in _lines(table, comparison.rows, console):
            console.print(line, soft_wrap=True)
        console.print(Text(table.legend, "dim"), end="\n\n", soft_wrap=not console.is_terminal)
    for name, why in problems(comparison):
        line = Text.assemble(("ERROR ", "bold yellow"), (inert(name), "bold"), "   ", inert(why))
        console.print(line, soft_wrap=True)
    if comparison.interrupted:
        console.print(Text(_INTERRUPTED, "bold yellow"))


def _lines(table: Table, rows: Sequence[Row], console: Console) -> Iterator[Text]:
    """Nothing is cut short: columns that do not fit the terminal go into another block below."""
    names = [Text(table.title, "bold"), *(Text(" ".join(inert(r.name).split())) for r in rows)]
    heads = [Text(inert(column.short or column.title), "bold") for column in table.columns]
    body = ([Text(cell.text, _colour(cell)) for cell in table.cells(row)] for row in rows)
    margin = max(name.cell_len for name in names)
    for name in names:
        name.pad_right(margin - name.cell_len)
    lines = [Text.assemble(name) for name in names]
    for column in zip(heads, *body, strict=True):
        width = len(_GAP) + max(text.cell_len for text in column)
        used = lines[0].cell_len
        if console.is_terminal and used > margin and used + width > console.width:
            yield from (*lines, Text())
            lines = [Text.assemble(name) for name in names]
        for line, text in zip(lines, column, strict=True):
            line.append(" " * (width - text.cell_len)).append_text(text)
    yield from lines


def _colour(cell: Cell) -> str:
    if cell.heat is None:
        return ""
    return "green" if cell.heat == 1 else "yellow" if cell.heat >= 0.5 else "red"
