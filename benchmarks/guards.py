"""What the guards cost: time a step, memory against the length of the run, and import time.

    python benchmarks/guards.py [RUNS.jsonl]

A step is everything that a guarded loop does around one model call and one tool call. With a file
of recorded runs (see detector.py), those are timed too.
"""

import json
import logging
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tabulate import tabulate

from loopsim.guards import Budget, ProgressDetector


def guard(steps):
    # A patience this high lets every step be timed, stuck or not.
    detector = ProgressDetector(patience=1e9)
    with Budget(iterations=10**9, tool_calls=10**9, tokens=10**12, progress=detector) as budget:
        for step in steps:
            budget.step(500)
            budget.call(int)
            budget.charge(50)
            budget.allow_tools(1)
            budget.call(int)
            budget.observe(**step)
        return tracemalloc.get_traced_memory()[0]


def microseconds_a_step(runs):
    def once():
        started = time.perf_counter()
        for steps in runs:
            guard(steps)
        return time.perf_counter() - started

    return min(once() for _ in range(5)) / sum(map(len, runs)) * 1e6


def paging(count, size=400):
    for n in range(count):
        yield {"tool": "read", "args": {"page": n}, "result": f"{n:08} " + "text " * (size // 5)}


def polling(count, size):
    return [{**step, "args": {}} for step in paging(count, size)]


def main(path=None):
    loads = {
        "paging, 400 B results": [list(paging(2000))],
        "paging, 1 MB results": [list(paging(50, 10**6))],
        "changing poll, 400 B results": [polling(2000, 400)],
        "changing poll, 1 MB results": [polling(10, 10**6)],
    }
    if path:
        lines = Path(path).read_text("utf-8-sig").splitlines()
        loads["recorded runs"] = [json.loads(line)["steps"] for line in lines if line]
    rows = [(name, microseconds_a_step(runs)) for name, runs in loads.items()]
    name, runs = loads.popitem() if path else next(iter(loads.items()))
    with ThreadPoolExecutor(1) as pool:
        rows.append(
            (f"{name}, off the main thread", pool.submit(microseconds_a_step, runs).result())
        )
    logging.getLogger("loopsim.guards").setLevel(logging.INFO)
    rows.append((f"{name}, with log records", microseconds_a_step(runs)))
    logging.getLogger("loopsim.guards").setLevel(logging.NOTSET)
    print(tabulate(rows, ["steps", "µs a step"], floatfmt=",.0f"), end="\n\n")

    rows = []
    for count in (1000, 10_000, 50_000):
        tracemalloc.start()
        rows.append((count, guard(paging(count)) // 1000))
        tracemalloc.stop()
    print(tabulate(rows, ["steps", "kB held"]), end="\n\n")

    code = (
        "from time import perf_counter as now; t = now(); import loopsim.guards; print(now() - t)"
    )
    best = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))
    print(f"import loopsim.guards: {best * 1000:.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:2])
