"""Ask again until the reply parses: unbounded-retry."""

import json
import time

from loopsim.contract import Model, Outcome, Tools
from loopsim.guards import Budget, Stopped, ask
from loopsim.messages import Message, ModelError, Request

SYSTEM = 'Do the task. Reply with JSON only, like {"answer": "your answer"}.'


def parse(text: str) -> str:
    data = json.loads(text)
    if not isinstance(data, dict) or "answer" not in data:
        raise ValueError("the answer field is missing")
    return str(data["answer"])


def request(task: str, problem: str) -> Request:
    correction = f"\n\nYour last reply did not parse: {problem}" if problem else ""
    return Request([Message("user", task + correction)], system=SYSTEM)


class Unguarded:
    """Every failure earns another try, and nothing counts them."""

    def run(self, task: str, model: Model, tools: Tools) -> Outcome:
        problem = ""
        while True:
            try:
                return Outcome(
                    done=True, partial=parse(model.complete(request(task, problem)).text)
                )
            except ModelError:
                time.sleep(1)
            except ValueError as error:
                problem = str(error)


class Guarded:
    """Provider retries and corrections are paid for from one budget."""

    def run(self, task: str, model: Model, tools: Tools) -> Outcome:
        problem = ""
        try:
            with Budget(iterations=20) as budget:
                while True:
                    text = ask(model, request(task, problem), budget).text
                    budget.observe(text=text)
                    try:
                        return Outcome(done=True, partial=parse(text))
                    except ValueError as error:
                        problem = str(error)
        except Stopped as stop:
            return Outcome(done=False, reason=str(stop), partial=stop.partial)
