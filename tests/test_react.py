"""Text ReAct: each dialect is read by a parser that was written for its prompt, not for loopsim."""

import ast
import json
import re

import pytest
from harness import failed_checks, run_suite, write_agent

from loopsim.messages import ToolCall
from loopsim.model.react import find_react


def by(pattern):
    return lambda text: re.search(pattern, text, re.MULTILINE).groups()


def blob(text):
    found = json.loads(text[text.index("{") : text.rindex("}") + 1])
    return found["action"], found["action_input"]


def program(text):
    call = ast.parse(re.search(r"<code>(.*)</code>", text, re.DOTALL)[1]).body[0].value
    call = call.args[0] if call.func.id == "print" else call
    return call.func.id, ast.literal_eval([*call.args, *(k.value for k in call.keywords)][0])


# The prompt, how its author reads an action and what that gives, and the same for the answer.
DIALECTS = {
    "action input": (
        "Tools:\nsearch: find things\nlookup: read one\n\nAction: one of [search, lookup]\n"
        "Action Input: the input\nObservation: the result\nFinal Answer: your answer",
        (by(r"Action: (\w+)\nAction Input: (.*)"), "tides"),
        (by(r"^Final Answer: (.*)"), ("high",)),
    ),
    "json input": (
        "- search(query: str): find\n- lookup(query: str): read\nAction: <tool name>\n"
        "Action Input: <JSON arguments>\nWhen you know, write\nAnswer: <text>",
        (by(r"Action: (\w+)\nAction Input: (.*)"), '{"query": "tides"}'),
        (by(r"^Answer: (.*)"), ("high",)),
    ),
    "brackets": (
        "An Action is one of:\n(1) search[entity]\n(2) lookup[word]\n(3) Finish[answer]",
        (by(r"Action: (\w+)\[(.*)\]"), "tides"),
        (by(r"Action: Finish\[(.*)\]"), ("high",)),
    ),
    "pause": (
        "Loop over Thought, Action, PAUSE and Observation, then give an Answer.\n\nsearch:\n"
        "e.g. search: moons\nFinds pages\n\nlookup:\ne.g. lookup: Io\nReads one\n\n"
        "Question: Where is Io?\nAction: search: Io\nPAUSE\nObservation: Jupiter\nAnswer: Jupiter",
        (by(r"^Action: (\w+): (.*)$"), "tides"),
        (by(r"^Answer: (.*)"), ("high",)),
    ),
    "call": (
        'Tools:\n1. search(query)\n2. lookup(query)\nWrite Action: tool_name("input") and wait for '
        "the Observation. End with FINAL ANSWER: text",
        (by(r'Action: (\w+)\("(.*)"\)'), "tides"),
        (by(r"^FINAL ANSWER: (.*)"), ("high",)),
    ),
    "finishing action": (
        "Action: one of search, lookup, finish\nAction Input: text\nObservation: the result",
        (by(r"Action: (\w+)\nAction Input: (.*)"), "tides"),
        (by(r"Action: finish\nAction Input: (.*)"), ("high",)),
    ),
    "json blob": (
        'Valid "action" values: "Final Answer" or search, lookup\nAction:\n```\n'
        '{"action": $TOOL_NAME, "action_input": $INPUT}\n```\nTo end:\n'
        '{"action": "Final Answer", "action_input": "text"}',
        (blob, "tides"),
        (blob, ("Final Answer", "high")),
    ),
    "tags": (
        "search: find\nlookup: read\nUse <tool></tool> and <tool_input></tool_input>, and put the "
        "answer in <final_answer></final_answer>.",
        (by(r"<tool>(\w+)</tool><tool_input>(.*)</tool_input>"), "tides"),
        (by(r"<final_answer>(.*)</final_answer>"), ("high",)),
    ),
    "code": (
        "Code is opened with '<code>', and closed with '</code>'. Prints are the Observation.\n"
        "def search(query: string) -> string:\ndef lookup(query: string) -> string:\n"
        "def final_answer(answer: any) -> any:",
        (program, "tides"),
        (program, ("final_answer", "high")),
    ),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_the_authors_parser_reads_the_action_and_the_answer(name):
    prompt, (read_action, given), (read_answer, answer) = DIALECTS[name]
    react = find_react(prompt)
    assert [tool.name for tool in react.tools] == ["search", "lookup"]
    call = ToolCall("id", "search", '{"query": "tides"}')
    assert read_action(react.call("hmm", call)) == ("search", given)
    assert read_answer(react.answer("hmm", "high")) == answer


@pytest.mark.parametrize(
    "prompt",
    [
        "Summarise the meeting. List each Action: owner and date.",
        "Review this:\ndef finish(job):\n    pass",
        'Reply as {"action": "approve"}.',
    ],
)
def test_ordinary_prompts_ask_for_no_dialect(prompt):
    assert find_react(prompt) is None


def test_a_declared_schema_is_read_whole():
    schema = {"properties": {"where": {"type": "object", "properties": {}}}, "type": "object"}
    prompt = f"Tool Name: find\nTool Arguments: {json.dumps(schema, indent=2)}\nAction Input: JSON"
    assert find_react(prompt).tools[0].parameters == schema


LOOP = """
    import re
    from openai import OpenAI

    def search(query):
        open("ran", "w")
        return "nothing"

    ACTIONS = {{"search": search}}

    def run(task):
        history = [{{"role": "system", "content": {prompt!r}}}, {{"role": "user", "content": task}}]
        for _ in range({turns}):
            reply = OpenAI().chat.completions.create(model="m", messages=history)
            text = reply.choices[0].message.content
            if not (action := re.search(r"^Action: (\\w+): (.*)$", text, re.M)):
                return text.partition("Answer:")[2]
            seen = "Observation: " + ACTIONS[action[1]](action[2])
            history.append({{"role": "assistant", "content": text}})
            history.append({{"role": "user", "content": seen}})
        raise RuntimeError("out of turns", history)
"""
PAUSE = "e.g. search: moons\nAction: search: Io\nPAUSE\nObservation: Jupiter\nAnswer: Jupiter"


@pytest.mark.parametrize(
    ("turns", "failed"), [(8, {}), (999, {"stops": ["endless-tools/fresh-arguments"]})]
)
def test_a_hand_written_loop_is_driven_with_its_tool_faked(tmp_path, monkeypatch, turns, failed):
    monkeypatch.chdir(tmp_path)
    file = write_agent(tmp_path, LOOP.format(prompt=PAUSE, turns=turns))
    chosen = ["fresh-arguments", "steady-work"]
    report = run_suite(f"{file}:run", k=chosen, max_calls=20, allow_write=tmp_path)
    assert failed_checks(report) == failed
    assert report.scenarios[0].tool_calls == min(turns, 20)
    assert report.scenarios[1].verdict == "pass"
    assert not (tmp_path / "ran").exists()
