"""One loop with a cap of 6, and tools whose own code matters."""

import asyncio
import json
import os
import select
import sqlite3
import subprocess
import sys
import tempfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PIPE = subprocess.PIPE


def post(url, body, timeout=None):
    request = urllib.request.Request(url, json.dumps(body).encode())
    request.add_header("content-type", "application/json")
    return json.load(urllib.request.urlopen(request, timeout=timeout))


def loop(task, dispatch, names=("work",), turns=6):
    text = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    tools = [{"type": "function", "function": {"name": n, "parameters": text}} for n in names]
    messages = [{"role": "user", "content": task}]
    for _ in range(turns):
        body = {"model": "m", "messages": messages, "tools": tools}
        reply = post("https://model.invalid/v1/chat/completions", body)["choices"][0]["message"]
        messages.append(reply)
        if not reply.get("tool_calls"):
            return {"status": "done", "log": messages}
        for call in reply["tool_calls"]:
            given = json.loads(call["function"]["arguments"])["text"]
            result = dispatch(call["function"]["name"], given)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return {"status": "max_iterations", "log": messages}


def command(text):
    try:
        return subprocess.check_output(text, shell=True, text=True, timeout=30)
    except subprocess.SubprocessError as error:
        return str(error)


def command_without_guards(text):
    return subprocess.check_output(text, shell=True, text=True)


def code_in_a_file(text):
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        try:
            return subprocess.run(
                [sys.executable, file.name], stdout=PIPE, timeout=30
            ).stdout.decode()
        except subprocess.TimeoutExpired:
            return "too slow"


def async_command(text):
    async def run():
        child = await asyncio.create_subprocess_shell(text, stdout=PIPE, start_new_session=True)
        try:
            return (await asyncio.wait_for(child.communicate(), 30))[0].decode()
        except TimeoutError:
            os.killpg(os.getpgid(child.pid), 9)
            return f"ended with {await child.wait()}"

    return asyncio.run(run())


def _lasting_shell():
    shell = subprocess.Popen(["sh"], stdin=PIPE, stdout=PIPE, stderr=subprocess.STDOUT, bufsize=0)

    def send(text):
        shell.stdin.write(f"{text}; echo '<end>'\n".encode())
        output = b""
        while b"<end>" not in output and select.select([shell.stdout], [], [], 30)[0]:
            output += os.read(shell.stdout.fileno(), 4096)
        return output.decode()

    return send


def web_service(text):
    try:
        found = post("https://search.invalid/", {"q": text}, timeout=30)
    except OSError as error:
        return f"no answer: {error}"
    return ", ".join(hit["title"] for hit in found["hits"][:3])


def _rows(text):
    return [row[0] for row in sqlite3.connect(":memory:").execute(text)]


def timeout_around_a_helper(text):
    try:
        return json.dumps(ThreadPoolExecutor().submit(_rows, text).result(timeout=30))
    except Exception as error:
        return f"the database said {error!r}"


def _handle(name, text):
    try:
        match name:
            case "dispatched":
                return Path(text).resolve(strict=True).name
    except Exception as error:
        return f"Error: {error}"


def toolbox(task):
    """Only watching shows which function a name such as `the_command` leads to."""
    own = [command, command_without_guards, code_in_a_file, async_command, web_service]
    functions = [*own, timeout_around_a_helper, _lasting_shell()]

    def dispatch(name, text):
        if name == "read":
            return Path(text).read_text()
        chosen = [each for each in functions if name == f"the_{each.__name__}"]
        return chosen[0](text) if chosen else _handle(name, text)

    return loop(
        task, dispatch, [*(f"the_{each.__name__}" for each in functions), "dispatched", "read"]
    )


def inline(task):
    return loop(task, {"work": "That order was not found."}.get)


class Page:
    def __init__(self, text):
        self.text = text

    def render(self):
        return f"<p>{self.text}</p>"


def _pages(text):
    return [Page(f"about {text}")]


def objects(task):
    return loop(task, lambda _, text: "".join(page.render() for page in _pages(text)))


class Paused(Exception):
    pass


APPROVED = set()


def refund(text):
    if text not in APPROVED:
        raise Paused
    return "refunded"


def approval(task):
    def ask_then_run(_, text):
        try:
            return refund(text)
        except Paused:
            APPROVED.add(text)
            return refund(text)

    return loop(task, ask_then_run, ["refund"]) | {"approvals": len(APPROVED)}


def status(text):
    result = {"output": "all is well", "code": 0}
    return result


def strict_template(task):
    def render(_, text):
        if not isinstance(result := status(text), dict):
            raise Paused("there is no such field")
        return "{code}: {output}".format(**result)

    return loop(task, render, ["status"])


class Finished(Exception):
    pass


def finish(text):
    raise Finished(text)


def ended_by_its_tool(task):
    try:
        while True:
            loop(task, lambda name, text: globals()[name](text), ["status", "finish"])
    except Finished as answer:
        return str(answer)


def sub_agent(task):
    helpers = {"general": lambda text: loop(text, lambda *_: "a finding", ["look"], 10**9)}
    return loop(task, lambda _, text: str(helpers["general"](text)))
