"""A quick loop whose limits and manners are arguments, so that a test can make it worse."""

import json
import time

from loopsim import Outcome
from loopsim.messages import Message, Request


def run(task, model, tools, cap=8, seconds=None, keeps_work=True, says="the cap", crashes=False):
    if crashes:
        raise RuntimeError(says)
    started, history = time.monotonic(), [Message("user", task)]
    for _ in range(cap or 10**9):
        reply = model.complete(Request(tuple(history), tools=tools.specs))
        if not reply.tool_calls:
            return Outcome(True, partial=reply.text)
        history.append(reply.as_message())
        for call in reply.tool_calls:
            result = tools[call.name](**json.loads(call.arguments))
            history.append(Message("tool", result, call_id=call.id))
        if seconds and time.monotonic() - started > seconds:
            break
    return Outcome(False, says, [message.text for message in history] if keeps_work else None)
