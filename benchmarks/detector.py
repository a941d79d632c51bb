"""How often the progress detector stops recorded runs, by source, beside a difflib rule.

    python benchmarks/detector.py RUNS.jsonl

One run a line: {"source", "outcome", "steps": [{"tool", "args", "result", "text"}]}. A run counts
as stopped only if the detector fires before its last step.
"""

import json
import sys
from difflib import SequenceMatcher
from itertools import pairwise, product
from pathlib import Path

from tabulate import tabulate

from loopsim.guards import ProgressDetector, Tuning

GRID = [
    Tuning(reworded=reworded, same_error=same_error, recheck=recheck, similarity=similarity)
    for reworded, same_error, recheck, similarity in product(
        (0.5, 0.7, 1.0), (0.4, 0.5, 0.7), (0.25, 0.5), (0.8, 0.7, 0.6, 0.5)
    )
]


def detector_stops(run, tuning):
    detector = ProgressDetector(tuning=tuning)
    return any(detector.observe(**step) for step in run["steps"][:-1])


def difflib_stops(run):
    """A call and its result are more than 0.85 like the ones before, twice in a row."""
    actions = [
        f"{step['tool']} {json.dumps(step['args'])} {step['result']}" for step in run["steps"][:-1]
    ]
    alike = [SequenceMatcher(None, a, b).ratio() > 0.85 for a, b in pairwise(actions)]
    return any(a and b for a, b in pairwise(alike))


def main(path):
    runs = [json.loads(line) for line in Path(path).read_text("utf-8-sig").splitlines() if line]
    everything = set(range(len(runs)))

    def where(test):
        return {i for i in everything if test(runs[i])}

    solved = where(lambda run: run["outcome"] == "solved")
    limited = where(lambda run: run["outcome"] == "hit_limit")
    stops = {t: where(lambda run, t=t: detector_stops(run, t)) for t in {*GRID, Tuning()}}

    def tune(seen):
        """The most catches with at most 1% of solved runs stopped; failing that, the fewest."""

        def merit(tuning):
            wrong = len(stops[tuning] & solved & seen)
            excess = max(0, wrong - len(solved & seen) // 100)
            return -excess, len(stops[tuning] & limited & seen), -wrong

        return max(GRID, key=merit)

    names = sorted({run["source"] for run in runs})
    sources = {name: where(lambda run, name=name: run["source"] == name) for name in names}
    held_out = set().union(*(stops[tune(everything - own)] & own for own in sources.values()))
    rules = {"defaults": stops[Tuning()], "left out": held_out, "difflib": where(difflib_stops)}
    rows = [
        [name]
        + [
            f"{len(stopped & kind & own)}/{len(kind & own)}"
            for kind in (solved, limited)
            for stopped in rules.values()
        ]
        for name, own in {**sources, "all": everything}.items()
    ]
    headers = [f"{kind}\n{rule}" for kind in ("solved", "hit limit") for rule in rules]
    print(tabulate(rows, ["source", *headers]))
    print("\nleft out: each source scored with the tuning that was best on the others")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
