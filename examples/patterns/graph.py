"""A supervisor routes to a worker, which leads back to the supervisor: graph-cycle."""

import json

from loopsim.contract import Model, Outcome, Tools
from loopsim.guards import Budget, Reason, Stopped, ask
from loopsim.messages import Message, Request

SUPERVISOR = "You supervise. Route to the worker, or to FINISH when the task is complete."
WORKER = "You do the next piece of the task, and report what you did."
ROUTE = {
    "type": "object",
    "properties": {"next": {"type": "string", "enum": ["worker", "FINISH"]}},
    "required": ["next"],
}


def request(node: str, task: str, reports: list[str]) -> Request:
    state = [Message("user", "\n\n".join([task, *reports]))]
    if node == "supervisor":
        return Request(state, system=SUPERVISOR, output_schema=ROUTE)
    return Request(state, system=WORKER)


def finished(route: str) -> bool:
    return bool(json.loads(route)["next"] == "FINISH")


class Unguarded:
    """The only edge out of the cycle is the supervisor's choice."""

    def run(self, task: str, model: Model, tools: Tools) -> Outcome:
        reports: list[str] = []
        while not finished(model.complete(request("supervisor", task, reports)).text):
            reports.append(model.complete(request("worker", task, reports)).text)
        return Outcome(done=True, partial=reports)


class Guarded:
    """Both nodes spend one budget. Progress is judged by the worker, since routes always repeat."""

    def run(self, task: str, model: Model, tools: Tools) -> Outcome:
        reports: list[str] = []
        try:
            with Budget(iterations=40) as budget:
                while True:
                    route = ask(model, request("supervisor", task, reports), budget).text
                    try:
                        if finished(route):
                            return Outcome(done=True, partial=reports)
                    except (ValueError, LookupError, TypeError):
                        budget.keep(route)
                        budget.stop(Reason.NO_ANSWER, "the supervisor named no route")
                    reports.append(ask(model, request("worker", task, reports), budget).text)
                    budget.observe(text=reports[-1])
        except Stopped as stop:
            return Outcome(done=False, reason=str(stop), partial=stop.partial)
