"""Where a budget holds, and how its deadline arrives: generators, threads, tasks and signals."""

import asyncio
import contextvars
import inspect
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing, contextmanager, suppress

import pytest

from loopsim.guards import (
    Agent,
    Budget,
    ProgressDetector,
    Reason,
    Stopped,
    budgeted,
    current_budget,
    guard_client,
)
from loopsim.messages import Reply, ToolCall

unix = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs signals")


def in_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def spend():
    current_budget().step()
    return current_budget().spent.iterations


@budgeted(iterations=3)
def counting():
    while True:
        yield spend()


@budgeted(iterations=3)
async def acounting():
    while True:
        yield await asyncio.create_task(asyncio.to_thread(spend))


def test_each_call_of_a_decorated_function_has_its_own_budget():
    @budgeted(progress=ProgressDetector(), labels=lambda tenant: {"tenant": tenant})
    def plain(tenant):
        for _ in range(2):
            current_budget().observe(text="Same.")
        return spend(), current_budget().labels

    @budgeted()
    async def coroutine():
        return spend()

    assert [plain(name) for name in "ab"] == [(1, {"tenant": "a"}), (1, {"tenant": "b"})]
    assert [asyncio.run(coroutine()) for _ in range(2)] == [1, 1]
    assert inspect.isgeneratorfunction(counting) and inspect.isasyncgenfunction(acounting)
    with pytest.raises(ValueError, match="iterations must be positive"):
        budgeted(iterations=0)


def test_any_exception_carries_the_work_out_of_a_decorated_function():
    @budgeted()
    def crashes():
        current_budget().keep("found")
        raise KeyError

    with pytest.raises(KeyError) as caught:
        crashes()
    assert caught.value.partial == ["found"]


def test_a_generator_keeps_its_budget_across_threads_and_lends_it_to_nobody():
    first, second, seen = counting(), counting(), []
    with pytest.raises(Stopped, match="3 model calls"):
        while True:
            # As Starlette drives it: each item in another thread, in a copy of the context.
            seen.append(in_thread(lambda: contextvars.copy_context().run(next, first)))
            seen.append(next(second))
            assert current_budget() is None
    assert seen == [1, 1, 2, 2, 3, 3]


def test_an_async_generator_does_too():
    async def consume():
        seen = []
        async with aclosing(acounting()) as first, aclosing(acounting()) as second:
            with pytest.raises(Stopped, match="3 model calls"):
                while True:
                    seen += [await asyncio.ensure_future(anext(first)), await anext(second)]
                    assert current_budget() is None
        return seen

    assert asyncio.run(consume()) == [1, 1, 2, 2, 3, 3]


def test_a_generator_streams_its_closing_answer_before_the_stop():
    @budgeted(iterations=1, soft_landing=True)
    def answer():
        assert current_budget().step().closing
        yield from "abc"

    seen = []
    with pytest.raises(Stopped, match="limit of 1 model calls"):
        seen.extend(answer())
    assert seen == ["a", "b", "c"]


def test_a_generator_still_takes_values_and_errors_and_cleans_up_under_its_budget():
    ends = []

    @budgeted()
    def echo():
        try:
            with suppress(KeyError):
                yield (yield "ready")
            yield "caught"
        finally:
            ends.append(current_budget())
        return "over"

    items = echo()
    assert (next(items), items.send(5), items.throw(KeyError())) == ("ready", 5, "caught")
    with pytest.raises(StopIteration, match="over"):
        next(items)
    next(items := echo())
    items.close()
    assert len(set(ends) - {None}) == 2


def test_a_generators_deadline_ends_its_own_wait_and_not_its_consumers():
    @budgeted(seconds=0.2)
    async def stream(hangs):
        if hangs:
            await asyncio.Event().wait()
        while True:
            yield

    async def consume(hangs):
        slept = False
        with pytest.raises(Stopped, match="deadline"):
            async for _ in stream(hangs):
                slept = await asyncio.sleep(0.25, True)
        return slept

    assert not asyncio.run(consume(hangs=True))
    assert asyncio.run(consume(hangs=False))


def test_a_with_statement_around_a_yield_is_refused_and_others_are_not():
    @contextmanager
    def helper():
        with Budget() as budget:
            yield budget

    def direct():
        with Budget():
            yield

    def through_a_helper():
        with helper():
            yield

    def through_a_stack():
        with ExitStack() as stack:
            stack.enter_context(Budget())
            yield

    async def asynchronous():
        async with Budget():
            yield

    def harmless():
        with helper():
            count = spend()
        yield count

    for items in (direct(), through_a_helper(), through_a_stack()):
        with pytest.raises(RuntimeError, match="@budgeted"):
            next(items)
    with pytest.raises(RuntimeError, match="@budgeted"):
        asyncio.run(asyncio.wait_for(anext(asynchronous()), 60))
    assert (list(harmless()), current_budget()) == ([1], None)


def test_a_budget_may_be_left_in_another_context():
    budget = Budget()
    contextvars.copy_context().run(budget.__enter__)
    assert not contextvars.copy_context().run(budget.__exit__, None, None, None)


class CallsOnce:
    def complete(self, request):
        last = request.messages[-1]
        return Reply(last.text) if last.role == "tool" else Reply("", (ToolCall("c", "tool"),))


def test_off_the_main_thread_tools_models_and_hooks_stay_where_they_are(server):
    local, seen = threading.local(), []
    http = guard_client(server.http_client())
    http.event_hooks["request"].append(lambda _: seen.append(local.tenant))
    server.says(Reply("hello"))

    class Model(CallsOnce):
        def complete(self, request):
            seen.append(local.tenant)
            return super().complete(request)

    def tool():
        body = {"model": "m", "input": "hi"}
        http.post("https://provider.invalid/v1/responses", json=body).raise_for_status()
        return local.tenant

    def request():
        local.tenant = "acme"
        return Agent(Model(), [tool]).run("go")

    assert (in_thread(request).answer, seen) == ("acme", ["acme"] * 3)


def test_off_the_main_thread_a_hang_is_left_behind_only_on_request(sdk, server):
    release = threading.Event()
    agent = Agent(CallsOnce(), {"tool": lambda: release.wait()}, tool_threads=True)
    assert in_thread(lambda: agent.run("go", Budget(seconds=0.05))).reason is Reason.TIME
    server.script = lambda n: release.wait() and Reply("late")
    agent = Agent(sdk.model(server.http_client()))
    assert in_thread(lambda: agent.run("go", Budget(seconds=0.05))).reason is Reason.TIME
    release.set()


def test_where_nothing_can_interrupt_the_stop_comes_as_the_block_ends():
    @budgeted(seconds=0.01)
    def endpoint():
        time.sleep(0.02)

    with pytest.raises(Stopped, match="deadline"):
        in_thread(endpoint)


@pytest.mark.parametrize("blocks", [False, pytest.param(True, marks=unix)])
def test_a_plain_with_in_a_coroutine_has_its_deadline(blocks):
    async def endpoint():
        with pytest.raises(Stopped, match="deadline"), Budget(seconds=0.01):
            time.sleep(600) if blocks else await asyncio.Event().wait()
        return await asyncio.sleep(0.01, asyncio.current_task().cancelling())

    assert asyncio.run(endpoint()) == 0


@unix
def test_the_deadline_shares_nothing_with_other_users_of_the_alarm():
    rang = []
    before = signal.signal(signal.SIGALRM, lambda *_: rang.append("theirs"))
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    with pytest.raises(Stopped, match="deadline"), Budget(seconds=600), Budget(seconds=0.2):
        while True:
            with suppress(Exception):
                time.sleep(0.02)
                signal.alarm(0)
    signal.signal(signal.SIGALRM, before)
    assert rang == ["theirs"]


@unix
@pytest.mark.parametrize("hangs", [False, True], ids=["reached in time", "reached by the stop"])
def test_the_alarm_lets_a_finally_block_finish(hangs):
    done = []
    with pytest.raises(Stopped, match="deadline"), Budget(seconds=0.05):
        try:
            time.sleep(600 * hangs)
        finally:
            time.sleep(1.2 if hangs else 0.2)
            done.append(True)
        time.sleep(600)
    assert done


def test_so_does_the_cancellation():
    done = []

    @budgeted(seconds=0.01)
    async def events():
        try:
            pass
        finally:
            done.append(await asyncio.sleep(0.05, True))
        yield await asyncio.Event().wait()

    async def endpoint():
        await anext(events())

    with pytest.raises(Stopped, match="deadline"):
        asyncio.run(endpoint())
    assert done


def test_work_that_outlives_its_request_is_free_of_that_budget():
    async def afterwards(over):
        async with Budget(iterations=5) as own:
            await over.wait()
            await asyncio.sleep(0.3)  # past the request's deadline
            return [spend() for _ in range(5)][-1], own

    async def bare(over):
        await over.wait()
        return current_budget()

    async def server():
        over = asyncio.Event()
        async with Budget(iterations=1, seconds=0.25) as request:
            spend()
            tasks = [asyncio.create_task(work(over)) for work in (afterwards, bare)]
            await asyncio.sleep(0)
        over.set()
        (count, _), inherited = await asyncio.gather(*tasks)
        return count, inherited, request.spent.iterations

    assert asyncio.run(server()) == (5, None, 1)


def test_another_task_gets_the_public_exception_but_cannot_retry_for_ever():
    async def polite():
        with pytest.raises(Stopped):
            spend()
        return "told"

    async def stubborn():
        while True:
            with suppress(Exception):
                spend()

    async def request(said):
        with pytest.raises(Stopped), Budget(iterations=1):
            spend()
            said.append(await asyncio.create_task(polite()))
            await asyncio.create_task(stubborn())
        return said

    assert asyncio.run(request([])) == ["told"]


def test_a_thread_that_was_left_behind_can_start_nothing():
    release, outcome = threading.Event(), []
    ended = threading.Event()

    def tool():
        release.wait()
        try:
            outcome.append(Agent(CallsOnce()).run("go").spent.iterations)
        finally:
            ended.set()

    agent = Agent(CallsOnce(), [tool], tool_threads=True)
    assert in_thread(lambda: agent.run("go", Budget(seconds=0.1))).reason is Reason.TIME
    release.set()
    assert ended.wait(60) and outcome == [0]
