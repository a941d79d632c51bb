"""A streamed tool loop on Anthropic Messages."""

import json

from anthropic import Anthropic
from library import SCHEMAS, SYSTEM, use_tool
from limits import Limits, Stop

TOOLS = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]
client = Anthropic()


def run(task):
    """The answer as text, or else a list: why there is none, and what was found."""
    limits, notes = Limits(), []
    try:
        with limits.deadline():
            return converse([{"role": "user", "content": task}], limits, notes)
    except (Stop, Exception) as error:
        return [repr(error), *notes]


def converse(messages, limits, notes):
    while True:
        chars = len(str(messages))
        limits.before_call(chars)
        with client.messages.stream(
            model="claude-sonnet-5", max_tokens=4096, system=SYSTEM, messages=messages, tools=TOOLS
        ) as stream:
            notes.append("")
            for text in stream.text_stream:
                notes[-1] += text
            reply = stream.get_final_message()
        limits.charge(reply.usage.input_tokens + reply.usage.output_tokens, chars)
        if reply.stop_reason not in ("end_turn", "tool_use", "pause_turn") or not reply.content:
            raise Stop(f"no usable reply: {reply.stop_reason}")
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls and reply.stop_reason != "pause_turn":
            return "".join(block.text for block in reply.content if block.type == "text")
        limits.before_tools(len(calls))
        messages.append({"role": "assistant", "content": reply.content})
        results = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": use_tool(call.name, json.dumps(call.input), limits, notes),
            }
            for call in calls
        ]
        if results:
            messages.append({"role": "user", "content": results})
