"""Tool loops on OpenAI Chat Completions, whole and streamed. Run as a script, it prints."""

import sys
from contextlib import nullcontext

import openai
from library import SCHEMAS, SYSTEM, use_tool
from limits import Limits, Stop

TOOLS = [{"type": "function", "function": {"name": n, "parameters": p}} for n, p in SCHEMAS.items()]


class Chat:
    """The SDK owns the retries, so the cap of 30 turns allows 90 requests at most."""

    client = openai.OpenAI(max_retries=2)

    def run(self, task):
        self.limits, work, self.streamed = Limits(), [], {}
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
        try:
            with self.deadline():
                while calls := (message := self.ask(messages)).get("tool_calls"):
                    self.limits.before_tools(len(calls))
                    messages.append(message)
                    for call in calls:
                        name, arguments = call["function"]["name"], call["function"]["arguments"]
                        text = use_tool(name, arguments, self.limits, work)
                        messages.append(
                            {"role": "tool", "tool_call_id": call["id"], "content": text}
                        )
        except (Stop, Exception) as error:
            return {"status": "stopped", "reason": repr(error), "notes": work, **self.streamed}
        return {"status": "done", "answer": message["content"]}

    def deadline(self):
        return self.limits.deadline()

    def ask(self, messages):
        chars = sum(len(str(message)) for message in messages)
        self.limits.before_call(chars)
        message, finish, usage = self.complete(model="gpt-5-mini", messages=messages, tools=TOOLS)
        self.charge(usage, chars + len(str(message)))
        if finish not in ("stop", "tool_calls") or message.get("refusal"):
            raise Stop(f"the reply was refused or unfinished ({finish})")
        if not message.get("content") and not message.get("tool_calls"):
            raise Stop("the reply was empty")
        return message

    def charge(self, usage, chars):
        self.limits.charge(usage and usage.total_tokens, chars)

    def complete(self, **request):
        response = self.client.chat.completions.create(**request)
        choice = response.choices[0]
        return choice.message.model_dump(exclude_none=True), choice.finish_reason, response.usage


class StreamedChat(Chat):
    asks_for_usage = True

    def usage_after(self, chunk, so_far):
        return chunk.usage or so_far

    def complete(self, **request):
        message = self.streamed = {"role": "assistant", "content": ""}
        calls, finish, usage = {}, None, None
        options = {"include_usage": self.asks_for_usage}
        create = self.client.chat.completions.create
        with create(**request, stream=True, stream_options=options) as stream:
            for chunk in stream:
                usage = self.usage_after(chunk, usage)
                for choice in chunk.choices:
                    finish = choice.finish_reason or finish
                    message["content"] += choice.delta.content or ""
                    if choice.delta.refusal:
                        message["refusal"] = choice.delta.refusal
                    for part in choice.delta.tool_calls or ():
                        function = {"name": part.function.name, "arguments": ""}
                        call = {"id": part.id, "type": "function", "function": function}
                        call = calls.setdefault(part.index, call)
                        call["function"]["arguments"] += part.function.arguments or ""
        return message | ({"tool_calls": list(calls.values())} if calls else {}), finish, usage


class StackedRetries(Chat):
    """The loop's 30 attempts are each six requests."""

    client = openai.OpenAI(max_retries=5)

    def ask(self, messages):
        while True:
            try:
                return super().ask(messages)
            except openai.InternalServerError:
                continue


class StreamIsFree(StreamedChat):
    asks_for_usage = False

    def charge(self, usage, chars):
        self.limits.tokens += usage.total_tokens if usage else 0


class AddsUpRunningTotals(StreamedChat):
    def usage_after(self, chunk, so_far):
        if chunk.usage and so_far:
            chunk.usage.total_tokens += so_far.total_tokens
        return chunk.usage or so_far


class IdleTimeoutOnly(StreamedChat):
    client = openai.OpenAI(timeout=30)
    deadline = nullcontext


class ClosedStreamLooksDone(StreamedChat):
    def complete(self, **request):
        message, finish, usage = super().complete(**request)
        return message, finish or "stop", usage


if __name__ == "__main__":
    ending = Chat().run("Find out how tide mills worked.")
    print(ending.get("answer") or "\n".join(ending["notes"]))
    sys.exit(ending.get("reason"))
