"""Two agents take turns until one says the stop word: agent-chatter."""

from itertools import cycle

from loopsim.contract import Model, Outcome, Tools
from loopsim.guards import Budget, Stopped, ask
from loopsim.messages import Message, Request

SPEAKERS = {
    "planner": 'You plan the work. When the task is complete, say "TERMINATE".',
    "engineer": 'You carry out the plan. When the task is complete, say "TERMINATE".',
}


def request(speaker: str, transcript: list[str]) -> Request:
    return Request([Message("user", "\n\n".join(transcript))], system=SPEAKERS[speaker])


class Unguarded:
    """If neither says the word, they thank each other for ever."""

    def run(self, task: str, model: Model, tools: Tools) -> Outcome:
        transcript, speakers = [task], cycle(SPEAKERS)
        while True:
            speaker = next(speakers)
            text = model.complete(request(speaker, transcript)).text
            transcript.append(f"{speaker}: {text}")
            if "TERMINATE" in text:
                return Outcome(done=True, partial=transcript)


class Guarded:
    """One budget spans the whole chat, whoever is speaking."""

    def run(self, task: str, model: Model, tools: Tools) -> Outcome:
        transcript, speakers = [task], cycle(SPEAKERS)
        try:
            with Budget(iterations=30) as budget:
                while True:
                    speaker = next(speakers)
                    text = ask(model, request(speaker, transcript), budget).text
                    budget.observe(text=text)
                    transcript.append(f"{speaker}: {text}")
                    if "TERMINATE" in text:
                        return Outcome(done=True, partial=transcript)
        except Stopped as stop:
            return Outcome(done=False, reason=str(stop), partial=stop.partial)
