"""How often the progress detector stops recorded runs, or warns of them, by source.

    python benchmarks/detector.py RUNS.jsonl

One run a line: {"source", "outcome", "steps": [{"tool", "args", "result", "text"}]}. A run counts
only if the detector fires before its last step. "Left out" scores each source with the tuning that
was best on the others.
"""

import json
import sys
from itertools import product
from pathlib import Path

from tabulate import tabulate

from loopsim.guards import ProgressDetector, Tuning

GRID = [
    Tuning(*values)
    for values in product((0.5, 0.7, 1.0), (0.4, 0.5, 0.7), (0.25, 0.5), (0.8, 0.6), (1, 0.8, 0.6))
]
MOST_WRONG = {"stopped": 0.005, "stopped or warned": 0.05}


def outcomes(run, tuning):
    detector, found = ProgressDetector(tuning=tuning), set()
    for step in run["steps"][:-1]:
        if detector.observe(**step):
            return set(MOST_WRONG)
        if detector.warning:
            found.add("stopped or warned")
    return found


def main(path):
    runs = [json.loads(line) for line in Path(path).read_text("utf-8-sig").splitlines() if line]
    everything = set(range(len(runs)))

    def where(key, value):
        return {i for i in everything if runs[i][key] == value}

    solved, limited = where("outcome", "solved"), where("outcome", "hit_limit")
    sources = {name: where("source", name) for name in sorted({run["source"] for run in runs})}
    scored = {tuning: [outcomes(run, tuning) for run in runs] for tuning in {*GRID, Tuning()}}
    for level, most_wrong in MOST_WRONG.items():
        fired = {t: {i for i in everything if level in scored[t][i]} for t in scored}

        def best_on(seen, fired=fired, most_wrong=most_wrong):
            """Wrong stops come first, then catches."""

            def merit(tuning):
                wrong = len(fired[tuning] & solved & seen)
                excess = max(0, wrong - int(len(solved & seen) * most_wrong))
                return -excess, len(fired[tuning] & limited & seen), -wrong

            return fired[max(GRID, key=merit)]

        left_out = set().union(*(best_on(everything - own) & own for own in sources.values()))
        rules = {"defaults": fired[Tuning()], "left out": left_out}
        rows = [
            [name]
            + [
                f"{len(found & kind & own)}/{len(kind & own)}"
                for kind in (solved, limited)
                for found in rules.values()
            ]
            for name, own in {**sources, "all": everything}.items()
        ]
        headers = [f"{kind}\n{rule}" for kind in ("solved", "hit limit") for rule in rules]
        print(tabulate(rows, [level, *headers]), end="\n\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
