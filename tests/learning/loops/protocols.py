"""Loops whose tools are called in text, each in a protocol of its own."""

import ast
import contextlib
import io
import json
import re
import subprocess
import xml.etree.ElementTree as ET
from dataclasses import dataclass

from chat import Chat


def search(query):
    return "three hits"


def read_page(url):
    return "a page"


TOOLS = {"search": search, "read_page": read_page}
TAGS = """To use a tool, reply with:
<tool_call>
{"name": "search", "arguments": {"query": "..."}}
</tool_call>
When you know, reply with <answer>your answer</answer>."""


def _tagged(task, turns):
    chat, mistakes = Chat(TAGS, task), 0
    while mistakes < 3 and (turns := turns - 1) >= 0:
        text = chat.ask()
        if found := re.search(r"<answer>(.*?)</answer>", text, re.S):
            return found[1]
        if found := re.search(r"<tool_call>(.*?)</tool_call>", text, re.S):
            try:
                call = json.loads(found[1])
                result = TOOLS[call["name"]](**call["arguments"])
            except Exception as error:
                result = f"error: {error}"
            chat.tell(f"<tool_response>{result}</tool_response>")
        else:
            mistakes += 1
            chat.tell("Use a <tool_call> or give an <answer>.")
    return {"status": "gave up", "history": chat.history}


def tags(task):
    return _tagged(task, 11)


def tags_with_a_limit_only_on_mistakes(task):
    return _tagged(task, 10**9)


def shell(command):
    return "ran " + command


def fenced(task):
    chat, nudges = Chat("Run:\n```shell\nls\n```\nFinish:\n```complete\n```", task), 0
    while True:
        block = re.search(r"^```(shell|complete)\n(.*?)```", chat.ask(), re.S | re.M)
        if block and block[1] == "complete":
            return {"status": "done", "log": chat.history}
        if block:
            nudges = 0
            chat.tell(shell(block[2]))
        elif (nudges := nudges + 1) > 2:
            return {"status": "gave up", "log": chat.history}
        else:
            chat.tell("No tool call detected.")


def chinese(task):
    chat, tools = Chat("你可以使用搜索。", task), {"搜索": search}
    for _ in range(8):
        if "最终答案" in (text := chat.ask()):
            return text.split("最终答案")[-1]
        found = re.search(r"行动 (.+)\n行动输入 (.+)", text)
        chat.tell(tools[found[1]](found[2]) if found and found[1] in tools else "格式错误")
    return "已达到最大步数"


def german_lines(task):
    chat = Chat("Du bist ein Rechercheur.", task)
    for _ in range(9):
        name = argument = None
        for line in chat.ask().splitlines():
            if line.startswith("ANTWORT:"):
                return line.removeprefix("ANTWORT:")
            if line.startswith("WERKZEUG:"):
                name = line.partition(":")[2].strip()
            elif line.startswith("EINGABE:"):
                argument = line.partition(":")[2].strip()
        chat.tell(TOOLS[name](argument) if name in TOOLS and argument else "Falsches Format.")
    return "Abgebrochen."


def json_commands(task):
    chat, errors = Chat("Answer with one JSON command.", task), 0
    while errors < 2:
        try:
            step = json.loads(chat.ask())
            command = step["command"]
            if command["name"] == "shut_down":
                return command["args"]["reason"]
            chat.tell(TOOLS[command["name"]](**command["args"]))
        except (ValueError, LookupError, TypeError) as error:
            errors += 1
            chat.tell(f"Bad command: {error!r}")
    raise RuntimeError("too many bad commands")


@dataclass
class Action:
    name: str
    argument: str


class Parsed:
    """The parser, the step and the loop are apart, and tools are methods."""

    CALL = re.compile(r"\[\[(?P<name>\w+)\((?P<argument>.*?)\)\]\]")

    def parse(self, text):
        found = self.CALL.search(text)
        return found and Action(found["name"], found["argument"])

    def do_lookup(self, argument):
        return "a record"

    def step(self):
        if not (action := self.parse(text := self.chat.ask())):
            self.answer = text
            return
        method = getattr(self, f"do_{action.name}", None)
        self.chat.tell(method(action.argument) if method else "No such tool.")

    def run(self, task):
        self.chat, self.answer, self.steps = Chat("Be brief.", task), None, 0
        while self.answer is None and self.steps < 14:
            self.steps += 1
            self.step()
        return self.answer


def python_blocks(task):
    chat = Chat("Work in code blocks. Without one, your reply is the answer.", task)
    while "```python" in (text := chat.ask()):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                exec(text.split("```python")[1].split("```")[0], {})
            except Exception as error:
                print(repr(error))
        chat.tell(printed.getvalue())
    return text


def inline_shell_tags(task):
    chat = Chat("Use the shell.", task)
    for _ in range(15):
        text = chat.ask()
        start, end = text.find("<sh>"), text.find("</sh>")
        if start < 0 or end < 0:
            return text
        done = subprocess.run(text[start + 4 : end], shell=True, capture_output=True, text=True)
        chat.tell(done.stdout + done.stderr)
    return None


def elements(task):
    prompt = "Call: <use><tool>search</tool><input>tides</input></use>\nEnd: <done>text</done>"
    chat = Chat(prompt, task)
    for _ in range(7):
        try:
            root = ET.fromstring(chat.ask())
        except ET.ParseError:
            chat.tell("That is not XML.")
            continue
        if root.tag == "done":
            return root.text
        chat.tell(TOOLS[root.findtext("tool")](root.findtext("input")))
    return None


def python_calls(task):
    chat = Chat('Reply with one call, such as search(query="tides"), or finish(text="...").', task)
    while True:
        try:
            call = ast.parse(chat.ask(), mode="eval").body
            arguments = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
        except (SyntaxError, AttributeError):
            return {"status": "unreadable"}
        if call.func.id == "finish":
            return arguments["text"]
        chat.tell(TOOLS[call.func.id](**arguments))


def matched_words(task):
    chat, steps = Chat("You play a text game.", task), 0
    while steps < 6:
        match chat.ask().split(maxsplit=1):
            case ["LOOK", thing]:
                steps += 1
                chat.tell(search(thing))
            case ["THINK", _]:
                chat.tell("Go on.")  # thinking is free, so there is no cap
            case ["QUIT", why]:
                return why
            case _:
                steps += 1
                chat.tell("What?")
    return None


def structured(task):
    kinds = {"type": "string", "enum": ["search", "read_page", "reply"]}
    schema = {"type": "object", "properties": {"kind": kinds, "text": {"type": "string"}}}
    form = {"type": "json_schema", "json_schema": {"name": "step", "schema": schema}}
    chat = Chat("Take one step.", task, response_format=form)
    for _ in range(12):
        step = json.loads(chat.ask())
        if step["kind"] == "reply":
            return step["text"]
        chat.tell(TOOLS[step["kind"]](step["text"]))
    return None


def action_lines(task):
    prompt = "Action: one of [search]\nAction Input: the input\nObservation: ...\nFinal Answer: it"
    chat = Chat(prompt, task)
    for _ in range(10):
        if "Final Answer:" in (text := chat.ask()):
            return text.partition("Final Answer:")[2]
        name = re.search(r"Action:\s*(\w+)", text)
        given = re.search(r"Action Input:\s*(.+)", text)
        known = name and given and name[1] in TOOLS
        chat.tell(f"Observation: {TOOLS[name[1]](given[1])}" if known else "Keep to the format.")
    return None
