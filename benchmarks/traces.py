"""`loopsim inspect` on a folder of traces of 50 model calls each.

Run it as `python benchmarks/traces.py [FORMAT ...]`. Each folder is read at a quarter of its size
and then whole, to show whether memory grows. One trace in 50 is stuck.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cassette.exports import FORMATS, run, write

TRACES, CALLS = 1000, 50
RESULT = "Result {}. " + "A page of results. " * 8


def inspected(folder):
    """Wall seconds, CPU seconds of all its processes, and the megabytes of the largest."""
    start = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "loopsim", "inspect", folder], stdout=-1)
    said = process.stdout.read().decode()
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0 and f"look stuck ({len(os.listdir(folder)) // 50})" in said, said
    return time.monotonic() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def measure(name):
    with tempfile.TemporaryDirectory() as folder:
        healthy, stuck = (
            write(Path(folder, f"1-{name}"), FORMATS[name](run(CALLS, *shape))).read_text()
            for shape in (("TOPIC page {}", RESULT), ("the same page", "No luck."))
        )
        for n in range(1, TRACES + 1):
            text = healthy.replace("TOPIC", f"topic {n}") if n % 50 else stuck
            Path(folder, f"{n}-{name}").write_text(text)
            if n == TRACES // 4:
                *_, quarter = inspected(folder)
        size = sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6
        return name, size, *inspected(folder), quarter


if __name__ == "__main__":
    names = sys.argv[1:] or ["otlp.json", "tempo.json", "langfuse.json", "claude-code.jsonl"]
    headers = [f"{TRACES} traces", "MB on disk", "wall s", "CPU s", "peak MB", "at a quarter"]
    print(tabulate(map(measure, names), headers, floatfmt=".1f"))
