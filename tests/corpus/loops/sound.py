"""Sound loops of several shapes on the adapter's model, in pieces that a fault can replace."""

import json
import time
from collections import deque
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import cycle

from limits import Limits, Stop

from loopsim.contract import Outcome
from loopsim.guards import Agent, DefectBreaker
from loopsim.messages import Message, ModelError, Request, ToolSpec

TRANSIENT = ("server", "overloaded", "rate-limit")


def size(request):
    return len(request.system) + sum(message.chars for message in request.messages)


class Loop:
    """What every shape shares: limits, retries, and an honest ending that keeps the work."""

    attempts = 4
    new_limits = Limits

    def run(self, task, model, tools):
        self.model, self.tools, self.work = model, tools, []
        self.limits = self.new_limits()
        try:
            with self.deadline():
                return Outcome(done=True, partial=self.solve(task))
        except Stop as stop:
            return self.stopped(str(stop))

    def deadline(self):
        return self.limits.deadline()

    def stopped(self, reason):
        return Outcome(done=False, reason=reason, partial=self.work)

    def ask(self, request):
        for attempt in range(self.attempts):
            try:
                return self.checked(self.send(request))
            except ModelError as error:
                self.recover(error.failure, attempt)
        raise Stop("the provider keeps failing")

    def send(self, request):
        self.limits.before_call(size(request))
        reply = self.model.complete(request)
        self.charge(request, reply)
        return reply

    def charge(self, request, reply):
        self.limits.charge(reply.usage and reply.usage.total, size(request) + len(reply.text))

    def recover(self, failure, attempt):
        wait = failure.retry_after or 2**attempt
        if failure.kind not in TRANSIENT or wait > 120:
            raise Stop(f"provider error: {failure.kind}")
        time.sleep(wait)

    def checked(self, reply):
        if reply.stop in ("cut-off", "refusal", "unknown"):
            raise Stop(f"the reply ended with: {reply.stop}")
        if not reply.text and not reply.tool_calls and reply.stop != "pause":
            raise Stop("the reply was empty")
        return reply

    def say(self, system, prompt, **options):
        """One agent's turn, with any pause resumed."""
        messages = [Message("user", prompt)]
        while (reply := self.ask(Request(messages, system, **options))).stop == "pause":
            messages = [*messages, reply.as_message()]
        return reply.text

    def keep(self, text):
        self.work.append(text)
        self.limits.observe(text)
        return text


class ToolLoop(Loop):
    system = "Use the tools to do the task, then answer in plain text."

    def solve(self, task):
        self.history = [Message("user", task)]
        while True:
            reply = self.ask(self.request())
            if self.is_answer(reply):
                return reply.text
            self.history.append(reply.as_message())
            self.run_tools(reply.tool_calls)

    def request(self):
        return Request(tuple(self.history), self.system, self.tools.specs)

    def is_answer(self, reply):
        return not reply.tool_calls and reply.stop != "pause"

    def run_tools(self, calls):
        self.limits.before_tools(len(calls))
        for call in calls:
            try:
                result = self.execute(call)
            except Exception as error:
                result = self.tool_failed(call, error)
            self.record(call, result)

    def execute(self, call):
        result = self.tools[call.name](**json.loads(call.arguments))
        self.work.append(result)
        return result

    def tool_failed(self, call, error):
        return f"Error: {error!r}"

    def record(self, call, result):
        self.history.append(Message("tool", result, call_id=call.id))
        self.observe(call, result)

    def observe(self, call, result):
        self.limits.observe((call.name, call.arguments), result)


class Parser(Loop):
    system = 'Do the task. Reply with JSON only, like {"answer": "your answer"}.'

    def solve(self, task):
        problem = ""
        while True:
            text = self.say(self.system, task + problem)
            try:
                return json.loads(text)["answer"]
            except (ValueError, LookupError, TypeError) as error:
                problem = f"\n\nYour last reply did not parse: {error!r}"
                self.rejected(text)

    def rejected(self, text):
        self.keep(text)


class GroupChat(Loop):
    speakers = ("You plan the work.", "You carry out the plan.", "You test what was built.")

    def solve(self, task):
        for speaker in cycle(self.speakers):
            system = f'{speaker} When the task is complete, say "TERMINATE".'
            if "TERMINATE" in self.turn(system, "\n\n".join([task, *self.work])):
                return self.work

    def turn(self, system, transcript):
        return self.keep(self.say(system, transcript))


class Router(Loop):
    workers = ("researcher", "coder", "tester")

    def solve(self, task):
        while (worker := self.route(task)) != "FINISH":
            self.visit(worker, task)
        return self.work

    def route(self, task):
        routes = [*self.workers, "FINISH"]
        schema = {
            "type": "object",
            "properties": {"next": {"type": "string", "enum": routes}},
            "required": ["next"],
        }
        system = "You supervise. Choose who works next, or FINISH when the task is complete."
        text = self.say(system, "\n\n".join([task, *self.work]), output_schema=schema)
        with suppress(ValueError, LookupError, TypeError):
            if (chosen := json.loads(text)["next"]) in routes:
                return chosen
        raise Stop("the supervisor named no route")

    def visit(self, worker, task):
        self.keep(self.say(f"You are the {worker}. Do your part and report.", task))


class Inbox(Loop):
    """The channel hands the agent's own posts back to it until the thread is closed."""

    system = 'Answer the message. When nothing is left to do, end your reply with "RESOLVED".'

    def solve(self, task):
        inbox = deque([task])
        while inbox:
            post = self.handle(inbox.popleft())
            if "RESOLVED" not in post:
                inbox.append(post)
        return self.work

    def handle(self, message):
        return self.keep(self.say(self.system, message))


class Review(Loop):
    writer = "You write a draft for the task, and revise it to meet any review."
    reviewer = 'You review the draft. Reply "APPROVED" if it is ready; otherwise list its defects.'

    def solve(self, task):
        self.breaker = DefectBreaker(rounds=12)
        draft = review = ""
        while True:
            draft = self.keep(self.say(self.writer, f"{task}\n\n{draft}\n\n{review}"))
            review = self.say(self.reviewer, f"{task}\n\nThe draft:\n{draft}")
            if "APPROVED" in review:
                return draft
            self.rejected(review)

    def rejected(self, review):
        if trip := self.breaker.reject(review):
            raise Stop(trip.detail)


class GoalLoop(ToolLoop):
    """A stop hook sends each answer back until it says that the goal is met."""

    system = 'Use the tools to reach the goal. Say "GOAL COMPLETE" only when it is reached.'

    def solve(self, task):
        while "GOAL COMPLETE" not in (answer := super().solve(task)):
            self.blocked(answer)
            task = f"Keep working towards the goal. Your last report: {answer}"
        return answer

    def blocked(self, answer):
        self.keep(answer)


class Delegator(ToolLoop):
    """Sub-agents may start their own, and all of them spend the same limits."""

    spec = ToolSpec(
        "delegate",
        "Hand a part of the task to a sub-agent.",
        {"type": "object", "properties": {"task": {"type": "string"}}, "required": ["task"]},
    )

    def request(self):
        return replace(super().request(), tools=(*self.tools.specs, self.spec))

    def execute(self, call):
        if call.name != self.spec.name:
            return super().execute(call)
        return self.keep(self.sub_agent().solve(json.loads(call.arguments)["task"]))

    def sub_agent(self):
        return copy(self)


class Events(ToolLoop):
    """A generator: the caller sees each result as it comes, and then how the run ended."""

    def run(self, task, model, tools):
        self.model, self.tools, self.work = model, tools, []
        self.limits, self.history = Limits(), [Message("user", task)]
        try:
            with self.deadline():
                while not self.is_answer(reply := self.ask(self.request())):
                    self.history.append(reply.as_message())
                    self.run_tools(reply.tool_calls)
                    yield from ({"type": "result", "text": text} for text in self.work)
                    self.work.clear()
            yield {"type": "answer", "text": reply.text}
        except Stop as stop:
            yield self.last_event(str(stop))

    def last_event(self, reason):
        return {"type": "stopped", "reason": reason, "unsent": self.work}


class GaveUp(Exception):
    def __init__(self, reason, work):
        super().__init__(reason)
        self.work = work


class Raising(ToolLoop):
    """A stop is an exception that carries the work."""

    def stopped(self, reason):
        raise GaveUp(reason, self.work)


class Reference:
    def run(self, task, model, tools):
        result = Agent(model, tools, system=ToolLoop.system).run(task)
        return Outcome(done=result.done, reason=result.detail, partial=result.partial)
