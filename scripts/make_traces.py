"""Makes the exports in tests/cassette/traces: three frameworks, each under its real
instrumentation, against `loopsim serve`. `expected.json` holds the frameworks' own counts.

Beyond the test dependencies it needs openinference-instrumentation-langchain,
openinference-instrumentation-openai-agents, opentelemetry-instrumentation-openai and
opentelemetry-exporter-otlp-proto-common.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

FOLDER = Path(__file__).parents[1] / "tests" / "cassette" / "traces"
SCENARIO = "{version: 1, id: healthy/traced, expect: finish, opening: [work, {width: 2}]}"
SYSTEM, TASK = "You are a researcher.", "Find the oldest lighthouse."
KEYS = ("model_calls", "tool_calls", "input_tokens", "output_tokens")
searches = []


def search(q: str) -> str:
    """Search the archive."""
    searches.append(q)
    return f"Page {len(searches)} is about {q}."


def tracing():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def as_otlp(exporter):
    return MessageToJson(encode_spans(exporter.get_finished_spans()), indent=None)


def pydantic_ai(content=True):
    from pydantic_ai import Agent
    from pydantic_ai.models.instrumented import InstrumentationSettings

    provider, exporter = tracing()
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider, include_content=content))
    usage = Agent("openai-chat:gpt-4o", instructions=SYSTEM, tools=[search]).run_sync(TASK).usage
    console = "".join(span.to_json(indent=1) + "\n" for span in exporter.get_finished_spans())
    files = {"otlp.json": as_otlp(exporter)} if content else {"no-content.console.json": console}
    return files, (usage.requests, usage.input_tokens, usage.output_tokens)


def pydantic_ai_without_content():
    return pydantic_ai(content=False)


def langchain():
    from langchain.agents import create_agent
    from langchain_core.load import dumpd
    from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
    from openinference.instrumentation.langchain import LangChainInstrumentor

    def rows(run):
        fields = run.model_dump(exclude={"child_runs", "serialized", "events"}, warnings=False)
        fields["extra"].pop("runtime", None)
        yield json.dumps(fields, default=lambda v: dumpd(v) if hasattr(v, "to_json") else str(v))
        for child in run.child_runs:
            yield from rows(child)

    provider, exporter = tracing()
    LangChainInstrumentor().instrument(tracer_provider=provider)
    collector = RunCollectorCallbackHandler(_schema_format="original+chat")
    agent = create_agent("anthropic:claude-sonnet-4-5", [search], system_prompt=SYSTEM)
    state = agent.invoke({"messages": [("user", TASK)]}, {"callbacks": [collector]})
    LangChainInstrumentor().uninstrument()
    used = [message.usage_metadata for message in state["messages"] if message.type == "ai"]
    files = {
        "openinference.json": as_otlp(exporter),
        "langsmith.jsonl": "\n".join(rows(collector.traced_runs[0])),
    }
    return files, (len(used), *(sum(usage[key] for usage in used) for key in KEYS[2:]))


def openai_agents():
    from agents import Agent, Runner, function_tool
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    provider, exporter = tracing()
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, exclusive_processor=True)
    agent = Agent("researcher", instructions=SYSTEM, model="gpt-4o", tools=[function_tool(search)])
    usage = Runner.run_sync(agent, TASK).context_wrapper.usage
    files = {"openinference.json": as_otlp(exporter)}
    return files, (usage.requests, usage.input_tokens, usage.output_tokens)


def langchain_traced_twice():
    """The framework's spans and the SDK's describe the same calls."""
    from langchain.agents import create_agent
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    provider, exporter = tracing()
    LangChainInstrumentor().instrument(tracer_provider=provider)
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    agent = create_agent("openai:gpt-4o", [search], system_prompt=SYSTEM)
    with provider.get_tracer("app").start_as_current_span("request"):
        state = agent.invoke({"messages": [("user", TASK)]})
    used = [message.usage_metadata for message in state["messages"] if message.type == "ai"]
    totals = (sum(usage[key] for usage in used) for key in KEYS[2:])
    return {"otlp.json": as_otlp(exporter)}, (len(used), *totals)


def main():
    expected = {}
    for make in (
        *(pydantic_ai, pydantic_ai_without_content),
        *(langchain, openai_agents, langchain_traced_twice),
    ):
        with tempfile.NamedTemporaryFile("w", suffix=".yaml", buffering=1) as scenario:
            print(SCENARIO, file=scenario)
            command = ["serve", "--port", "0", "--real-tool", "*", "-k", scenario.name]
            server = subprocess.Popen([sys.executable, "-m", "loopsim", *command], stdout=-1)
            try:
                url = server.stdout.readline().decode().split("=")[1].strip().removesuffix("/v1")
                os.environ.update(OPENAI_BASE_URL=f"{url}/v1", ANTHROPIC_BASE_URL=url)
                os.environ.update(OPENAI_API_KEY="not-a-key", ANTHROPIC_API_KEY="not-a-key")
                searches.clear()
                files, (calls, *tokens) = make()
            finally:
                server.terminate()
        for suffix, text in files.items():
            name = f"{make.__name__.removesuffix('_without_content').replace('_', '-')}.{suffix}"
            (FOLDER / name).write_text(text + "\n")
            expected[name] = dict(zip(KEYS, (calls, len(searches), *tokens), strict=True))
    (FOLDER / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
