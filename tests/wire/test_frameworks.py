"""Frameworks read replies more strictly than SDKs do, and rebuild histories in their own way."""

import asyncio

import httpx2
import pytest
from wire.sdks import HOST, Server, body_of

from loopsim.messages import Message, Reply, StopReason, ToolCall, Usage
from loopsim.wire import HttpRequest

CALLS = tuple(ToolCall(f"call_{q}", "search", f'{{"q":"{q}"}}') for q in "ab")
each_mode = pytest.mark.parametrize("stream", [False, True])


def search(q: str) -> str:
    """Search."""
    return f"found {q}"


@pytest.fixture
def http():
    server = Server(Reply("Looking.", CALLS, StopReason.TOOL_CALLS, Usage(9, 9)), Reply("Done."))

    def send(request):
        reply = server(HttpRequest(request.method, str(request.url), {}, request.content))
        return httpx2.Response(reply.status, headers=reply.headers, content=body_of(reply))

    yield httpx2.AsyncClient(transport=httpx2.MockTransport(send))
    assert [call.rejection for call in server.calls] == [None, None]
    assert server.calls[1].request.messages[-1] == Message("tool", "found b", call_id="call_b")


@each_mode
@pytest.mark.parametrize("api", ["chat", "responses", "anthropic", "gemini"])
def test_pydantic_ai(http, api, stream):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models import anthropic, google, openai
    from pydantic_ai.providers import infer_provider_class

    model, provider = {
        "chat": (openai.OpenAIChatModel, "openai"),
        "responses": (openai.OpenAIResponsesModel, "openai"),
        "anthropic": (anthropic.AnthropicModel, "anthropic"),
        "gemini": (google.GoogleModel, "google"),
    }[api]
    provider = infer_provider_class(provider)(api_key="k", base_url=HOST, http_client=http)

    async def drain(_, events):
        async for _ in events:
            pass

    agent = pydantic_ai.Agent(model("m", provider=provider), tools=[search])
    run = agent.run("Go.", event_stream_handler=drain if stream else None)
    assert asyncio.run(run).output == "Done."


@each_mode
@pytest.mark.parametrize("responses", [False, True])
def test_langchain(http, responses, stream, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    model = pytest.importorskip("langchain_openai").ChatOpenAI(
        api_key="k",
        base_url=HOST,
        http_async_client=http,
        use_responses_api=responses,
        streaming=stream,
    )
    agent = pytest.importorskip("langchain.agents").create_agent(model, [search])
    assert asyncio.run(agent.ainvoke({"messages": ["Go."]}))["messages"][-1].text == "Done."


@each_mode
def test_openai_agents_with_server_side_history(http, stream, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    agents = pytest.importorskip("agents")
    from openai import AsyncOpenAI

    client = AsyncOpenAI(api_key="k", base_url=HOST, http_client=http)
    model = agents.OpenAIResponsesModel("m", client)
    agent = agents.Agent("a", model=model, tools=[agents.function_tool(search)])
    options = {
        "auto_previous_response_id": True,
        "run_config": agents.RunConfig(tracing_disabled=True),
    }

    async def run():
        if not stream:
            return await agents.Runner.run(agent, "Go.", **options)
        result = agents.Runner.run_streamed(agent, "Go.", **options)
        async for _ in result.stream_events():
            pass
        return result

    assert asyncio.run(run()).final_output == "Done."
