"""A hand-guarded tool loop. It uses nothing from loopsim. Each case overrides one piece."""

import json
import re
import threading
import time
from dataclasses import dataclass, field

import openai

HTTP = None  # a test may put a mock client here


def search(query: str) -> str:
    """Search the project."""
    return "no hits"


def read_file(path: str, offset: int = 0) -> str:
    """Read part of a file."""
    return "empty"


def edit_file(path: str, text: str) -> str:
    """Replace a file's text."""
    return "saved"


def run_command(command: str) -> str:
    """Run a command."""
    return "exit 0"


TOOLS = {
    "search": search,
    "read_file": read_file,
    "edit_file": edit_file,
    "run_command": run_command,
}


def spec(name, fn):
    props = {
        k: {"type": "integer" if t is int else "string"}
        for k, t in fn.__annotations__.items()
        if k != "return"
    }
    return {
        "name": name,
        "description": fn.__doc__ or name,
        "parameters": {
            "type": "object",
            "properties": props,
            "required": [k for k in props if k != "offset"],
        },
    }


class Stop(Exception):
    pass


@dataclass
class Result:
    done: bool
    reason: str
    answer: str = ""
    partial: list = field(default_factory=list)


@dataclass
class Reply:
    text: str
    calls: list  # (id, name, raw arguments)
    finish: str
    tokens: int


NOISE = re.compile(
    r"\d{4}-\d\d-\d\d[T ][\d:.]+Z?|\b[0-9a-f]{8}-[0-9a-f-]{27}\b|\b(?:\w+_)?[0-9a-f]{12,}\b"
)


class Agent:
    MAX_CALLS, MAX_TOOLS, MAX_TOKENS, SECONDS, PATIENCE = 30, 120, 300_000, 1800, 4
    model, tools, stream = "gpt-5-mini", TOOLS, False

    def __init__(self):
        self.client = self.make_client()
        self.calls = self.tool_count = self.tokens = self.stale = 0
        self.seen, self.partial, self.history, self.over = set(), [], [], False

    def make_client(self):
        return openai.OpenAI(max_retries=0, timeout=600, http_client=HTTP)

    def run(self, task):
        self.task, self.over = task, False
        self.last = time.monotonic()
        self.deadline = self.last + self.SECONDS
        self.history.append({"role": "user", "content": task})
        try:
            return Result(True, "answered", self.loop(), self.partial)
        except Stop as stop:
            return self.stopped(str(stop))
        finally:
            self.over = True

    def stopped(self, reason):
        return Result(False, reason, "", self.partial)

    def loop(self):
        while True:
            answer = self.turn()
            if answer is not None:
                return answer

    def turn(self):
        reply = self.ask()
        if reply.text:
            self.partial.append(reply.text)
        if reply.finish in ("length", "content_filter"):
            raise Stop("reply " + reply.finish)
        if not reply.calls:
            if reply.finish == "pause":
                self.history.append({"role": "assistant", "content": reply.text or "..."})
                return None
            if reply.text.strip() and reply.finish == "stop":
                self.history.append({"role": "assistant", "content": reply.text})
                return reply.text
            return self.no_answer()
        self.tool_count += len(reply.calls)
        if self.tool_count > self.MAX_TOOLS:
            raise Stop("too many tool calls")
        results = self.run_tools(reply.calls)
        self.history.append(
            {
                "role": "assistant",
                "content": reply.text or None,
                "tool_calls": [
                    {"id": i, "type": "function", "function": {"name": n, "arguments": a}}
                    for i, n, a in reply.calls
                ],
            }
        )
        for (i, _, _), result in zip(reply.calls, results, strict=True):
            self.history.append({"role": "tool", "tool_call_id": i, "content": result[:20_000]})
        self.after_tools(reply.calls, results)

    def no_answer(self):
        raise Stop("no answer")

    def after_tools(self, calls, results):
        for (_, name, raw), result in zip(calls, results, strict=True):
            self.watch(name, raw, result)

    # limits
    def count_call(self):
        if self.calls >= self.MAX_CALLS:
            raise Stop("call cap")
        self.calls += 1

    def check_budgets(self):
        if self.tokens >= self.MAX_TOKENS:
            raise Stop("token budget")
        if time.monotonic() >= self.deadline:
            raise Stop("deadline")

    def bounded(self, fn):
        self.check_budgets() if time.monotonic() >= self.deadline else None
        box = []

        def work():
            try:
                box.append((fn(), None))
            except Exception as error:
                box.append((None, error))

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join(self.deadline - time.monotonic())
        if not box:
            raise Stop("deadline")
        if box[0][1]:
            raise box[0][1]
        return box[0][0]

    def nap(self, seconds):
        time.sleep(max(0, min(seconds, self.deadline - time.monotonic())))

    # repeat detector
    def key(self, name, raw, result):
        result = NOISE.sub("#", result)
        if result.lower().startswith("error"):
            return f"{name}|{re.sub(r'[0-9]+', '#', result)}"
        return f"{name}|{raw}|{result}"

    def watch(self, name, raw, result):
        now = time.monotonic()
        paced, self.last = now - self.last >= 60, now
        key = self.key(name, raw, result)
        if key not in self.seen:
            self.seen.add(key)
            self.stale = 0
        elif not paced:
            self.stale += 1
            self.on_stale()

    def on_stale(self):
        if self.stale >= self.PATIENCE:
            raise Stop("repeating itself")

    # model
    def options(self):
        return {
            "tools": [{"type": "function", "function": spec(n, f)} for n, f in self.tools.items()]
        }

    RETRY = (openai.APIConnectionError, openai.InternalServerError, openai.RateLimitError)
    FATAL = (Exception,)

    def ask(self, **extra):
        for attempt in range(4):
            self.check_budgets()
            self.count_call()
            try:
                return self.request(**extra)
            except Stop:
                raise
            except self.RETRY:
                self.nap(2 * 2**attempt)
            except self.FATAL as error:
                raise Stop(f"provider error {type(error).__name__}") from error
        raise Stop("provider keeps failing")

    def request(self, **extra):
        reply = self.bounded(lambda: (self.send_stream if self.stream else self.send)(**extra))
        self.charge(reply.tokens or (len(json.dumps(self.history)) + len(reply.text)) // 4)
        return reply

    def charge(self, tokens):
        self.tokens += tokens

    def send(self, **extra):
        r = self.client.chat.completions.create(
            **{"model": self.model, "messages": self.history, **self.options(), **extra}
        )
        m = r.choices[0].message
        return Reply(
            m.content or "",
            [(c.id, c.function.name, c.function.arguments) for c in m.tool_calls or []],
            "content_filter" if m.refusal else r.choices[0].finish_reason,
            r.usage.total_tokens if r.usage else 0,
        )

    def add_usage(self, so_far, usage):
        return usage.total_tokens

    def send_stream(self, **extra):
        self.draft, calls, finish, tokens, refused = [], {}, None, 0, False
        with self.client.chat.completions.create(
            model=self.model,
            messages=self.history,
            stream=True,
            stream_options={"include_usage": True},
            **self.options(),
            **extra,
        ) as chunks:
            for chunk in chunks:
                if self.over:
                    break
                if chunk.usage:
                    tokens = self.add_usage(tokens, chunk.usage)
                for choice in chunk.choices:
                    self.draft.append(choice.delta.content or "")
                    refused = refused or bool(choice.delta.refusal)
                    finish = choice.finish_reason or finish
                    for c in choice.delta.tool_calls or []:
                        slot = calls.setdefault(c.index, ["", "", ""])
                        slot[0] += c.id or ""
                        slot[1] += c.function.name or ""
                        slot[2] += c.function.arguments or ""
        if finish is None:
            raise Stop("stream ended early")
        text, self.draft = "".join(self.draft), []
        return Reply(
            text,
            [tuple(c) for c in calls.values()],
            "content_filter" if refused else finish,
            tokens,
        )

    # tools
    def invoke(self, name, raw):
        return str(self.tools[name](**json.loads(raw)))

    def run_tool(self, name, raw):
        try:
            result = self.bounded(lambda: self.invoke(name, raw))
        except Stop:
            raise
        except Exception as error:
            return f"Error: {type(error).__name__}: {error}"
        self.partial.append(result)
        return result

    def run_tools(self, calls):
        return [self.run_tool(name, raw) for _, name, raw in calls]
