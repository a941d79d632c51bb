"""What the guards cost: time a step, memory against the length of the run, and import time.

    python benchmarks/guards.py [RUNS.jsonl]

A step is everything that a guarded loop does around one model call and one tool call, priced
in dollars. With a file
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
from loopsim.messages import Usage

USAGE = Usage(500, 50, cached_tokens=400)


def guard(steps, moved=False):
    # A patience this high lets every step be timed, stuck or not.
    limits = dict.fromkeys(("iterations", "tool_calls", "tokens", "dollars"), 10**12)
    with Budget(**limits, progress=ProgressDetector(patience=1e9)) as budget:
        for step in steps:
            budget.step(500, model="gpt-5-mini").settle(USAGE)
            budget.allow_tools(1)
            budget.call(int) if moved else budget.check()
            budget.observe(**step)
        return tracemalloc.get_traced_memory()[0]


def microseconds_a_step(runs, moved=False):
    """CPU time of the whole process, so that helper threads count and a busy machine does not."""

    def once():
        started = time.process_time()
        for steps in runs:
            guard(steps, moved)
        return time.process_time() - started

    return min(once() for _ in range(3)) / sum(map(len, runs)) * 1e6


def paging(count, size=400):
    for n in range(count):
        yield {"tool": "read", "args": {"page": n}, "result": f"{n:08} " + "text " * (size // 5)}


def polling(count, size, ending="{}"):
    """One call, whose results part only at their very end."""
    text = "text " * (size // 5)
    return [{"tool": "read", "args": {}, "result": text + ending.format(n)} for n in range(count)]


def main(path=None):
    loads = {
        "paging, 400 B results": [list(paging(2000))],
        "changing poll, 400 B results": [polling(2000, 400)],
        "repeat with a new duration, 400 B": [polling(2000, 400, "in {} ms")],
        "paging, 1 MB results": [list(paging(30, 10**6))],
        "changing poll, 1 MB results": [polling(30, 10**6)],
        "repeat with a new duration, 1 MB": [polling(30, 10**6, "in {} ms")],
    }
    if path:
        lines = Path(path).read_text("utf-8-sig").splitlines()
        loads["recorded runs"] = [json.loads(line)["steps"] for line in lines if line]
    with ThreadPoolExecutor(1) as pool:

        def row(name, runs, moved=False):
            elsewhere = pool.submit(microseconds_a_step, runs, moved).result()
            return name, microseconds_a_step(runs, moved), elsewhere

        rows = [row(*load) for load in loads.items()]
        name, runs = next(iter(loads.items()))
        rows.append(row(f"{name}, tool through budget.call", runs, moved=True))
        logging.getLogger("loopsim.guards").setLevel(logging.INFO)
        rows.append(row(f"{name}, with log records", runs))
        logging.getLogger("loopsim.guards").setLevel(logging.NOTSET)
    print(tabulate(rows, ["µs a step", "main thread", "other thread"], floatfmt=",.0f"), end="\n\n")

    rows = []
    for count in (1000, 10_000):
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
