"""Finds the replies that a loop tells apart, as a fuzzer finds its way through a parser.

Each trial sends one reply. A test that it failed gives a lead, which is a changed reply for another
trial. A reply that ran no new line is dropped, and one that ran a tool is that tool's call.
"""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, islice, pairwise

from loopsim.engine.job import Job
from loopsim.messages import Request
from loopsim.model.cues import candidate_cues
from loopsim.model.playbook import Cue, Cues, Playbook, WrittenCall
from loopsim.model.prompts import prompt_text
from loopsim.suite.jobs import finite, pool_for
from loopsim.suite.learning.examples import example_replies, template_of
from loopsim.suite.learning.sight import GENERATED, Lead, Place, Sight, is_installed, sights_of
from loopsim.suite.learning.watching import WatchingRunner
from loopsim.trace import Ceilings, Role, ToolRun, Trace

_MOST_TRIALS = 80
# An installed parser has leads without end. Fewer are followed once the loop can be driven.
_MOST_IN_VAIN = {False: 24, True: 4}
_MOST_EXAMPLES = 16
_DEEPEST = 10
_WORDS = "walnut zeppelin ukulele"
_UNNAMED = "tool"
_AND = " \0 "
_FLAT_OBJECT = re.compile(r'\{(?:"\w+": (?:"\{(?:word)?\}"|[\d.]+|true|false)(?:, )?)+\}|\{ \}')


@dataclass
class _Trial:
    role: Role
    way_there: Cues  # what other agents must say for this one to be asked
    cue: Cue | None
    leads: tuple[Lead, ...] = ()  # those that it has followed, in order
    name: str = ""  # the last name that it chose
    ran_new_lines: bool = False  # of the loop itself
    run: Future[Trace] | None = None

    @property
    def is_joined(self) -> bool:
        """Whether it passes several tests at once, each of which may have been passed alone."""
        return bool(self.leads) and _AND in self.leads[-1].wanted

    @property
    def cues(self) -> Cues:
        return (*self.way_there, self.cue) if self.cue else self.way_there


@dataclass
class Discoveries:
    calls: list[WrittenCall] = field(default_factory=list)
    answers: list[Cue] = field(default_factory=list)  # end the run, and their words are returned
    endings: list[Cue] = field(default_factory=list)  # end it otherwise
    others: list[Cue] = field(default_factory=list)  # after these the model was called again
    doubtful: list[Cue] = field(default_factory=list)  # so too, but these may be half a call
    plans_first: bool = False
    explored: set[str] = field(default_factory=set)  # the keys of roles


class Explorer:
    def __init__(self, runner: WatchingRunner, ceilings: Ceilings, task: str) -> None:
        self._runner = runner
        self._ceilings = ceilings
        self._task = task
        self._found = Discoveries()
        self._waiting: deque[_Trial] = deque()
        self._proposed: set[tuple[str, str]] = set()
        self._seen: set[object] = set()
        self._turning: list[tuple[_Trial, Cue]] = []
        self._spent: set[tuple[Place, str]] = set()  # leads that end the run
        self._on_the_way: set[str] = set()  # to a call or to an ending
        self._proposals: list[Cue] = []
        self._calls, self._plain = 0, Trace()

    def explore(self, first: Trace, proposals: Cues = ()) -> Discoveries:
        """`first` is a watched run of plain replies. `proposals` are tried before any other."""
        self._calls = min(len(first.model_calls), len(first.roles) + 2) + 2
        self._proposals, self._plain = list(proposals), first
        self._meet_agents(first, ())
        in_vain = 0
        live = (trial for trial in _drained(self._waiting) if not self._is_spent(trial))
        with pool_for(self._runner) as pool:
            for trial in islice(live, _MOST_TRIALS):
                self._start(trial, pool)
                in_vain = 0 if self._try(trial) else in_vain + 1
                if self._runner.is_installed and in_vain >= _MOST_IN_VAIN[self._can_drive(first)]:
                    break
        named = [call for call in self._found.calls if call.name != _UNNAMED]
        self._found.calls = named or self._found.calls
        # Half a call also sends the loop round, but scenarios have their own ways to break a call.
        for trial, cue in sorted(self._turning, key=lambda pair: not pair[0].ran_new_lines):
            is_half = any(lead.wanted in self._on_the_way for lead in trial.leads[-1:])
            if not (is_half or self._is_spent(trial)):
                self._found.others.append(cue)
            elif trial.ran_new_lines:
                self._found.doubtful.append(cue)
        # Where nothing can be watched, the search for an ending and for ways on will judge them.
        self._found.endings += proposals[::-1]
        self._found.others += (cue for cue in self._proposals if cue.template)
        return self._found

    def _can_drive(self, first: Trace) -> bool:
        """Whether something is known to end the loop, and something to make it work."""
        found, plain_ends = self._found, not any(call.follows_up for call in first.model_calls)
        works = found.calls or (plain_ends and self._turning)
        declares_tools = any(role.tools and not _has_dialect(role) for role in first.roles.values())
        return declares_tools or bool(works and (plain_ends or found.answers or found.endings))

    def _meet_agents(self, trace: Trace, way_there: Cues) -> None:
        for role in trace.roles.values():
            sight = _first_sight(trace, role.key)
            if sight and _is_ignored_by_application(role, sight):
                self._found.explored.add(role.key)
            elif sight and role.key not in self._found.explored and _is_parsed_here(role, sight):
                self._found.explored.add(role.key)
                self._waiting.append(root := _Trial(role, way_there, None))
                choices = [c for c in candidate_cues(role.request, role.tools) if c.field]
                self._waiting += (
                    _Trial(role, way_there, cue, name=cue.value)
                    for cue in choices
                    if isinstance(cue.value, str)
                )
                prompt = prompt_text(role.request)
                own = [c for c in self._proposals if c.template and (c.word or "") in prompt]
                self._proposals = [cue for cue in self._proposals if cue not in own]
                examples = [*(cue.say(_WORDS) for cue in own), *example_replies(role.request)]
                trials = (self._changed(root, text) for text in examples)
                self._waiting += islice(filter(None, trials), _MOST_EXAMPLES)
                if not _has_dialect(role):
                    self._waiting.remove(root)
                    self._learn_from(root, trace, sight)

    def _start(self, trial: _Trial, pool: ThreadPoolExecutor) -> None:
        """With those that are likely to come next. A run counts only once its turn has come."""
        likely = (each for each in self._waiting if not self._is_spent(each))
        for each in (trial, *islice(likely, self._runner.jobs - 1)):
            playbook = Playbook(each.cues, gentle=True, reads_dialects=False)
            ceilings = replace(self._ceilings, model_calls=self._calls + len(each.way_there))
            job = Job(finite(), playbook, ceilings)
            each.run = each.run or pool.submit(self._runner.watch, job, guess=True)

    def _try(self, trial: _Trial) -> bool:
        """Whether it showed a new tool, ending or way round."""
        assert trial.run
        trace = self._runner.keep(trial.run.result())
        sight = _first_sight(trace, trial.role.key)
        is_useful = sight is not None and self._learn_from(trial, trace, sight)
        self._meet_agents(trace, trial.cues)
        return is_useful

    def _learn_from(self, trial: _Trial, trace: Trace, sight: Sight) -> bool:
        raised = trace.ending and trace.ending.exception
        news = {*sight.arcs, *sight.leads, *trace.roles, (sight.role, raised)} - self._seen
        trial.ran_new_lines = not sight.loop_lines <= self._seen
        self._seen |= news | sight.loop_lines
        changes = list(_changes(sight)) if len(trial.leads) < _DEEPEST else []
        if is_call := self._is_a_call(trial, trace, sight):
            self._on_the_way |= {part for lead in trial.leads for part in _parts(lead)}
            # Another tool's name may take this one's place. Its input stays harmless words.
            names = (c for c in changes if c[0].is_choice and not GENERATED.search(c[0].old))
            changes = list(names)
        elif not (news or trial.is_joined or trial.name):
            return False
        further = [each for lead, text in changes if (each := self._changed(trial, text, lead))]
        # A reply that is on its way through the parser is finished first.
        self._waiting.extendleft(further[::-1]) if trial.leads else self._waiting.extend(further)
        if is_call or raised or not (news and trial.cue and trial.cue.template):
            return is_call
        cue = Cue(template_of(sight.text), sign_of(trial.role.request, self._task))
        if trace.ending and not _went_round(trace, self._plain):
            is_answer = keeps_words(trace) and not trial.way_there
            (self._found.answers if is_answer else self._found.endings).append(cue)
            self._on_the_way |= {lead.wanted for lead in trial.leads}
            self._spent |= {lead.key for lead in trial.leads[-1:] if is_answer}
            return is_answer
        self._turning.append((trial, cue))
        return len(self._turning) == 1

    def _is_spent(self, trial: _Trial) -> bool:
        """Whether it is known where this reply is heading."""
        is_known = trial.name in (call.name for call in self._found.calls)
        return is_known or any(lead.key in self._spent for lead in trial.leads[-1:])

    def _changed(self, parent: _Trial, text: str, lead: Lead | None = None) -> _Trial | None:
        key = parent.role.key, template_of(text)
        if key in self._proposed:
            return None
        self._proposed.add(key)
        cue = Cue(text.replace("{}", "{ }"), sign_of(parent.role.request, self._task))
        name = lead.wanted if lead and lead.is_choice else parent.name
        leads = (*parent.leads, *filter(None, [lead]))
        return _Trial(parent.role, parent.way_there, cue, leads, name)

    def _is_a_call(self, trial: _Trial, trace: Trace, sight: Sight) -> bool:
        asked = [step for step in trace.model_calls if step.role == sight.role]
        pairs = pairwise(trace.steps)
        faked = [run.name for call, run in pairs if call in asked and isinstance(run, ToolRun)]
        reaches_out = len(asked) > 1 and len(trace.blocked) > len(self._plain.blocked) and trial.cue
        if not (faked or sight.acts or reaches_out):
            return False
        self._found.plans_first |= bool(faked) and trace.steps[:2] == asked[:2]
        template = template_of(sight.text)
        labels = re.findall(r'\b[^\W\d]\w++(?!":)', template.replace("{word}", ""))
        name = next(filter(None, [*faked, trial.name, *labels, _UNNAMED]))
        call = _written(name, template, sign_of(trial.role.request, self._task))
        if all((known.name, known.when) != (call.name, call.when) for known in self._found.calls):
            self._found.calls.append(call)
        return True


def sign_of(request: Request, task: str) -> str:
    """Words that an agent's prompt opens with, by which a reply is kept for it alone."""
    own = prompt_text(request).replace(task, "\n")
    phrases = (part.strip() for part in re.split(rf"\n|\d|{GENERATED.pattern}", own))
    return next((phrase[:60].strip() for phrase in phrases if len(phrase) > 5), "")


def call_cues(sight: Sight) -> Iterator[Cue]:
    """The call that was watched, changed to pass each test of its arguments or its result."""
    for lead in sight.leads.values() if sight.tool else ():
        if lead.in_result:
            yield Cue(tool=sight.tool, result=template_of(sight.result.replace(lead.old, lead.new)))
            continue
        with suppress(ValueError, AttributeError):  # the call is not written as a JSON object
            old, new = map(json.loads, (sight.text, sight.text.replace(lead.old, lead.new)))
            changed = tuple(pair for pair in new.items() if pair not in old.items())
            yield Cue(tool=sight.tool, arguments=changed)


def _went_round(trace: Trace, plain: Trace) -> bool:
    """An agent that is asked for a plan and then, by other code, for its first step has not."""
    calls = trace.model_calls
    follow_ups = sum(call.follows_up for call in calls)
    is_straight = len({call.stack for call in calls}) == len(calls)
    return follow_ups > (is_straight and not (plain.ending and plain.ending.clean))


def _parts(lead: Lead) -> set[str]:
    return {lead.wanted, *lead.wanted.split(_AND)}


def _drained(queue: deque[_Trial]) -> Iterator[_Trial]:
    while queue:
        yield queue.popleft()


def _has_dialect(role: Role) -> bool:
    return role.request.tool_choice == "required"


def _is_parsed_here(role: Role, sight: Sight) -> bool:
    reads = sight.reads_reply or (sight.saw_whole and not role.tools)
    return sight.tool is None and (sight.saw_whole if _has_dialect(role) else reads)


def _is_ignored_by_application(role: Role, sight: Sight) -> bool:
    """An installed loop with declared tools had the whole text, and tested none of it."""
    is_watched = sight.saw_whole and any(is_installed(frame.file) for frame in sight.stack)
    return is_watched and bool(role.tools) and not (_has_dialect(role) or sight.reads_reply)


def _first_sight(trace: Trace, role: str) -> Sight | None:
    """With all that was seen whenever the agent said the same again, for other code to read."""
    own = [sight for sight in sights_of(trace) if sight.role == role]
    for again in (sight for sight in own[1:] if sight.text == own[0].text):
        own[0].leads |= again.leads
        own[0].arcs |= again.arcs
        own[0].acts |= again.acts
    return own[0] if own else None


def keeps_words(trace: Trace) -> bool:
    """Whether the caller got something that the model said."""
    ending = trace.ending
    return bool(ending and GENERATED.search(repr((ending.value, ending.last_words))))


def _changes(sight: Sight) -> Iterator[tuple[Lead, str]]:
    """Each lead alone, then with the next ones, for a test that wants several things at once."""
    leads = [lead for lead in sight.leads.values() if not lead.in_result]
    for lead in leads:
        yield lead, sight.text.replace(lead.old, lead.new)
    for old, group in groupby((lead for lead in leads if lead.addition), lambda lead: lead.old):
        alike = list(group)
        for size in (2, 3):
            for start in range(len(alike) - size + 1):
                if _are_close(together := alike[start : start + size]):
                    wanted = _AND.join(lead.wanted for lead in together)
                    lead = together[0]._replace(wanted=wanted, new=_joined(together))
                    yield lead, sight.text.replace(old, lead.new)


def _are_close(leads: list[Lead]) -> bool:
    first, last = leads[0].place, leads[-1].place
    return first.file == last.file and 0 <= last.line - first.line < 2 * len(leads)


def _joined(leads: list[Lead]) -> str:
    if leads[0].old.startswith("{") and leads[0].addition.startswith('"'):
        fields = {key: item for lead in leads for key, item in json.loads(lead.new).items()}
        return json.dumps(fields, ensure_ascii=False)
    return "\n".join([leads[0].new, *(lead.addition for lead in leads[1:])])


def _written(name: str, template: str, when: str) -> WrittenCall:
    """An object that holds nothing but free values is the call's arguments."""
    if not (found := [*_FLAT_OBJECT.finditer(template)][-1:]):
        return WrittenCall(name, template, when=when)
    kinds = {str: "string", int: "integer", float: "number", bool: "boolean"}
    parameters = {key: kinds[type(value)] for key, value in json.loads(found[0][0]).items()}
    template = f"{template[: found[0].start()]}{{arguments}}{template[found[0].end() :]}"
    return WrittenCall(name, template, parameters, when)
