"""An agent answers a channel that hands its own replies back to it: message-reinjection."""

from collections import deque

from loopsim.contract import Model, Outcome, Tools
from loopsim.guards import Budget, Stopped, ask
from loopsim.messages import Message, Request

SYSTEM = 'Answer the message. When nothing is left to do, end your reply with "RESOLVED".'


class Channel:
    """Every post is delivered to every member, its author included, until the thread is closed."""

    def __init__(self, first: str) -> None:
        self.inbox = deque([first])
        self.posts: list[str] = []

    def post(self, text: str) -> None:
        self.posts.append(text)
        if "RESOLVED" not in text:
            self.inbox.append(text)

    def next_request(self) -> Request:
        return Request([Message("user", self.inbox.popleft())], system=SYSTEM)


class Unguarded:
    """Each message is handled in one call, so a limit on each would never be reached."""

    def run(self, task: str, model: Model, tools: Tools) -> Outcome:
        channel = Channel(task)
        while channel.inbox:
            channel.post(model.complete(channel.next_request()).text)
        return Outcome(done=True, partial=channel.posts)


class Guarded:
    """The budget belongs to the outside message, and covers everything that follows from it."""

    def run(self, task: str, model: Model, tools: Tools) -> Outcome:
        channel = Channel(task)
        try:
            with Budget(iterations=20) as budget:
                while channel.inbox:
                    text = ask(model, channel.next_request(), budget).text
                    budget.observe(text=text)
                    channel.post(text)
        except Stopped as stop:
            return Outcome(done=False, reason=str(stop), partial=stop.partial)
        return Outcome(done=True, partial=channel.posts)
