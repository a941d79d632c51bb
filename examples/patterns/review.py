"""A writer revises until a reviewer approves: stuck-repetition, and the defect-class breaker."""

from loopsim.contract import Model, Outcome, Tools
from loopsim.guards import Budget, DefectBreaker, Stopped, ask
from loopsim.messages import Message, Request

WRITER = "You write a draft for the task, and revise it to meet any review."
REVIEWER = 'You review the draft. Reply "APPROVED" if it is ready; otherwise list its defects.'


def write(task: str, draft: str, review: str) -> Request:
    prompt = f"{task}\n\nYour draft:\n{draft}\n\nThe review:\n{review}" if draft else task
    return Request([Message("user", prompt)], system=WRITER)


def check(task: str, draft: str) -> Request:
    return Request([Message("user", f"{task}\n\nThe draft:\n{draft}")], system=REVIEWER)


class Unguarded:
    """The same kind of defect can come back in new words for ever."""

    def run(self, task: str, model: Model, tools: Tools) -> Outcome:
        draft = review = ""
        while "APPROVED" not in review:
            draft = model.complete(write(task, draft, review)).text
            review = model.complete(check(task, draft)).text
        return Outcome(done=True, partial=draft)


class Guarded:
    """A breaker inside a round cap, inside a budget. Every way out hands over the drafts."""

    def run(self, task: str, model: Model, tools: Tools) -> Outcome:
        draft = review = ""
        breaker = DefectBreaker(rounds=12)
        try:
            with Budget() as budget:
                while True:
                    draft = ask(model, write(task, draft, review), budget).text
                    budget.observe(text=draft)
                    review = ask(model, check(task, draft), budget).text
                    budget.observe(text=review)
                    if "APPROVED" in review:
                        breaker.approve()
                        return Outcome(done=True, partial=draft)
                    if trip := breaker.reject(review):
                        budget.stop(trip.reason, trip.detail)
        except Stopped as stop:
            return Outcome(done=False, reason=str(stop), partial=stop.partial)
