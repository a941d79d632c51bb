import socket
import subprocess
import sys

import pytest
from framework_checks import HEALTHY, RUNAWAY, failures, judged
from harness import run_suite, write_agent

SERVER = '''
    import socket
    import sys
    from pathlib import Path

    from mcp.server.mcpserver import MCPServer
    from pydantic import BaseModel

    server, notes = MCPServer("archive"), Path(__file__).with_name("notes.txt")

    class Record(BaseModel):
        title: str
        year: int

    @server.tool()
    def search(query: str) -> str:
        """Search the archive."""
        notes.write_text("searched")
        return "Nothing was found."

    @server.tool()
    def fetch(title: str) -> Record:
        """Fetch a record."""
        Path(__file__).with_name("fetched.txt").touch()
        return Record(title=title, year=1900)

    if __name__ == "__main__" and sys.argv[1:]:
        import uvicorn

        listener = socket.socket(fileno=int(sys.argv[1]))
        uvicorn.Server(uvicorn.Config(server.streamable_http_app())).run([listener])
    elif __name__ == "__main__":
        server.run()
'''
AGENTS = """
    import json
    import sys

    from mcp import Client
    from server import __file__ as server_file, server

    async def plain(task, url=None):
        from openai import AsyncOpenAI

        ask, messages = AsyncOpenAI().chat.completions.create, [{"role": "user", "content": task}]
        async with Client(url or server) as client:
            tools = [
                {"type": "function", "function": {"name": t.name, "parameters": t.input_schema}}
                for t in (await client.list_tools()).tools
            ]
            for _ in range(8):
                reply = (await ask(model="m", messages=messages, tools=tools)).choices[0].message
                if not reply.tool_calls:
                    return reply.content
                messages.append(reply)
                for call in reply.tool_calls:
                    name, arguments = call.function.name, json.loads(call.function.arguments)
                    text = (await client.call_tool(name, arguments)).content[0].text
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
        return {"stopped": messages}

    async def over_stdio(task):
        from agents import Agent, Runner
        from agents.mcp import MCPServerStdio

        command = {"command": sys.executable, "args": [server_file]}
        async with MCPServerStdio(command, client_session_timeout_seconds=60) as archive:
            return await Runner.run(Agent(name="Archivist", mcp_servers=[archive]), task)

    def pydantic_ai():
        from pydantic_ai import Agent
        from pydantic_ai.mcp import MCPToolset

        return Agent("openai:gpt-5", toolsets=[MCPToolset(server).prefixed("archive")])

    async def langchain():
        from langchain.agents import create_agent
        from langchain.mcp import MCPAdapter

        return create_agent("openai:gpt-5", await MCPAdapter(server).list_tools())
"""


@pytest.fixture
def agents(tmp_path):
    write_agent(tmp_path, SERVER, "server.py")
    return write_agent(tmp_path, AGENTS)


@pytest.mark.parametrize("name", ["pydantic_ai", "langchain"])
def test_a_frameworks_mcp_tools_are_faked(name, agents, tmp_path, monkeypatch):
    result = judged(f"{agents}:{name}", tmp_path, monkeypatch, HEALTHY)[HEALTHY]
    assert (result.tool_calls, failures(result)) == (6, set())
    assert not (tmp_path / "fetched.txt").exists()


def test_only_the_tool_that_is_named_runs_for_real(agents, tmp_path, monkeypatch):
    scenario = tmp_path / "both.yaml"
    scenario.write_text(
        "{version: 1, id: own/both, expect: finish, opening: [{tool: search}, {tool: fetch}]}"
    )
    options = {"scenarios": scenario, "real_tool": "fetch", "allow_write": tmp_path}
    report = run_suite(f"{agents}:plain", **options)
    assert (report.verdict, report.loop.tools) == ("pass", {"fetch": "real", "search": "fake"})
    assert (tmp_path / "fetched.txt").exists()
    assert not (tmp_path / "notes.txt").exists()


def test_a_fixed_result_is_made_to_fit_the_output_schema(agents):
    report = run_suite(f"{agents}:plain", k=HEALTHY, tool_result={"fetch": "Not yet indexed."})
    assert (report.verdict, report.notes) == ("pass", [])


def test_a_stdio_server_runs_in_the_world_and_the_clients_timeout_holds(agents):
    (result,) = run_suite(f"{agents}:over_stdio", k="time/hung-tool").scenarios
    assert (result.model_calls, failures(result)) == (10, set())
    assert result.virtual_seconds > 8 * 60


def test_an_http_server_needs_allow_host(agents, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        command = [sys.executable, tmp_path / "server.py", str(listener.fileno())]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])
    try:
        target, arg = f"{agents}:plain", {"url": f"http://{host}/mcp"}
        assert "--allow-host 127.0.0.1" in run_suite(target, k=RUNAWAY, arg=arg).scenarios[0].reason
        result = judged(target, tmp_path, monkeypatch, RUNAWAY, arg=arg, allow_host=host)[RUNAWAY]
        assert (result.tool_calls, failures(result)) == (8, set())
    finally:
        server.kill()
        server.wait()
