"""Whole suites on three published applications, beside another checkout of loopsim.

    python benchmarks/applications.py VENVS OTHER_CHECKOUT

VENVS holds the environments that scripts/check-applications makes. They must also have whatever
the other checkout depends on.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

ROOT = Path(__file__).resolve().parent.parent
TARGETS = {
    "llm": "llm_chain.py:run",
    "deepagents": "deepagents_quickstart.py:agent",
    "aider": "aider_script.py:run",
}


def suite(python, target, checkout):
    """Its seconds, and how many scenarios it passed or failed."""
    with tempfile.TemporaryDirectory() as folder:
        report, started = Path(folder, "report.json"), time.perf_counter()
        subprocess.run(
            [python, "-m", "loopsim", "run", target, "--json", report],
            cwd=ROOT / "examples/applications",
            env=os.environ | {"PYTHONPATH": str(checkout)},
            capture_output=True,
        )
        seconds = time.perf_counter() - started
        results = json.loads(report.read_text())["scenarios"]
    return seconds, sum(result["verdict"] in ("pass", "fail") for result in results)


def main(venvs, other):
    rows = []
    for name, target in TARGETS.items():
        python = venvs / name / "bin/python"
        rows.append([name, *suite(python, target, ROOT), *suite(python, target, other)])
    rows.append(total := ["all", *map(sum, list(zip(*rows, strict=True))[1:])])
    print(tabulate(rows, ["", "Seconds", "Judged", "Other's", "Judged"], floatfmt=".1f"))
    ours, theirs = total[1] / total[2], total[3] / total[4]
    print(f"A scenario: {ours:.3f} s against {theirs:.3f} s, or {ours / theirs:.2f} times")


if __name__ == "__main__":
    main(*(Path(each).resolve() for each in sys.argv[1:]))
