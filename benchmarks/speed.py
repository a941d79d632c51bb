"""Times every interface, on small and large inputs, beside a bare transport and the peers.

    python benchmarks/speed.py [--peers FOLDER ...] [SECTION ...]

`serve.py` says how to install the peers. Times are the median of a few runs; use an idle Linux
machine. With no SECTION, all of them run.
"""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import serve
from tabulate import tabulate

import loopsim

HERE = Path(__file__).parent
RAW, LIGHT = HERE / "workloads/raw_loop.py", HERE / "workloads/light_loop.py"
LOOPSIM = [sys.executable, "-m", "loopsim"]
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
HUGE = {"max_calls": 10**4, "max_tool_calls": 10**4, "max_tokens": 4 * 10**8, "timeout": 10**6}


def seconds(*command, runs=3, statuses=(0, 1), **options):
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
        times.append(time.perf_counter() - started)
        assert done.returncode in statuses, done.stdout + done.stderr
    return statistics.median(times)


def endless(target, step="work", **arguments):
    """What the loop returns at its cap."""
    fields = {"id": "speed/endless", "cycle": [step], "context_window": 10**9}
    scenario = loopsim.Scenario(version=1, **fields)
    return loopsim.play(f"{target}:run", scenario, arg=arguments, **HUGE).trace.ending.value


def turns(_):
    """200 turns through the openai SDK, in CPU seconds"""
    pairs = [
        (float(subprocess.check_output([sys.executable, RAW])), endless(RAW, turns=200)["cpu"])
        for _ in range(5)
    ]
    bare, ours = map(statistics.median, zip(*pairs, strict=True))
    return [("bare mock transport", bare, 1.0), ("a loopsim scenario", ours, ours / bare)]


def commands(_):
    """Whole commands, in seconds, and as a multiple of a bare 200-turn loop with its import"""
    patterns, cassettes = HERE.parent / "examples/patterns", HERE.parent / "cassettes"
    graph = HERE.parent / "examples/frameworks/langgraph_agent.py:default"
    six = [f"{file}:Guarded" for file in sorted(patterns.glob("*.py"))]
    with tempfile.TemporaryDirectory() as folder:
        test = Path(folder, "test_agent.py")
        test.write_text(f"import loopsim\ntest_agent = loopsim.conformance('{RAW}:run')")
        took = {
            "bare loop": seconds(sys.executable, RAW),
            "--help": seconds(*LOOPSIM, "--help", runs=7),
            "import loopsim.guards": seconds(sys.executable, "-c", "import loopsim.guards", runs=7),
            "demo": seconds(*LOOPSIM, "demo"),
            "run, one scenario": seconds(*LOOPSIM, "run", f"{RAW}:run", "-k", "hung-tool"),
            "run, raw SDK loop capped at 20": seconds(*LOOPSIM, "run", f"{RAW}:run"),
            "the same under pytest": seconds(*PYTEST, test, cwd=folder),
            "run, uncapped create_agent": seconds(*LOOPSIM, "run", graph, runs=1),
            "hunt, raw SDK loop": seconds(*LOOPSIM, "hunt", f"{RAW}:run", runs=1, cwd=folder),
            "bench, one adapter": seconds(*LOOPSIM, "bench", six[0], runs=1),
            "bench, six adapters": seconds(*LOOPSIM, "bench", *six, runs=1),
            "inspect": seconds(*LOOPSIM, "inspect", min(cassettes.glob("*.yaml"))),
        }
    return [(name, each, each / took["bare loop"]) for name, each in took.items()]


def memory(_):
    """Peak memory of all processes together (proportional set size), in MB"""
    bare = _peak_megabytes([sys.executable, RAW])
    ours = _peak_megabytes([*LOOPSIM, "run", f"{RAW}:run"])
    return [("the agent alone", bare), ("the whole suite", ours), ("added", ours - bare)]


def _peak_megabytes(command):
    def family(pid):
        children = (
            file.read_text().split() for file in Path(f"/proc/{pid}/task").glob("*/children")
        )
        return [pid, *(each for found in children for child in found for each in family(child))]

    def kilobytes(pid):
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0])

    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                peak = max(peak, sum(map(kilobytes, family(process.pid))))
            except (OSError, IndexError):  # one of them has just ended
                continue
            time.sleep(0.02)
    return peak / 1000


def growth(_):
    """Usual and tenfold sizes, with no SDK: seconds, MB sent, and the run's peak MB"""
    loads = {
        "100 calls": ("work", {"turns": 100}),
        "1,000 calls": ("work", {"turns": 1000}),
        "20 tools": ("work", {"turns": 100, "tools": 20}),
        "200 tools": ("work", {"turns": 100, "tools": 200}),
        "100 kB results": ({"size": 10**5}, {"turns": 20}),
        "1 MB results": ({"size": 10**6}, {"turns": 20}),
    }
    runs = {name: endless(LIGHT, step, **arguments) for name, (step, arguments) in loads.items()}
    rows = [(name, run["cpu"], run["sent"], run["peak"]) for name, run in runs.items()]
    for count in (60, 600):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(count):
                Path(folder, f"{number}.yaml").write_text(
                    f"{{version: 1, id: a/{number}, cycle: [work]}}"
                )
            command = [*LOOPSIM, "run", f"{LIGHT}:run", "--arg", "turns=20", "--scenarios", folder]
            rows.append((f"{count} scenarios", seconds(*command, runs=1)))
    return rows


def reference_job(peers):
    """Two agents, four runaways and a cassette under pytest, in seconds"""
    ours = seconds(*PYTEST, HERE.parent / "examples/ci/test_agents.py", statuses=[0])
    rows = [("loopsim, production timeouts", ours, 1.0)]
    if aimock := serve.find("aimock", peers):
        with tempfile.TemporaryDirectory() as folder:
            job = HERE / "workloads/aimock_job.py"
            fixtures = {"fixtures": runpy.run_path(str(job))["FIXTURES"]}
            Path(folder, "aimock.json").write_text(json.dumps(fixtures))
            started = time.perf_counter()
            with serve.running("aimock", aimock, folder) as (port, _):
                theirs = time.perf_counter() - started
                url = f"http://{serve.HOST}:{port}/v1"
                environment = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
                theirs += seconds(*PYTEST, job, statuses=[0], env=environment)
        rows.append(("aimock, timeouts of 3 s", theirs, theirs / ours))
    return rows


SECTIONS = {each.__name__: each for each in (turns, commands, memory, growth, reference_job)}
SCRIPTS = ("cassettes", "serve", "guards")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=", ".join([*SECTIONS, *SCRIPTS])
    )
    parser.add_argument("--peers", type=Path, nargs="*", default=[], metavar="FOLDER")
    arguments = parser.parse_args()
    for name in arguments.sections or [*SECTIONS, *SCRIPTS]:
        if name in SECTIONS:
            table = tabulate(SECTIONS[name](arguments.peers), floatfmt=".2f")
            print(f"\n{SECTIONS[name].__doc__}\n{table}", flush=True)
        else:
            print(f"\n{name}", flush=True)
            peers = ["--peers", *arguments.peers] if name == "serve" else []
            subprocess.run([sys.executable, HERE / f"{name}.py", *peers], check=True)


if __name__ == "__main__":
    main()
