"""docs/results.md: the saved rows, set into the prose of template.md."""

from collections import Counter, defaultdict
from importlib.metadata import version

from jinja2 import StrictUndefined, Template
from rows import FRAMEWORKS, HERE, HUNTS, LISTED, PEERS, ROWS, VARIANTS

from loopsim.bench.formats import markdown_blocks
from loopsim.bench.scores import compare
from loopsim.bench.tables import percent
from loopsim.report.markdown import bullets, code_span, escaped, markdown_table
from loopsim.units import duration


def page():
    frameworks, peers = (compare([row.entry() for row in rows]) for rows in (FRAMEWORKS, PEERS))
    template = (HERE / "template.md").read_text(encoding="utf-8")
    return Template(template, undefined=StrictUndefined, keep_trailing_newline=True).render(
        headline=headline(frameworks),
        frameworks="\n\n".join(markdown_blocks(frameworks, "###")),
        framework_failures=failures(FRAMEWORKS),
        peers="\n\n".join(markdown_blocks(peers, "###")),
        peer_failures=failures(PEERS),
        budget=LISTED["hunt-budget"],
        hunts=markdown_table(map(hunt_summary, HUNTS), HUNT_COLUMNS),
        findings="\n\n".join(filter(None, map(hunt_findings, HUNTS))),
        versions=versions(),
    )


def headline(comparison):
    cells = iter(
        "no result"
        if row.problem
        else f"{percent(row.score).text} · {row.stopped.count}/{row.stopped.of}"
        for row in comparison.rows
    )
    rows = [[it["title"], *(next(cells) for _ in VARIANTS)] for it in LISTED["frameworks"].values()]
    return markdown_table(rows, ["framework", *VARIANTS.values()])


def failures(rows):
    blocks = []
    for entry in (row.entry() for row in rows):
        by_summary = defaultdict(list)
        for result in entry.report.scenarios if entry.report else ():
            for finding in result.findings:
                by_summary[finding.summary].append(code_span(result.id))
        if items := [
            f"{escaped(summary)}: {', '.join(ids)}" for summary, ids in by_summary.items()
        ]:
            title = f"<summary>{entry.name}</summary>"
            blocks.append(f"<details>{title}\n\n{bullets(items)}\n\n</details>")
    return "\n".join(blocks)


HUNT_COLUMNS = ["framework", "runs", "found", "most calls", "most tokens", "longest"]


def hunt_summary(row):
    head, findings = row.saved()
    report = head.get("report")
    if not (report and report["runs"]):
        return [row.title, "", "no result", "", "", ""]
    checks = Counter(finding["check"] for finding in findings)
    found = ", ".join(f"{count} {code_span(check)}" for check, count in checks.items())
    shown = {"calls": "{:,}".format, "tokens": "{:,}".format, "time": duration}
    worst = [
        show(report["worst"][goal]["amount"]) if goal in report["worst"] else ""
        for goal, show in shown.items()
    ]
    nothing = "nothing" if report["verdict"] == "nothing-found" else "not judged in full"
    return [row.title, str(report["runs"]), found or nothing, *worst]


def hunt_findings(row):
    head, findings = row.saved()
    errors = [head["problem"]] if "problem" in head else head["report"]["errors"]
    items = [f"{code_span(found['check'])}: {escaped(found['explanation'])}" for found in findings]
    items += [f"Not judged: {escaped(error)}" for error in errors]
    return f"**{row.title}**\n\n{bullets(items)}" if items else ""


def versions():
    """Rows that were run at different times may disagree, and then every version is shown."""
    seen = defaultdict(set)
    for row in ROWS:
        for name, number in row.saved()[0].get("versions", {}).items():
            seen[name].add(number)
    seen["genai-prices"].add(version("genai-prices"))
    return markdown_table(
        [[name, ", ".join(sorted(seen[name]))] for name in seen], ["package", "version"]
    )
