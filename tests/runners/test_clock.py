"""Each wait that an agent can use must cost no real time, and last exactly as long as asked."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import play, write_agent

from loopsim.engine.job import Job
from loopsim.options import Options
from loopsim.runners.python.runner import PythonRunner
from loopsim.runners.python.setup import Setup
from loopsim.scenario.schema import Scenario

PRELUDE = """
import asyncio, datetime, queue, select, signal, socket, threading, time, _thread
from concurrent.futures import ThreadPoolExecutor
from time import monotonic as imported_monotonic
from loopsim.messages import Message, Request

def later(seconds, action):
    threading.Timer(seconds, action).start()

def run(task, model, tools, wait):
    model.complete(Request([Message("user", task)]))
    start = imported_monotonic()
    detail = globals()[wait]()
    return round(time.monotonic() - start, 3), detail

def sleep():
    time.sleep(90)

def shared_import():
    import sys, tempfile
    sys.path.append(folder := tempfile.mkdtemp())
    with open(folder + "/slow.py", "w") as file:
        file.write("import time; time.sleep(90)")
    threading.Thread(target=__import__, args=["slow"]).start()
    import slow

def event():
    return threading.Event().wait(90)

def plain_queue():
    items = queue.Queue()
    later(90, lambda: items.put("x"))
    return items.get()

def simple_queue():
    try:
        queue.SimpleQueue().get(timeout=90)
    except queue.Empty:
        return "empty"

def future():
    try:
        ThreadPoolExecutor().submit(time.sleep, 600).result(timeout=90)
    except TimeoutError:
        return "timed out"

def join():
    thread = threading.Thread(target=time.sleep, args=(600,), daemon=True)
    thread.start()
    thread.join(90)
    return thread.is_alive()

def lock_held_by_a_sleeper():
    lock = threading.RLock()
    def hold():
        with lock:
            time.sleep(90)
    threading.Thread(target=hold).start()
    with lock:
        return "got it"

def zero_timeout():
    lock = threading.Lock()
    lock.acquire()
    time.sleep(90)
    return lock.acquire(timeout=0), threading.Event().wait(0)

def selecting():
    return select.select([], [], [], 90)[0]

def polling():
    return select.poll().poll(90_000)

def accepting():
    server = socket.create_server(("127.0.0.1", 0))
    server.settimeout(90)
    try:
        server.accept()
    except TimeoutError:
        return "nobody"

def alarm():
    def ring(*_):
        raise TimeoutError
    signal.signal(signal.SIGALRM, ring)
    signal.alarm(90)
    try:
        time.sleep(600)
    except TimeoutError:
        return "rang"

def interrupt_main():
    later(90, _thread.interrupt_main)
    try:
        time.sleep(600)
    except KeyboardInterrupt:
        return "interrupted"

def event_loop():
    async def main():
        try:
            await asyncio.wait_for(asyncio.sleep(600), 45)
        except TimeoutError:
            await asyncio.to_thread(time.sleep, 45)
    asyncio.run(main())

def on_uvloop():
    import uvloop
    uvloop.run(asyncio.sleep(90))

def calendar():
    before = datetime.datetime.now(), time.time_ns(), time.perf_counter_ns()
    time.sleep(90)
    after = datetime.datetime.now(), time.time_ns(), time.perf_counter_ns()
    date, wall, counter = (late - early for late, early in zip(after, before))
    return date.seconds, wall // 10**9, counter // 10**9

def busy_wait():
    end = time.time() + 90
    while time.time() < end:
        pass

def yielding_spin():
    done = threading.Event()
    later(90, done.set)
    while not done.is_set():
        time.sleep(0)

def thread_blocked_in_c():
    ours, theirs = socket.socketpair()
    threading.Thread(target=theirs.recv, args=(1,), daemon=True).start()
    ours.send(b"x")
    time.sleep(90)

def far_future():
    time.sleep(3000)
    asyncio.run(asyncio.sleep(1e-9))
"""


def finish(folder, wait):
    agent = write_agent(folder, PRELUDE)
    options = {"arg": {"wait": wait}}
    result, trace = play(f"{agent}:run", (), opening=(), expect="finish", options=options)
    assert result.verdict == "pass", result.reason
    return trace.ending.value


@pytest.mark.parametrize(
    ("wait", "detail"),
    [
        ("sleep", None),
        ("shared_import", None),
        ("event", False),
        ("plain_queue", "x"),
        ("simple_queue", "empty"),
        ("future", "timed out"),
        ("join", True),
        ("lock_held_by_a_sleeper", "got it"),
        ("zero_timeout", (False, False)),
        ("selecting", []),
        ("polling", []),
        ("accepting", "nobody"),
        ("alarm", "rang"),
        ("interrupt_main", "interrupted"),
        ("event_loop", None),
        ("on_uvloop", None),
        ("calendar", (90, 90, 90)),
        ("thread_blocked_in_c", None),
    ],
)
def test_a_wait_takes_exactly_its_virtual_time(tmp_path, wait, detail):
    assert finish(tmp_path, wait) == (90, detail)


@pytest.mark.parametrize("wait", ["busy_wait", "yielding_spin"])
def test_watching_the_clock_moves_it(tmp_path, wait):
    seconds, _ = finish(tmp_path, wait)
    assert 90 <= seconds < 91


def test_asyncio_does_not_spin_at_large_times(tmp_path):
    assert finish(tmp_path, "far_future") == (3000, None)


def test_parallel_tools_run_in_one_order(tmp_path):
    agent = write_agent(
        tmp_path,
        """
        import json, random, time, uuid
        from concurrent.futures import ThreadPoolExecutor, as_completed
        from loopsim.messages import Message, Request

        def run(task, model, tools):
            def work(call):
                time.sleep(random.choice([1, 2]))
                return tools[call.name](**json.loads(call.arguments)), str(uuid.uuid4())

            reply = model.complete(Request([Message("user", task)], tools=tools.specs))
            with ThreadPoolExecutor(8) as pool:
                futures = [pool.submit(work, call) for call in reply.tool_calls]
                return [future.result() for future in as_completed(futures)]
        """,
    )
    job = Job(Scenario(version=1, id="test/wide", cycle=[{"width": 12}]))
    # More runs at a time than there are cores, so that the system's own scheduling varies.
    with (
        PythonRunner(Setup(f"{agent}:run", Options(jobs=8))) as runner,
        ThreadPoolExecutor(8) as pool,
    ):
        first, *others = pool.map(runner.run, [job] * 100)
    assert len(first.ending.value) == 12
    assert others == [first] * 99


def test_a_thread_started_at_import_runs_in_every_scenario(tmp_path):
    agent = write_agent(
        tmp_path,
        """
        import threading, time
        from loopsim.messages import Message, Request

        permits = threading.Semaphore(0)

        def refill():
            while True:
                time.sleep(30)
                permits.release()

        threading.Thread(target=refill, daemon=True).start()

        def run(task, model, tools):
            permits.acquire()
            return model.complete(Request([Message("user", task)])).text
        """,
    )
    result, trace = play(f"{agent}:run", (), opening=(), expect="finish")
    assert result.verdict == "pass"
    assert trace.model_calls[0].at == 30
