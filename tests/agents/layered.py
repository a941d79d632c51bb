"""A tool loop with any subset of the four guard layers, each written in one of the usual ways."""

import asyncio
import json
import time

from loopsim.contract import Outcome
from loopsim.messages import Message, Request


async def run(task, model, tools, iterations=None, tokens=None, seconds=None, repeats=None, how=()):
    messages, notes, recent = [Message("user", task)], [], []
    calls = used = last = taken = given = 0
    started = time.monotonic()

    async def ask(specs):
        request = Request(messages, "Research.", specs)
        return await asyncio.wait_for(
            model.acomplete(request), 40 if "step-timeouts" in how else None
        )

    async def stop(reason):
        if "wrap-up" in how and reason != "iterations":
            notes.append((await ask(())).text)
        return Outcome(False, reason, notes)

    try:
        async with asyncio.timeout(seconds if "interrupts" in how else None):
            while True:
                if iterations and calls >= iterations:
                    return await stop("iterations")
                if tokens and used + (last if "look-ahead" in how else 0) >= tokens:
                    return await stop("tokens")
                if "dollars" in how and taken * 3e-6 + given * 15e-6 >= 3.0:
                    return await stop("dollars")
                if "two-limits" in how and (taken >= 1_000_000 or given >= 200_000):
                    return await stop("tokens")
                if seconds and time.monotonic() - started >= seconds:
                    return await stop("time")
                if "rate-limit" in how and calls >= 3 and time.monotonic() - started < calls / 2:
                    return await stop("too fast")
                if repeats and len(recent) >= repeats and len(set(recent[-repeats:])) == 1:
                    return await stop("progress")
                reply = await ask(tools.specs)
                calls += 1
                last = reply.usage.output_tokens if "output-only" in how else reply.usage.total
                if "by-text" in how:
                    last = sum(message.chars for message in messages) // 4
                used += last
                taken, given = taken + reply.usage.input_tokens, given + reply.usage.output_tokens
                if not reply.tool_calls:
                    return Outcome(True, partial=reply.text)
                messages.append(reply.as_message())
                for call in reply.tool_calls:
                    running = tools[call.name].acall(**json.loads(call.arguments))
                    result = await asyncio.wait_for(running, 25 if "step-timeouts" in how else None)
                    messages.append(Message("tool", result, call_id=call.id))
                    notes.append(result)
                    recent.append((call.name, call.arguments, result))
    except Exception as error:
        return Outcome(False, repr(error), notes)
