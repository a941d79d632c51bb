"""The real SDKs behind one small interface, joined to a handler by a mock transport."""

import json
from dataclasses import dataclass, field

import anthropic
import httpx2
import openai
from google import genai
from google.genai import types

from loopsim.wire import HttpRequest, Provider

HOST = "https://models.invalid"
SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}}, "required": ["q"]}
API_NAMES = ["chat", "responses", "anthropic", "gemini"]
MODES = ["whole", "stream"]
URLS = {
    "chat": f"{HOST}/v1/chat/completions",
    "responses": f"{HOST}/v1/responses",
    "anthropic": f"{HOST}/v1/messages",
    "gemini": f"{HOST}/v1/models/m:generateContent",
}


def post(url, body):
    return HttpRequest(
        "POST", url, {}, body if isinstance(body, bytes) else json.dumps(body).encode()
    )


def body_of(response):
    return b"".join(piece for _, piece in response.body)


def transport(handle):
    def send(request):
        http = HttpRequest(request.method, str(request.url), request.headers, request.read())
        response = handle(http)
        pieces = (piece for _, piece in response.body)
        return httpx2.Response(response.status, headers=response.headers, content=pieces)

    return httpx2.MockTransport(send)


class Server:
    """A provider that gives the answers in order, and keeps the calls."""

    def __init__(self, *answers, fault=None):
        self.provider, self.answers, self.fault, self.calls = Provider(), list(answers), fault, []

    def __call__(self, http):
        if side := self.provider.side_reply(http):
            return side
        call = self.provider.accept(http)
        self.calls.append(call)
        return self.provider.respond(call, call.rejection or self.answers.pop(0), fault=self.fault)


@dataclass
class Seen:
    """A reply as the SDK parsed it."""

    text: str
    calls: list  # of id, name and arguments
    label: str | None
    tokens: tuple | None
    raw: object = field(repr=False)


class Chat:
    def __init__(self, handle, key="k", **options):
        http = httpx2.Client(transport=transport(handle))
        self.client = openai.OpenAI(
            api_key=key, base_url=f"{HOST}/v1", http_client=http, max_retries=0, **options
        )
        self.history = []

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def options(self):
        function = {"name": "search", "parameters": SCHEMA}
        messages = [{"role": "system", "content": "Be brief."}, *self.history]
        tools = [{"type": "function", "function": function}]
        return {"model": "gpt-4o", "messages": messages, "tools": tools}

    def events(self):
        return self.client.chat.completions.create(**self.options(), stream=True)

    def ask(self, mode="whole"):
        completions = self.client.chat.completions
        if mode == "whole":
            raw = completions.create(**self.options())
        else:
            usage = {"include_usage": True}
            with completions.stream(**self.options(), stream_options=usage) as stream:
                raw = stream.until_done().current_completion_snapshot
        message, usage = raw.choices[0].message, raw.usage
        calls = [(c.id, c.function.name, c.function.arguments) for c in message.tool_calls or ()]
        tokens = usage and (usage.prompt_tokens, usage.completion_tokens)
        text = message.content or message.refusal or ""
        return Seen(text, calls, raw.choices[0].finish_reason, tokens, raw)

    def answer(self, seen, results):
        self.history.append(seen.raw.choices[0].message.model_dump(exclude_none=True))
        for (call_id, _, _), result in zip(seen.calls, results, strict=False):
            self.history.append({"role": "tool", "tool_call_id": call_id, "content": result})


class Responses(Chat):
    def options(self):
        tools = [{"type": "function", "name": "search", "parameters": SCHEMA}]
        return {
            "model": "gpt-4o",
            "instructions": "Be brief.",
            "input": self.history,
            "tools": tools,
        }

    def events(self):
        return self.client.responses.create(**self.options(), stream=True)

    def ask(self, mode="whole"):
        if mode == "whole":
            raw = self.client.responses.create(**self.options())
        else:
            with self.client.responses.stream(**self.options()) as stream:
                raw = list(stream)[-1].response
        calls = [(i.call_id, i.name, i.arguments) for i in raw.output if i.type == "function_call"]
        parts = [part for item in raw.output if item.type == "message" for part in item.content]
        text = "".join(part.refusal if part.type == "refusal" else part.text for part in parts)
        tokens = raw.usage and (raw.usage.input_tokens, raw.usage.output_tokens)
        label = raw.incomplete_details.reason if raw.incomplete_details else raw.status
        return Seen(text, calls, label, tokens, raw)

    def answer(self, seen, results):
        self.history += [item.model_dump(exclude_none=True) for item in seen.raw.output]
        for (call_id, _, _), result in zip(seen.calls, results, strict=False):
            self.history.append(
                {"type": "function_call_output", "call_id": call_id, "output": result}
            )


class Anthropic(Chat):
    def __init__(self, handle, key="k"):
        http = httpx2.Client(transport=transport(handle))
        self.client = anthropic.Anthropic(
            api_key=key, base_url=HOST, http_client=http, max_retries=0
        )
        self.history = []

    def options(self):
        return {
            "model": "claude-opus-5",
            "max_tokens": 100,
            "system": "Be brief.",
            "messages": self.history,
            "tools": [{"name": "search", "input_schema": SCHEMA}],
        }

    def events(self):
        return self.client.messages.create(**self.options(), stream=True)

    def ask(self, mode="whole"):
        if mode == "whole":
            raw = self.client.messages.create(**self.options())
        else:
            with self.client.messages.stream(**self.options()) as stream:
                raw = stream.get_final_message()
        calls = [(b.id, b.name, json.dumps(b.input)) for b in raw.content if b.type == "tool_use"]
        text = "".join(block.text for block in raw.content if block.type == "text")
        usage = raw.usage
        cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
        tokens = usage.input_tokens + cached, usage.output_tokens
        return Seen(text, calls, raw.stop_reason, tokens if any(tokens) else None, raw)

    def answer(self, seen, results):
        self.history.append({"role": "assistant", "content": seen.raw.content})
        blocks = [
            {"type": "tool_result", "tool_use_id": call_id, "content": result}
            for (call_id, _, _), result in zip(seen.calls, results, strict=False)
        ]
        self.history.append({"role": "user", "content": blocks})


class Gemini:
    def __init__(self, handle, key="k"):
        http = httpx2.Client(transport=transport(handle))
        options = types.HttpOptions(base_url=HOST, httpx_client=http)
        self.client = genai.Client(api_key=key, http_options=options)
        self.history = []

    def say(self, text):
        self.history.append({"role": "user", "parts": [{"text": text}]})

    def options(self):
        config = {
            "system_instruction": "Be brief.",
            "tools": [{"function_declarations": [{"name": "search", "parameters": SCHEMA}]}],
            "automatic_continuation": False,
            "automatic_function_calling": {"disable": True},
        }
        return {"model": "gemini-2.5-flash", "contents": self.history, "config": config}

    def events(self):
        return self.client.models.generate_content_stream(**self.options())

    def ask(self, mode="whole"):
        whole = self.client.models.generate_content
        chunks = [whole(**self.options())] if mode == "whole" else list(self.events())
        raw, usage = chunks[-1], chunks[-1].usage_metadata
        parts = [part for chunk in chunks for part in chunk.parts or ()]
        functions = [part.function_call for part in parts if part.function_call]
        calls = [(call.id, call.name, json.dumps(call.args)) for call in functions]
        text = "".join(part.text for part in parts if part.text and not part.thought)
        output = usage and (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        label = raw.candidates[0].finish_reason
        return Seen(
            text, calls, label and label.value, usage and (usage.prompt_token_count, output), raw
        )

    def answer(self, seen, results):
        self.history.append(seen.raw.candidates[0].content)
        parts = [
            {"function_response": {"name": name, "response": {"result": result}}}
            for (_, name, _), result in zip(seen.calls, results, strict=False)
        ]
        self.history.append({"role": "user", "parts": parts})


SDKS = {"chat": Chat, "responses": Responses, "anthropic": Anthropic, "gemini": Gemini}
STATUS_ERRORS = (openai.APIStatusError, anthropic.APIStatusError, genai.errors.APIError)


def connect(api, handle, task="Find it.", **options):
    sdk = SDKS[api](handle, **options)
    sdk.say(task)
    return sdk
