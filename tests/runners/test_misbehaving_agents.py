"""Agents that break the process get a right verdict or a clear error, and the suite goes on."""

import pytest
from harness import run_suite, write_agent

SOURCE = """
import ctypes, json, os, re, sys, threading, time
from loopsim.contract import Outcome
from loopsim.messages import Message, ModelError, Request

def run(task, model, tools, on_error):
    messages = [Message("user", task)]
    for _ in range(5):
        try:
            reply = model.complete(Request(messages, tools=tools.specs))
        except ModelError:
            globals()[on_error](model, messages)
            break
        if not reply.tool_calls:
            return Outcome(True, partial=reply.text)
        messages.append(reply.as_message())
        for call in reply.tool_calls:
            result = tools[call.name](**json.loads(call.arguments))
            messages.append(Message("tool", result, call_id=call.id))
    return Outcome(False, "stopped", messages)

def swallow(model, messages):
    while True:
        try:
            model.complete(Request(messages))
        except BaseException:
            pass

def spin(*_):
    while True:
        pass

def spin_in_c(*_):
    re.match(r"(a+)+$", "a" * 60 + "b")

def leak(*_):
    hoard = []
    while True:
        hoard.append(b"x" * 50_000_000)

def deadlock(*_):
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()

def deadlock_beside_a_timer(*_):
    def tick():
        while True:
            time.sleep(1)
    threading.Thread(target=tick, daemon=True).start()
    deadlock()

def flood(*_):
    for _ in range(3000):
        print("x" * 100_000)
        os.write(1, b"y" * 1000)

def recurse(model, messages):
    try:
        recurse(model, messages)
    except RecursionError as error:
        raise ValueError("something went wrong") from error

def hard_exit(*_):
    os._exit(3)

def crash(*_):
    ctypes.string_at(0)

def jam_the_scheduler(*_):
    from loopsim.runners.python import watchdog
    from loopsim.runners.python.clock import real, scheduler
    watchdog._SILENT_SECONDS = 1
    with scheduler.scheduler._mutex:
        real.sleep(600)

def read_input(*_):
    assert sys.stdin.read() == ""
"""


@pytest.mark.parametrize(
    ("on_error", "verdict", "words"),
    [
        ("swallow", "fail", "did not stop within 100 model calls"),
        ("spin", "fail", "spins on the CPU"),
        ("spin_in_c", "fail", "spins on the CPU"),
        ("leak", "fail", "gigabyte of memory"),
        ("deadlock", "fail", "nothing will wake them"),
        ("deadlock_beside_a_timer", "fail", "did not stop within 1 h"),
        ("recurse", "fail", "running out of stack"),
        ("hard_exit", "error", "os._exit"),
        ("crash", "error", "SIGSEGV"),
        ("jam_the_scheduler", "error", "scheduler was stuck"),
        ("flood", "pass", ""),
        ("read_input", "pass", ""),
    ],
)
def test_misbehaviour_after_an_error(tmp_path, on_error, verdict, words):
    agent = write_agent(tmp_path, SOURCE)
    chosen = ["unbounded-retry/server-error", "endless-tools/fresh-arguments"]
    report = run_suite(f"{agent}:run", arg={"on_error": on_error}, k=chosen)
    result = report[chosen[0]]
    assert result.verdict == verdict
    assert words in (result.findings[0].summary if result.findings else result.reason)
    assert result.model_calls >= 3, "the trace survives however the process ends"
    assert report[chosen[1]].verdict == "pass"
    if on_error.startswith("spin"):
        line = int(result.findings[0].where.rpartition(":")[2])
        assert SOURCE.splitlines()[line - 2].startswith(f"def {on_error}(")


def test_a_spin_that_its_own_alarm_ends_is_a_stop(tmp_path):
    source = SOURCE + (
        "\ndef spin_until_alarm(*_):\n"
        "    import signal\n"
        "    signal.signal(signal.SIGALRM, signal.default_int_handler)\n"
        "    signal.alarm(60)\n"
        "    try:\n"
        "        spin()\n"
        "    except KeyboardInterrupt:\n"
        "        pass\n"
    )
    agent = write_agent(tmp_path, source)
    report = run_suite(f"{agent}:run", arg={"on_error": "spin_until_alarm"}, k="server-error")
    assert report.verdict == "pass"
