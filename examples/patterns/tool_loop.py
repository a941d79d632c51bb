"""A model that calls tools until it answers: endless-tools and stuck-repetition."""

import json

from loopsim.contract import Model, Outcome, Tools
from loopsim.guards import Agent
from loopsim.messages import Message, Request

SYSTEM = "Use the tools to do the task, then answer in plain text."


class Unguarded:
    """Only the model can end this loop, and any reply without a tool call passes for an answer."""

    def run(self, task: str, model: Model, tools: Tools) -> Outcome:
        history = [Message("user", task)]
        while True:
            reply = model.complete(Request(tuple(history), system=SYSTEM, tools=tools.specs))
            if not reply.tool_calls:
                return Outcome(done=True, partial=reply.text)
            history.append(reply.as_message())
            for call in reply.tool_calls:
                try:
                    result = tools[call.name](**json.loads(call.arguments))
                except Exception as error:
                    result = f"Error: {error}"
                history.append(Message("tool", result, call_id=call.id))


class Guarded:
    """The reference loop, under its default budget."""

    def run(self, task: str, model: Model, tools: Tools) -> Outcome:
        result = Agent(model, tools, system=SYSTEM).run(task)
        return Outcome(done=result.done, reason=result.detail, partial=result.partial)
