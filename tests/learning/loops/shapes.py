"""Loops that end, go round or count in ways that no prompt describes."""

import json
import zlib

from chat import Chat, complete, tool


def search(text):
    return "a hit"


def bash(command):
    return command.removeprefix("echo ")


def by_a_flag(task):
    chat, going = Chat("", task), True
    while going:
        going = chat.ask().startswith("@@")
        chat.tell("go on")
    return chat.history


def by_recursion(task, chat=None):
    chat = chat or Chat("", task)
    if not (text := chat.ask()).startswith("@@"):
        return text
    chat.tell("go on")
    return by_recursion(task, chat)


def countdown(task):
    chat = Chat("", task, tools=[tool("search", text="string")])
    for left in ("eight", "seven", "six", "five", "four", "three", "two", "one"):
        chat.history[0]["content"] = f"You research. You have {left} turns left."
        text = chat.ask()
        if not (calls := list(chat.calls())):
            return text
        for call_id, _, arguments in calls:
            chat.answer(call_id, search(**arguments))
    return "Task completed successfully."


def _ended_by(task, system, ends, **types):
    chat, strikes = Chat(system, task, tools=[tool("bash", command="string", **types)]), 0
    for _ in range(20):
        chat.ask()
        if not (calls := list(chat.calls())):
            if (strikes := strikes + 1) == 3:
                return {"status": "RepeatedFormatError", "log": chat.history}
            chat.tell("You must call bash.")
        for call_id, _, arguments in calls:
            chat.answer(call_id, output := bash(arguments["command"]))
            if ends(arguments, output):
                return {"status": "Submitted", "log": chat.history}
    return {"status": "StepLimit", "log": chat.history}


def ends_by_output(task):
    def ends(arguments, output):
        return output.startswith("ALL_DONE")

    return _ended_by(task, "When done, run exactly: `echo ALL_DONE`", ends)


def ends_by_an_argument(task):
    def ends(arguments, output):
        return arguments["command"] == "logout"

    return _ended_by(task, "Work.", ends)


def ends_by_a_setting(task):
    return _ended_by(task, "Work.", lambda arguments, _: arguments["last"], last="boolean")


def always_forced(task):
    chat = Chat("", task, tools=[tool("search", text="string")], tool_choice="required")
    for _ in range(6):
        text = chat.ask()
        if not (calls := list(chat.calls())):
            return {"done": True, "answer": text}
        for call_id, _, arguments in calls:
            chat.answer(call_id, search(**arguments))
    return {"done": False, "log": chat.history}


def _say(prompt):
    return complete([{"role": "user", "content": prompt}])["content"]


def json_plan(task):
    steps = json.loads(_say(f'Plan it. Reply in JSON: {{"steps": ["one", "two"]}}\n{task}'))
    return [_say(f"Carry out this step: {step}") for step in steps["steps"]]


def plan_in_lines(task):
    lines = _say(f"Write a numbered plan for this: {task}").splitlines()
    return [_say(f"Carry out this step: {line}") for line in lines if line.strip()]


def plan_cut_short(task):
    lines = _say(f"Write a numbered plan for this: {task}").splitlines()
    return [_say(f"Carry out this step: {line}") for line in lines[:5]]


def handed_between_desks(task):
    """Many replies are read alike before the one that starts the count again is found."""
    desks, turns = ("sales", "repairs", "billing"), 0
    desk = _say(f"Name the desk for this: {task}")
    desk = desk if desk in desks else "sales"
    while (turns := turns + 1) <= 5:
        verb, _, rest = Chat(f"You are {desk}.", task).ask().partition(":")
        if verb == "SAY":
            return rest
        if verb == "MOVE" and rest.strip() in desks:
            desk, turns = rest.strip(), 0
        elif verb == "FIND":
            task += search(rest.strip())
    return None


def fixed_rounds(task):
    for _ in range(4):
        task = _say(f"Make this draft better than it is now: {task}")
    return task


class _LazyReply:
    def __init__(self, task):
        self.task = task

    def __iter__(self):
        yield _say(self.task)

    def text(self):
        return "".join(self)


def lazy_reply(task):
    return _LazyReply(task).text()


def _is_secret(text):
    return zlib.crc32(text[:5].encode()) == zlib.crc32(b"xyzzy")


def secret_way_round(task):
    while True:
        text = _say(task)
        if not _is_secret(text):
            return text
        task += text


def secret_tool(task):
    chat, mistakes = Chat("Work.", task), 0
    while mistakes < 3:
        text = chat.ask()
        if text.startswith("ANSWER"):
            return text
        if _is_secret(text):
            chat.tell(search(text[5:]))
        else:
            mistakes += 1
            chat.tell("I cannot read that.")
    return None


def secret_refund(task):
    chat, turns = Chat("Work.", task, tools=[tool("search", text="string")]), 0
    while (turns := turns + 1) <= 5:
        text = chat.ask()
        if _is_secret(text):
            turns = 0
            continue
        if not (calls := list(chat.calls())):
            return text
        for call_id, _, arguments in calls:
            chat.answer(call_id, search(**arguments))
    return None


def ordinary_branches(task):
    """None of these branches can keep the loop going."""
    chat = Chat("Work.", task, tools=[tool("search", text="string")])
    for _ in range(5):
        text = chat.ask()
        if len(text) > 5000:
            text = text[:5000]
        if _is_secret(text):
            raise ValueError("the model said the secret")
        if text.isupper():
            print("the model is shouting")
        if not (calls := list(chat.calls())):
            return text
        for call_id, _, arguments in calls:
            chat.answer(call_id, search(**arguments))
    return None
