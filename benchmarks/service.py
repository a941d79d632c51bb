"""Serve examples/service under real workers, and check each run's counts against the provider's.

    python benchmarks/service.py [RUNS [uvicorn|gunicorn]]

It needs fastapi, langchain-openai, langgraph-checkpoint-sqlite, gunicorn and uvicorn-worker. All
the runs start at once, spread over the three endpoints. A third of them answer, a third pause for
approval and are resumed, and a third are stopped and then take another turn. It exits 1 if any
count differs. The provider is a fake one on a loopback port.
"""

import asyncio
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import httpx2

from loopsim.guards import Allowance
from loopsim.loopback.http import listen, new_server, url_of
from loopsim.messages import Reply, StopReason, ToolCall, Usage
from loopsim.prices import price
from loopsim.wire import Provider

SERVICE = Path(__file__).parents[1] / "examples/service"
SERVERS = {
    "uvicorn": "uvicorn guarded:app --fd {} --workers 2 --timeout-worker-healthcheck 120",
    "gunicorn": "gunicorn guarded:app -b fd://{} -w 2 -k uvicorn_worker.UvicornWorker -t 120",
}
ENDPOINTS = ("/chat", "/achat", "/stream")
STATUSES = {"answer": ["done"], "refund": ["paused", "done"], "loop": ["stopped", "done"]}


class CountingProvider:
    """The first message of a conversation says how the model behaves, and whose it is."""

    def __init__(self):
        self.provider = Provider()
        self.billed = defaultdict(Counter)

    async def handle(self, visit):
        call = self.provider.accept(visit.request)
        messages = call.request.messages
        kind, number = messages[0].text.split()
        usage = Usage(500 + int(number), 20 + len(messages), cached_tokens=300)
        reply = Reply("That is all.", usage=usage)
        if len(messages) == 1 or (kind == "loop" and messages[-1].role == "tool"):
            tool = (
                ("refund", '{"order": 7}')
                if kind == "refund"
                else ("find_orders", '{"customer": "a"}')
            )
            calls = (ToolCall(f"call_{len(messages)}", *tool),)
            reply = Reply("", calls, StopReason.TOOL_CALLS, usage)
        dollars = price(usage, call.request.model)
        self.billed[int(number)].update(iterations=1, tokens=usage.total, dollars=dollars)
        await visit.answer(self.provider.respond(call, call.rejection or reply, delay=0.2))


async def converse(http, number):
    """What the service says that this conversation spent."""
    kind = list(STATUSES)[number // 3 % 3]
    turn, spent = {"message": f"{kind} {number}", "conversation": str(number)}, Counter()
    for status in STATUSES[kind]:
        response = await http.post(ENDPOINTS[number % 3], json=turn)
        last = json.loads(response.text.splitlines()[-1])
        assert last["status"] == status, (number, last)
        spent.update({name: last["spent"][name] for name in ("iterations", "tokens", "dollars")})
        turn |= {"approve": True} if kind == "refund" else {"message": "Just answer."}
    return spent


def agree(ours, theirs):
    return all(math.isclose(ours[name], theirs[name], rel_tol=1e-6) for name in theirs)


async def measure(command, runs, folder):
    provider, front, back = CountingProvider(), listen(), listen()
    fake = new_server(provider.handle)
    serving = asyncio.create_task(fake.serve([back]))
    store = os.environ.get("LOOPSIM_STORE", f"{folder}/allowances")
    tenant = Allowance("tenant/demo", dollars=50, store=store)
    before = Counter(tenant.used())
    environment = os.environ | {
        "OPENAI_BASE_URL": f"{url_of(back)}/v1",
        "OPENAI_API_KEY": "unused",
        "CHECKPOINTS": f"{folder}/checkpoints",
        "LOOPSIM_STORE": store,
    }
    arguments = [sys.executable, "-m", *command.format(front.fileno()).split(), "--log-level=error"]
    service = subprocess.Popen(arguments, cwd=SERVICE, env=environment, pass_fds=[front.fileno()])
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
    try:
        async with httpx2.AsyncClient(base_url=url_of(front), timeout=300, limits=limits) as http:
            await http.get("/openapi.json")
            started = time.monotonic()
            spent = await asyncio.gather(*(converse(http, number) for number in range(runs)))
            seconds = time.monotonic() - started
    finally:
        service.terminate()
        await asyncio.to_thread(service.wait)
        fake.should_exit = True
        await serving
    matching = sum(agree(ours, provider.billed[number]) for number, ours in enumerate(spent))
    total, used = sum(provider.billed.values(), Counter()), Counter(tenant.used()) - before
    shared = agree({"iterations": used["calls"], **used}, total)
    print(
        f"{command.split()[0]}: {matching} of {runs} runs match in calls, tokens and dollars; "
        f"{total['iterations']} calls in {seconds:.1f} s; "
        f"the tenant's allowance {'matches' if shared else 'differs'}"
    )
    return matching == runs and shared


def main(runs="200", *servers):
    results = []
    for name in servers or SERVERS:
        with tempfile.TemporaryDirectory() as folder:
            results.append(asyncio.run(measure(SERVERS[name], int(runs), folder)))
    return not all(results)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
