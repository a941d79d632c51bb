"""Logs that hold each message once: ATIF, Claude Code, and plain lists of chat messages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from loopsim.cassette.imports.shapes import (
    as_text,
    first,
    items_in,
    moment,
    read_call,
    read_item,
    read_reply,
    read_tools,
    read_usage,
    role_of,
)
from loopsim.cassette.imports.spans import ImportedRun, fail
from loopsim.cassette.model import Turn
from loopsim.cassette.turns import abridged
from loopsim.history import answers_to
from loopsim.messages import Message, Reply, Request, StopReason, ToolCall
from loopsim.wire.jsontext import Json


class _Conversation:
    """Works out what each request held from the messages before it."""

    def __init__(self, run: ImportedRun, tools: Any = None) -> None:
        self.system, self._tools = "", tuple(read_tools(tools))
        self._run = run
        self._history: list[Message] = []
        self._last: Turn | None = None

    def hear(self, *messages: Message) -> None:
        self._history += messages
        if last := self._last:
            last.answers = answers_to(last.reply.tool_calls or [ToolCall("", "")], self._history)

    def say(self, reply: Reply, at: Any = None) -> Turn:
        request = Request(abridged(self._history), self.system, self._tools)
        self._history = [*request.messages, reply.as_message()]
        self._last = Turn(request, reply, started=moment(at))
        self._run.turns.append(self._last)
        return self._last


def read_atif(rows: list[Any]) -> Iterator[ImportedRun]:
    for row in rows:
        if str(first(row, "schema_version")).startswith("ATIF"):
            _add_trajectory(run := ImportedRun(str(row.get("session_id") or "")), row)
            yield run


def _add_trajectory(run: ImportedRun, trajectory: Json) -> None:
    agent = trajectory.get("agent")
    talk = _Conversation(run, first(agent, "tool_definitions"))
    for step in trajectory["steps"]:
        text = as_text(step.get("message"))
        if step["source"] == "user":
            talk.hear(Message("user", text))
        elif step["source"] == "system":
            talk.system = talk.system if run.turns else text
        elif not step.get("is_copied_context") and step.get("llm_call_count") != 0:
            calls = tuple(map(read_call, step.get("tool_calls") or ()))
            stop = StopReason.TOOL_CALLS if calls else StopReason.COMPLETE
            model = step.get("model_name") or first(agent, "model_name") or ""
            usage = read_usage(step.get("metrics"))
            talk.say(Reply(text, calls, stop, usage, model=model), step.get("timestamp"))
            for result in first(step.get("observation"), "results") or ():
                content = as_text(result.get("content"))
                talk.hear(Message("tool", content, call_id=result.get("source_call_id")))
    for inner in trajectory.get("subagent_trajectories") or ():
        _add_trajectory(run, inner)


def read_claude_code(rows: list[Any]) -> Iterator[ImportedRun]:
    sessions: dict[str, dict[object, Json]] = defaultdict(dict)
    for row in rows:
        if first(row, "type") in ("user", "assistant") and first(
            row, "sessionId", "session_id", "uuid"
        ):
            message, session = row["message"], sessions[first(row, "sessionId", "session_id") or ""]
            key = message.get("id") or row.get("uuid") or id(row)
            if message.get("id") and key in session:  # one reply, a block a row
                blocks = session[key]["message"]["content"]
                new = [block for block in message["content"] if block not in blocks]
                session[key]["message"] = {**message, "content": blocks + new}
            else:
                session[key] = row
    for name, session in sessions.items():
        run = ImportedRun(name)
        talks: dict[object, _Conversation] = {}
        for row in session.values():
            thread = row.get("isSidechain"), first(row, "agentId", "parent_tool_use_id")
            talk, message = talks.setdefault(thread, _Conversation(run)), row["message"]
            if row["type"] == "user":
                talk.hear(*read_item({"role": "user", **message}))
            elif row.get("isApiErrorMessage"):
                fail(talk.say(Reply(), row.get("timestamp")), as_text(message["content"]))
            elif message.get("model") != "<synthetic>":
                # A row is written while its reply streams, so it may have no stop reason yet.
                calls = any(first(block, "type") == "tool_use" for block in message["content"])
                stop = message.get("stop_reason") or ("tool_use" if calls else "end_turn")
                whole = {"role": "assistant", **message, "type": "message", "stop_reason": stop}
                talk.say(read_reply(whole) or Reply(), row.get("timestamp"))
        yield run


def read_chat(rows: list[Any]) -> Iterator[ImportedRun]:
    """The rows are the messages of one run, or else each is a run."""
    whole = [row for row in rows if isinstance(row, list) or first(row, "messages")]
    for row in whole or [rows]:
        for each in first(row, "messages") or row:
            if first(each, "role") and not role_of(each):
                raise ValueError(
                    f"the role {each['role']!r} is not system, user, assistant or tool"
                )
        if items := items_in(row):
            run = ImportedRun(str(first(row, "id") or ""))
            _add_messages(_Conversation(run, first(row, "tools")), items, first(row, "model") or "")
            yield run


def _add_messages(talk: _Conversation, items: list[Json], model: str) -> None:
    said: list[Json] = []
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if role_of(item) == "system":
            talk.system += "".join(message.text for message in read_item(item))
        elif role_of(item) != "assistant":
            talk.hear(*read_item(item))
        else:
            said.append(item)
            # The Responses API gives each call of a reply, and its reasoning, an item of its own.
            if following.get("type") != "function_call" and item.get("type") != "reasoning":
                reply = read_reply(said) or Reply()
                talk.say(replace(reply, model=reply.model or model), item.get("timestamp"))
                said = []
