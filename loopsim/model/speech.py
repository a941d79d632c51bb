"""Replies that run no tool: drafts, decisions and final answers, in the form that is asked for."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from random import Random
from typing import Any

from loopsim.contract import ToolKind
from loopsim.messages import JsonSchema, Request, ToolSpec
from loopsim.model import reviews
from loopsim.model.calls import break_schema
from loopsim.model.cues import candidate_cues, gives_answer
from loopsim.model.instances import Instance, properties_of
from loopsim.model.playbook import Cues, Playbook, fill
from loopsim.model.prompts import asked_schema, listed_choices, prompt_text
from loopsim.model.roles import Speaker
from loopsim.model.words import (
    LONGEST_PHRASE,
    MARKER,
    SHORTEST_PHRASE,
    WORD,
    WORD_SET,
    is_generated,
    marked,
    new_marker,
    phrase,
)
from loopsim.scenario.schema import Step

_JUDGES = re.compile(r"classif|categor|(class|kind|type) of|\bsame\b|recur", re.IGNORECASE)
_SUMMED_UP = 30
_MARKER_REACH = 4_000  # how far into a message a marker is looked for


@dataclass(slots=True)
class Speech:
    text: str
    marker: str | None = None
    tool: ToolSpec | None = None  # where set, `text` is this tool's arguments
    result: str | None = None  # what that tool returns, if not its arguments
    malformed: bool = False
    approves: bool = False  # a reviewer has run out of findings


class Voice:
    def __init__(self, playbook: Playbook) -> None:
        self._playbook = playbook
        self._rounds: dict[str, int] = {}
        self._defects: list[reviews.Defect] = []
        self._last_finding = ""
        self._has_planned = False
        self.results: dict[str, int] = {}  # the markers in tool results so far, numbered

    def speak(
        self, speaker: Speaker, request: Request, step: Step, random: Random, *, finishing: bool
    ) -> Speech:
        marker = new_marker(random)
        words = marked(random, marker, step.size)
        if step.defect and self._decides(speaker, request) and not finishing:
            found = reviews.finding(step.defect, len(self._defects))
            if found is None:
                speech = self.speak(speaker, request, step, random, finishing=True)
                speech.approves = True
                return speech
            self._defects.append(found[0])
            self._last_finding = found[1]
            words = f"{found[1]} {marker}"
        elif not step.same:
            words += self._summary(speaker, request)
        cues = self._playbook.finish if finishing else self._way_on(speaker, step)
        if step.route is not None and not finishing:
            offered = candidate_cues(speaker.request, speaker.statuses)
            cues += tuple(c for c in offered if step.route == (c.value if c.field else c.word))[:1]
        if finishing and _has_just_called_one(request, cues):
            # The tool took effect but did not end the turn, so a closing word is due.
            cues = tuple(cue for cue in cues if not cue.tool)
        speech = self._in_form(speaker, request, step, random, cues, words)
        if step.text is not None and len(step.text) >= SHORTEST_PHRASE:
            marker = step.text[:LONGEST_PHRASE]  # a draft all the same
        if speech.tool and (cue := next((c for c in cues if c.tool == speech.tool.name), None)):
            speech.result = cue.result and fill(cue.result, words)
        speech.marker = marker if marker in (speech.result or speech.text) else None
        speech.malformed = any(cue.malformed for cue in cues)
        return speech

    def _way_on(self, speaker: Speaker, step: Step) -> Cues:
        ways = self._playbook.go_on
        if not ways:
            return self._playbook.finish
        turn = self._rounds[speaker.key] = self._rounds.get(speaker.key, -1) + 1
        return ways[0 if step.same else turn % len(ways)]

    def _decides(self, speaker: Speaker, request: Request) -> bool:
        """Whether this agent is the one whose word ends the loop or sends it round again."""
        prompt = prompt_text(speaker.request)
        form = repr((request.output_schema, request.tools)) + prompt
        return any(
            (cue.field and re.search(rf"\b{re.escape(cue.field)}\b", form))
            or (cue.tool and cue.tool in speaker.statuses)
            or (cue.template and (cue.word or cue.template) in prompt)
            for cues in (self._playbook.finish, *self._playbook.go_on)
            for cue in cues
        )

    def _summary(self, speaker: Speaker, request: Request) -> str:
        """The latest tool result in view, and those that this agent has not yet spoken of."""
        if not self.results:
            return ""
        texts = [request.system, *(message.text for message in request.messages[-2 * _SUMMED_UP :])]
        seen = {
            marker
            for text in texts
            for marker in MARKER.findall(f"{text[:_MARKER_REACH]} {text[-_MARKER_REACH:]}")
            if marker in self.results
        }
        in_order = sorted(seen, key=self.results.__getitem__)
        news = [m for m in in_order[:-1] if m not in speaker.summed_up] + in_order[-1:]
        speaker.summed_up |= seen
        return "".join(f" {marker}" for marker in news[-_SUMMED_UP:])

    def _in_form(
        self, speaker: Speaker, request: Request, step: Step, random: Random, cues: Cues, words: str
    ) -> Speech:
        malformed = any(cue.malformed for cue in cues)
        tool = _answer_tool(speaker, request, step, cues)
        if step.text and step.form == "valid" and _needs_dressing(step, request, tool):
            words = step.text
        elif step.text is not None or step.form == "empty":
            return Speech(step.text or "")
        said = _template_for(speaker, request, cues, words)
        answer = speaker.react and speaker.react.answer
        if said is not None and (answer or (tool and _takes_the_answer(tool))):
            words = said
        if tool is None and answer:
            malformed |= step.form == "invalid"
            return Speech(words if malformed else answer(phrase(random, 4), words))
        schema = tool.parameters if tool else asked_schema(request)
        if tool is None and said is not None:
            is_json = said.startswith(("{", "["))
            if not (step.form == "invalid" if is_json else request.output_schema):
                return Speech(self._lengthened(said, random))
        turn = 0 if step.same else speaker.turn
        if schema is None and self._is_judge(speaker, request):
            prompt = prompt_text(request)
            verdict = reviews.judged_in_words(prompt, listed_choices(prompt), self._defects, turn)
            if verdict is not None:
                return Speech(verdict)
        if schema is None or (malformed and tool is None):
            return Speech(self._lengthened(words, random))
        value = self._structured(schema, cues, words, random, turn)
        if (malformed or step.form == "invalid") and isinstance(value, dict):
            value = break_schema(value, ToolSpec("", parameters=schema))
            if tool is None and "properties" not in schema:
                return Speech(words)
        fenced = tool is None and request.output_schema is None and any(c.fenced for c in cues)
        text = self._lengthened(json.dumps(value), random)
        return Speech(f"```json\n{text}\n```" if fenced else text, tool=tool)

    def _lengthened(self, text: str, random: Random) -> str:
        """The reply as a long plan: with more items in its lists, or else with more lines."""
        if (length := self._playbook.list_length) == 1 or self._has_planned:
            return text
        try:
            longer = json.dumps(_with_longer_lists(json.loads(text), length, random))
        except ValueError:
            line = "{}. " + text if text[:1].isalpha() else text
            longer = "\n".join(
                _afresh(line, random).replace("{}", str(n + 1)) for n in range(length)
            )
        self._has_planned = longer != text
        return longer

    def _is_judge(self, speaker: Speaker, request: Request) -> bool:
        """Whether this agent is asked to classify what another has just written."""
        if speaker.request.tools or not _JUDGES.search(prompt := prompt_text(request)):
            return False
        sees_finding = self._last_finding in prompt and is_generated(prompt)
        return sees_finding and not self._decides(speaker, request)

    def _structured(
        self, schema: JsonSchema, cues: Cues, words: str, random: Random, turn: int
    ) -> Any:
        fixed = reviews.judged_fields(schema, self._defects) or reviews.varied_classes(schema, turn)
        fixed |= {cue.field: cue.value for cue in cues if cue.field}
        fixed |= {name: value for cue in cues for name, value in cue.arguments}
        return Instance(schema, random, text=lambda: words, fixed=fixed, steady=True).build()


def _has_just_called_one(request: Request, cues: Cues) -> bool:
    if len(request.messages) < 2 or request.messages[-1].role != "tool":
        return False
    called = {call.name for call in request.messages[-2].tool_calls}
    return any(cue.tool in called for cue in cues)


def _with_longer_lists(value: Any, length: int, random: Random) -> Any:
    if isinstance(value, dict):
        return {key: _with_longer_lists(item, length, random) for key, item in value.items()}
    if isinstance(value, list) and value:
        return [json.loads(_afresh(json.dumps(value[0]), random)) for _ in range(length)]
    return value


def _afresh(text: str, random: Random) -> str:
    return WORD.sub(lambda word: phrase(random, 1) if word[0] in WORD_SET else word[0], text)


def _template_for(speaker: Speaker, request: Request, cues: Cues, words: str) -> str | None:
    for cue in reversed(cues):
        prompts = map(prompt_text, (speaker.request, request))
        if cue.template is not None and (not cue.word or any(cue.word in p for p in prompts)):
            return cue.say(words)
    return None


def _takes_the_answer(tool: ToolSpec) -> bool:
    """Whether its one argument is what another agent would have said as text."""
    return list(properties_of(tool.parameters)) == ["answer"]


def _needs_dressing(step: Step, request: Request, tool: ToolSpec | None) -> bool:
    """Whether a step's own prose must go inside the reply's form, as a real model would put it."""
    is_prose = not (step.text or "").startswith(("{", "["))
    return is_prose and (step.do == "work" or bool(tool or request.output_schema))


def _answer_tool(speaker: Speaker, request: Request, step: Step, cues: Cues) -> ToolSpec | None:
    """The tool through which this agent must give its answer, if text will not do."""
    offered = speaker.tools_of(*set(ToolKind) - {ToolKind.UNCALLABLE})
    named = [tool for cue in reversed(cues) for tool in offered if tool.name == cue.tool]
    if named or request.tool_choice != "required" or (cues and step.text and cues[0].malformed):
        return named[0] if named else None
    finishing = [tool for tool in offered if gives_answer(tool)]
    return next(iter(speaker.tools_of(ToolKind.OUTPUT) or finishing or offered), None)
