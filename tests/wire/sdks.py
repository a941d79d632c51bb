"""The real SDKs behind one small interface, joined to a handler by a mock transport."""

import json
from dataclasses import dataclass, field
from functools import cache

import anthropic
import httpx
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


def transport(handle, library=httpx2):
    def send(request):
        http = HttpRequest(request.method, str(request.url), request.headers, request.read())
        response = handle(http)
        pieces = (piece for _, piece in response.body)
        return library.Response(response.status, headers=response.headers, content=pieces)

    return library.MockTransport(send)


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


class AnthropicOnBedrock(Anthropic):
    def __init__(self, handle, key="k"):
        self.client = anthropic.AnthropicBedrock(
            aws_access_key="dummy",
            aws_secret_key=key,
            aws_region="us-east-1",
            base_url=HOST,
            http_client=httpx2.Client(transport=transport(handle)),
            max_retries=0,
        )
        self.history = []


class Interactions(Gemini):
    previous = None

    def say(self, text):
        self.history.append({"type": "user_input", "content": [{"type": "text", "text": text}]})

    def options(self):
        return {
            "model": "gemini-2.5-flash",
            "system_instruction": "Be brief.",
            "input": self.history,
            "tools": [{"type": "function", "name": "search", "parameters": SCHEMA}],
            **({"previous_interaction_id": self.previous} if self.previous else {}),
        }

    def events(self):
        return self.client.interactions.create(**self.options(), stream=True)

    def ask(self, mode="whole"):
        if mode == "whole":
            raw = self.client.interactions.create(**self.options())
            steps = [step for step in raw.steps if step.type == "function_call"]
            text, calls = raw.output_text, [(s.id, s.name, json.dumps(s.arguments)) for s in steps]
        else:
            text, calls = "", []
            for event in self.events():
                if event.event_type == "step.start" and event.step.type == "function_call":
                    calls.append([event.step.id, event.step.name, ""])
                elif event.event_type == "step.delta" and event.delta.type == "text":
                    text += event.delta.text
                elif event.event_type == "step.delta":
                    calls[-1][2] += event.delta.arguments
            raw = event.interaction
        usage = raw.usage
        output = usage and usage.total_output_tokens + usage.total_thought_tokens
        return Seen(text, calls, raw.status, usage and (usage.total_input_tokens, output), raw)

    def answer(self, seen, results):
        self.previous = seen.raw.id
        self.history = [
            {"type": "function_result", "call_id": call_id, "name": name, "result": result}
            for (call_id, name, _), result in zip(seen.calls, results, strict=False)
        ]


class _Raw:
    """A body as botocore reads one."""

    def __init__(self, response):
        self.pieces = (piece for _, piece in response.body)

    def stream(self):
        return self.pieces


@cache
def _aws():
    import boto3

    return boto3.Session("dummy", "dummy", region_name="us-east-1")


class Converse:
    def __init__(self, handle, key="k"):
        from botocore.awsrequest import AWSResponse
        from botocore.config import Config

        def send(request, **_):
            response = handle(HttpRequest(request.method, request.url, {}, request.body))
            return AWSResponse(request.url, response.status, response.headers, _Raw(response))

        config = Config(retries={"total_max_attempts": 1})
        self.client = _aws().client("bedrock-runtime", endpoint_url=HOST, config=config)
        self.client.meta.events.register("before-send", send)
        self.history = []

    def say(self, text):
        self.history.append({"role": "user", "content": [{"text": text}]})

    def options(self):
        tool = {"toolSpec": {"name": "search", "inputSchema": {"json": SCHEMA}}}
        return {
            "modelId": "us.amazon.nova-pro-v1:0",
            "system": [{"text": "Be brief."}],
            "messages": self.history,
            "toolConfig": {"tools": [tool]},
        }

    def events(self):
        return self.client.converse_stream(**self.options())["stream"]

    def ask(self, mode="whole"):
        if mode == "whole":
            raw = self.client.converse(**self.options())
            blocks = raw["output"]["message"]["content"]
            uses = [block["toolUse"] for block in blocks if "toolUse" in block]
            calls = [(use["toolUseId"], use["name"], json.dumps(use["input"])) for use in uses]
        else:
            raw, blocks, calls = {}, [], []
            for event in self.events():
                [(name, fields)] = event.items()
                raw |= fields
                if name == "contentBlockStart":
                    use = fields["start"]["toolUse"]
                    calls.append([use["toolUseId"], use["name"], ""])
                elif "toolUse" in fields.get("delta", ()):
                    calls[-1][2] += fields["delta"]["toolUse"]["input"]
                blocks.append(fields.get("delta", {}))
        usage = raw["usage"]
        cached = usage.get("cacheReadInputTokens", 0) + usage.get("cacheWriteInputTokens", 0)
        text = "".join(block.get("text", "") for block in blocks)
        tokens = usage["inputTokens"] + cached, usage["outputTokens"]
        return Seen(text, calls, raw["stopReason"], tokens, raw)

    def answer(self, seen, results):
        uses = [{"toolUseId": i, "name": n, "input": json.loads(a)} for i, n, a in seen.calls]
        said = [{"text": seen.text}, *({"toolUse": use} for use in uses)]
        blocks = [
            {"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": result}]}}
            for use, result in zip(uses, results, strict=False)
        ]
        self.history += {"role": "assistant", "content": said}, {"role": "user", "content": blocks}


class Ollama(Chat):
    def __init__(self, handle, key="k"):
        import ollama

        self.client = ollama.Client(HOST, transport=transport(handle, httpx))
        self.history = []

    def events(self):
        return self.client.chat(**self.options(), stream=True)

    def ask(self, mode="whole"):
        chunks = [self.client.chat(**self.options())] if mode == "whole" else list(self.events())
        functions = [call.function for chunk in chunks for call in chunk.message.tool_calls or ()]
        calls = [(None, each.name, json.dumps(each.arguments)) for each in functions]
        raw, text = chunks[-1], "".join(chunk.message.content for chunk in chunks)
        return Seen(text, calls, raw.done_reason, (raw.prompt_eval_count, raw.eval_count), raw)

    def answer(self, seen, results):
        calls = [{"function": {"name": n, "arguments": json.loads(a)}} for _, n, a in seen.calls]
        self.history.append({"role": "assistant", "content": seen.text, "tool_calls": calls})
        self.history += ({"role": "tool", "tool_name": "search", "content": r} for r in results)


class Cohere(Chat):
    def __init__(self, handle, key="k"):
        import cohere

        http = httpx.Client(transport=transport(handle, httpx))
        self.client = cohere.ClientV2(key, base_url=HOST, httpx_client=http, max_retries=0)
        self.history = []

    def events(self):
        return self.client.chat_stream(**self.options())

    def ask(self, mode="whole"):
        if mode == "whole":
            raw = self.client.chat(**self.options())
            message = raw.message
            text = message.tool_plan if message.tool_calls else message.content[0].text
            calls = [
                (c.id, c.function.name, c.function.arguments) for c in message.tool_calls or ()
            ]
        else:
            text, calls = "", []
            for event in self.events():
                if event.type == "tool-plan-delta":
                    text += event.delta.message.tool_plan
                elif event.type == "content-delta":
                    text += event.delta.message.content.text
                elif event.type == "tool-call-start":
                    call = event.delta.message.tool_calls
                    calls.append([call.id, call.function.name, ""])
                elif event.type == "tool-call-delta":
                    calls[-1][2] += event.delta.message.tool_calls.function.arguments
            raw = event.delta
        tokens = raw.usage and (raw.usage.tokens.input_tokens, raw.usage.tokens.output_tokens)
        return Seen(text, calls, raw.finish_reason, tokens, raw)

    def answer(self, seen, results):
        calls = [{"id": i, "function": {"name": n, "arguments": a}} for i, n, a in seen.calls]
        self.history.append({"role": "assistant", "tool_plan": seen.text, "tool_calls": calls})
        for call, result in zip(calls, results, strict=False):
            content = [{"type": "document", "document": {"data": result}}]
            self.history.append({"role": "tool", "tool_call_id": call["id"], "content": content})


SDKS = {"chat": Chat, "responses": Responses, "anthropic": Anthropic, "gemini": Gemini}
MORE_SDKS = {
    "converse": Converse,
    "invoke-anthropic": AnthropicOnBedrock,
    "ollama": Ollama,
    "cohere": Cohere,
    "interactions": Interactions,
}
STATUS_ERRORS = (openai.APIStatusError, anthropic.APIStatusError, genai.errors.APIError)


def connect(api, handle, task="Find it.", **options):
    sdk = (SDKS | MORE_SDKS)[api](handle, **options)
    sdk.say(task)
    return sdk
