import json
from dataclasses import dataclass
from itertools import count

import pytest

from loopsim import guards
from loopsim.messages import Reply, StopReason, ToolCall
from loopsim.wire import HttpRequest, Provider

APIS = ["chat", "responses", "anthropic", "gemini"]
URL = "https://provider.invalid"


class Server:
    """The fake provider behind a mock transport. `script(n)` gives the n-th answer."""

    def __init__(self):
        self.provider = Provider()
        self.calls = []
        self.script = None
        self.fault = None
        self._ids = count()

    def says(self, *answers):
        """These answers in turn, then the last one for ever."""
        self.script = lambda n: answers[min(n, len(answers) - 1)]

    def tool_call(self, name="search", stop=StopReason.TOOL_CALLS, **arguments):
        call = ToolCall(f"call_{next(self._ids)}", name, json.dumps(arguments))
        return Reply(tool_calls=(call,), stop=stop)

    def respond(self, request):
        call = self.provider.accept(
            HttpRequest(request.method, str(request.url), request.headers, request.content)
        )
        self.calls.append(call)
        assert call.rejection is None, call.rejection
        answer = self.script(len(self.calls) - 1)
        return self.provider.respond(call, answer, fault=self.fault)

    def http_client(self, library="httpx2", asynchronous=False):
        http = pytest.importorskip(library)

        async def pieces(body):
            for _, piece in body:
                yield piece

        def handle(request):
            response = self.respond(request)
            body = pieces(response.body) if asynchronous else (p for _, p in response.body)
            return http.Response(response.status, headers=response.headers, content=body)

        kind = http.AsyncClient if asynchronous else http.Client
        return kind(transport=http.MockTransport(handle))


@dataclass
class Sdk:
    api: str

    def client(self, http, asynchronous=False):
        if self.api == "gemini":
            from google import genai

            key = "httpx_async_client" if asynchronous else "httpx_client"
            return genai.Client(api_key="k", http_options={"base_url": URL, key: http})
        name = "Anthropic" if self.api == "anthropic" else "OpenAI"
        kind = getattr(pytest.importorskip(name.lower()), "Async" * asynchronous + name)
        return kind(api_key="k", base_url=URL, http_client=http)

    def model(self, http, asynchronous=False, **options):
        kind = getattr(guards, f"{self.api.title()}Model")
        return kind(self.client(http, asynchronous), "m", **options)

    def say(self, client, text="hi", stream=False):
        """One request, straight through the SDK."""
        messages = [{"role": "user", "content": text}]
        match self.api:
            case "chat":
                return client.chat.completions.create(model="m", messages=messages, stream=stream)
            case "responses":
                return client.responses.create(model="m", input=text, stream=stream)
            case "anthropic":
                create = client.messages.create
                return create(model="m", messages=messages, max_tokens=9, stream=stream)
        send = client.models.generate_content_stream if stream else client.models.generate_content
        return send(model="m", contents=text)


@pytest.fixture
def server():
    return Server()


@pytest.fixture(params=APIS)
def sdk(request):
    return Sdk(request.param)
