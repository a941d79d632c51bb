"""The hunt against the whole corpus, at its default budget.

python benchmarks/hunt.py [PART-OF-A-NAME ...]

Times are CPU seconds of every process; on two idle cores a hunt takes about half of that.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from tabulate import tabulate

import loopsim
from loopsim.hunt import find_runaways

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from corpus.table import HIDDEN, RUNAWAYS, SOUND, options, target

GROUPS = {"runaway": [fault.name for fault in RUNAWAYS], "hidden": HIDDEN, "sound": SOUND}


def cpu_seconds():
    return sum(os.times()[:4])


def reproduced(name, findings, folder):
    if not findings:
        return 0
    report = loopsim.run(target(name), scenarios=[folder], **options(name))
    return sum(
        found.summary in [finding.summary for finding in report[found.scenario.id].findings]
        for found in findings
    )


def measure(group, name):
    with tempfile.TemporaryDirectory() as folder:
        before = cpu_seconds()
        report = find_runaways(target(name), out=folder, **options(name))
        cpu = cpu_seconds() - before
        again = reproduced(name, report.findings, folder)
    runaways = [found for found in report.findings if found.check == "stops"]
    print(f"{name}: {[f.explanation for f in report.findings] or report.verdict}", file=sys.stderr)
    return {
        "group": group,
        "loop": name,
        "verdict": report.verdict,
        "runaways": len(runaways),
        "findings": len(report.findings),
        "reproduced": again,
        "longest cycle": max((len(found.scenario.cycle) for found in report.findings), default=0),
        "catalogue": loopsim.run(target(name)).verdict if group == "hidden" else "",
        "runs": report.runs,
        "CPU s": round(cpu, 1),
    }


def summary(group, rows):
    return {
        "group": group,
        "loops": len(rows),
        "with a runaway": sum(row["runaways"] > 0 for row in rows),
        **{key: sum(row[key] for row in rows) for key in ("findings", "reproduced")},
        "longest cycle": max(row["longest cycle"] for row in rows),
        "median CPU s": statistics.median(row["CPU s"] for row in rows),
        "most CPU s": max(row["CPU s"] for row in rows),
    }


def main(parts):
    rows = {
        group: [measure(group, name) for name in names if any(part in name for part in parts)]
        for group, names in GROUPS.items()
    }
    print(tabulate([row for group in rows.values() for row in group], headers="keys"), end="\n\n")
    print(tabulate([summary(*group) for group in rows.items() if group[1]], headers="keys"))


if __name__ == "__main__":
    main(sys.argv[1:] or [""])
