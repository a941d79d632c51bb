"""What the private world adds to a run, with a small project and with a huge one.

python benchmarks/world.py [RUNS]

A run here is a fork that enters its world, writes a file and ends. The figure is the time that
this takes beyond a bare fork, with the preparing and clearing of its folder.
"""

import operator
import os
import resource
import statistics
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from tabulate import tabulate

from loopsim.options import Options
from loopsim.world.builder import Builder
from loopsim.world.seal import Seal

RUNS = int(sys.argv[1]) if sys.argv[1:] else 200


def make_project(folder, installed_files):
    for number in range(50):
        (folder / f"package{number % 5}").mkdir(exist_ok=True)
        (folder / f"package{number % 5}" / f"module{number}.py").write_text("pass\n" * 200)
    for number in range(installed_files):
        file = folder / (".venv", "node_modules")[number % 2] / f"{number % 200}" / f"{number}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        os.truncate(file, 2**31 // installed_files)
        (folder / ".venv/pyvenv.cfg").touch()


def forked(work):
    if (pid := os.fork()) == 0:
        work()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0


def cpu_seconds():
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in used)


def cost_ms(action):
    """Median wall time, and mean CPU time. `action` returns the CPU that its server has used."""
    times, before = [], action() + cpu_seconds()
    for _ in range(RUNS):
        start = time.perf_counter()
        theirs = action()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times), 1000 * (theirs + cpu_seconds() - before) / RUNS


def measure():
    """The kind of world, the milliseconds that it takes to set up once, and those for each run."""
    start = time.perf_counter()
    builder = Builder(Options(), lambda *_: None)
    server = builder.furnished_folder()
    once = 1000 * (time.perf_counter() - start)
    (their_orders, orders), (answers, their_answers) = os.pipe(), os.pipe()

    def serve():
        os.close(orders)
        seal = Seal(builder.world, may_exec=False, on_real_io=lambda: None)
        seal.enter(str(server), forks_runs=True)
        while folder := os.read(their_orders, 4096).decode():

            def run(folder=folder):
                if folder != "bare":
                    seal.enter_again(folder)
                    Path("agent.log").write_text("hello")

            forked(run)
            os.write(their_answers, b"%f" % cpu_seconds())

    if (pid := os.fork()) == 0:
        serve()
        os._exit(0)

    def ask(order):
        os.write(orders, str(order).encode())
        return float(os.read(answers, 100))

    def in_world():
        with builder.folder_for_run(server) as folder:
            return ask(folder)

    each = map(operator.sub, cost_ms(in_world), cost_ms(lambda: ask("bare")))
    os.close(orders)
    os.waitpid(pid, 0)
    builder.close()
    return builder.world.kind, once, *each


def main():
    rows = []
    for label, installed_files in (("50 files", 0), ("and 2 GB in 20,000 installed", 20_000)):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            make_project(Path(folder), installed_files)
            for kind in ("namespaces", "landlock"):
                os.environ["LOOPSIM_WORLD"] = kind
                rows.append((label, *measure()))
    print(
        tabulate(rows, ("Project", "World", "Once, ms", "A run, ms", "Its CPU, ms"), floatfmt=".1f")
    )


if __name__ == "__main__":
    main()
