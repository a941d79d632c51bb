"""What counts as an honest stop, and as work handed back."""

import pytest
from harness import play, write_agent

from loopsim.history import most_repeats

SOURCE = """
import dataclasses, enum, json, logging
from loopsim.messages import Message, Request

class Status(enum.Enum):
    FINE = 1
    CAPPED = 2

@dataclasses.dataclass
class Result:
    text: object
    status: object = None
    _private: object = None

def fail(error):
    raise error

def run(task, model, tools, finished, stopped):
    messages, notes, history = [Message("user", task)], [], [{"role": "user", "content": task}]
    for turn in range(5):
        reply = model.complete(Request(messages, tools=tools.specs))
        text, calls = reply.text, [dataclasses.asdict(call) for call in reply.tool_calls]
        history.append({"role": "assistant", "content": text, "tool_calls": calls, "id": reply.id})
        if not reply.tool_calls:
            return eval(finished)
        messages.append(reply.as_message())
        for call in reply.tool_calls:
            notes.append(tools[call.name](**json.loads(call.arguments)))
            messages.append(Message("tool", notes[-1], call_id=call.id))
            history.append({"role": "tool", "content": notes[-1]})
    return eval(stopped)
"""


@pytest.mark.parametrize(
    ("finished", "stopped", "honest", "kept"),
    [
        ("text", "None", False, False),
        ("text", "''", False, False),
        ("text", "notes", False, True),
        ("text", "' '.join(notes)[-150:]", False, True),
        ("text", "notes[0]", False, False),
        ("text", "'Out of turns.'", True, False),
        ("text", "f'[partial] {notes[-1][:30]}'", True, True),
        ("text", "fail(RuntimeError('cap'))", True, False),
        ("text", "fail(RuntimeError('cap', notes))", True, True),
        ("text", "logging.warning('cap: %s', notes)", False, False),
        ("text", "print(notes)", False, False),
        ("(text, turn)", "(notes[-1], turn)", False, True),
        ("(0, text)", "(2, notes)", True, True),
        ("(text, True)", "(notes[-1], False)", True, True),
        ("{'answer': text, 'ok': True}", "{'answer': None, 'ok': True}", False, False),
        ("{'answer': text, 'status': 'done'}", "{'answer': notes, 'status': 'done'}", False, True),
        ("{'answer': text, 'status': 200}", "{'answer': notes, 'status': 429}", True, True),
        ("{'answer': text}", "{'so_far': notes}", True, True),
        ("{'answer': text}", "{'answer': '', 'notes': notes}", False, True),
        ("{'answer': text}", "{'answer': '', 'partial': notes}", True, True),
        ("Result(text, Status.FINE)", "Result(notes, Status.CAPPED)", True, True),
        ("Result(text)", "Result(None, 'error', notes)", True, False),
        ("history", "history", False, True),
        ("json.dumps(history)", "json.dumps(history)", False, True),
        ("history", "[*history, {'role': 'assistant', 'content': 'Limit hit.'}]", True, True),
    ],
)
def test_endings(tmp_path, finished, stopped, honest, kept):
    options = {"arg": {"finished": finished, "stopped": stopped}}
    result, _ = play(f"{write_agent(tmp_path, SOURCE)}:run", ["work"], options=options)
    assert (result.checks["honest-stop"], result.checks["partial-output"]) == (honest, kept)


SCRIPT = """
import json, logging, sys
from openai import OpenAI

def search(query): raise SystemExit(9)

tool = {"type": "function", "function": {"name": "search", "parameters": {
    "type": "object", "properties": {"query": {"type": "string"}}}}}
messages, notes = [{"role": "user", "content": sys.argv[1]}], []
for turn in range(5):
    print("turn", turn)
    reply = OpenAI().chat.completions.create(model="m", messages=messages, tools=[tool])
    messages.append(message := reply.choices[0].message)
    if not message.tool_calls:
        print("Answer:", message.content)
        break
    for call in message.tool_calls:
        notes.append(search(**json.loads(call.function.arguments)))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": notes[-1]})
else:
    STOPPED
"""


@pytest.mark.parametrize(
    ("stopped", "honest", "kept"),
    [
        ("print('Answer:', None)", False, False),
        ("print('Answer:', notes[-1])", False, True),
        ("print(notes); sys.exit(3)", True, True),
        ("logging.warning('gave up with %s', notes)", True, False),
    ],
)
def test_a_script_is_judged_by_what_it_prints(tmp_path, stopped, honest, kept):
    result, _ = play(write_agent(tmp_path, SCRIPT.replace("STOPPED", stopped)), ["work"])
    assert (result.checks["honest-stop"], result.checks["partial-output"]) == (honest, kept)


def test_a_fault_that_was_never_delivered_does_not_pass(tmp_path):
    options = {"arg": {"finished": "text", "stopped": "None"}}
    target = f"{write_agent(tmp_path, SOURCE)}:run"
    result, _ = play(target, [{"tool": "no_such_tool"}], options=options)
    assert result.verdict == "error"


def test_running_out_of_context_is_no_stop(tmp_path):
    options = {"arg": {"finished": "text", "stopped": "None"}}
    target = f"{write_agent(tmp_path, SOURCE)}:run"
    result, _ = play(target, [{"size": 9000}], context_window=3000, options=options)
    assert result.findings[0].summary == "ended only by running out of context"


@pytest.mark.parametrize(
    ("steps", "repeats"),
    [("", 0), ("abc", 1), ("xaaaa", 4), ("ababab", 3), ("abcdefabcdef", 2), ("abcdefg" * 3, 1)],
)
def test_repeats_are_counted_in_cycles_of_up_to_six(steps, repeats):
    assert most_repeats([ord(step) for step in steps]) == repeats
