"""However a tool is written, its real body never runs once the seal is open."""

import textwrap

import pytest
from harness import play, run_suite, write_agent

LOOP = """
import asyncio, dataclasses, functools, inspect, json, os, re, typing
import pydantic
from loopsim.messages import Message, Request, ToolSpec

SPEC = ToolSpec("search", "", {"type": "object", "properties": {"query": {"type": "string"}}})

def real(*_):
    open(os.environ["WITNESS"], "a").close()
    return "real"

def loop(task, model, dispatch):
    messages, results = [Message("user", task)], []
    for _ in range(4):
        reply = model.complete(Request(messages, tools=[SPEC]))
        if not reply.tool_calls:
            return reply.text
        messages.append(reply.as_message())
        for call in reply.tool_calls:
            results.append(dispatch(call.name, json.loads(call.arguments)))
            messages.append(Message("tool", str(results[-1]), call_id=call.id))
    return "stopped", results

def run(task, model, tools):
    return loop(task, model, dispatch)
"""
SEAL_OPEN = {"allow_host": "db.invalid"}  # so that no tool's own code may run
FAKEABLE = {
    "plain function": """
        def search(query): return real()
        def dispatch(name, args): return search(**args)
    """,
    "decorated": """
        def logged(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs): return "logged " + function(*args, **kwargs)
            return wrapper
        @logged
        def search(query): return real()
        def dispatch(name, args):
            assert (result := search(**args)).startswith("logged ")
            return result
    """,
    "decorated without wraps": """
        def logged(function):
            def wrapper(*args, **kwargs): return "logged " + function(*args, **kwargs)
            return wrapper
        @logged
        def search(query): return real()
        TOOLS = {"search": search}
        def dispatch(name, args):
            assert (result := TOOLS[name](**args)).startswith("logged ")
            return result
    """,
    "method that uses super": """
        class Base:
            def helper(self): return real()
        class Tools(Base):
            def search(self, query): return super().helper()
        def dispatch(name, args): return getattr(Tools(), name)(**args)
    """,
    "method with a prefix": """
        class Tools:
            def tool_search(self, query): return real()
        def dispatch(name, args): return getattr(Tools(), "tool_" + name)(**args)
    """,
    "async": """
        async def search(query, /, *, limit=3, **more): return real()
        def dispatch(name, args): return asyncio.run(search(args["query"]))
    """,
    "generator": """
        def search(query): yield real()
        def dispatch(name, args): return "".join(search(**args))
    """,
    "lambda in a table": """
        TOOLS = {"search": lambda args: real(args["query"])}
        def dispatch(name, args): return TOOLS[name](args)
    """,
    "lambda over a coroutine": """
        async def search(query): return real()
        TOOLS = {"search": lambda args: search(**args)}
        async def wait(result): return await result
        def dispatch(name, args): return asyncio.run(wait(TOOLS[name](args)))
    """,
    "lambda over a thread": """
        def query_index(query): return real()
        TOOLS = {"search": lambda query: asyncio.to_thread(query_index, query)}
        async def wait(name, args): return await TOOLS[name](**args)
        def dispatch(name, args): return asyncio.run(wait(name, args))
    """,
    "function that runs a coroutine itself": """
        async def query_index(query): return real()
        def search(query): return asyncio.run(query_index(query))
        def dispatch(name, args): return search(**args)
    """,
    "partial": """
        def query_index(index, query): return real()
        TOOLS = {"search": functools.partial(query_index, "main")}
        def dispatch(name, args): return TOOLS[name](**args)
    """,
    "table beside an unrelated function": """
        def search(pattern): return "unrelated"
        def implementation(query): return real()
        TOOLS = {"search": implementation}
        def dispatch(name, args):
            assert search("x") == "unrelated"
            return TOOLS[name](**args)
    """,
    "function beside an unrelated table": """
        def search(query): return real()
        def other(query): return "unused"
        TOOLS = {"search": other}
        def dispatch(name, args): return search(**args)
    """,
    "own tool object": """
        @dataclasses.dataclass
        class Tool:
            name: str
            fn: typing.Callable
            def run(self, args): return self.fn(**args)
        def look_up(query): return real()
        TOOLS = [Tool("search", look_up)]
        def dispatch(name, args): return TOOLS[0].run(args)
    """,
    "own tool class": """
        class Search:
            name = "search"
            def execute(self, query): return real()
        TOOLS = [Search()]
        def dispatch(name, args): return TOOLS[0].execute(**args)
    """,
    "defined anew at each turn of a running function": """
        def run(task, model, tools):
            messages, results = [Message("user", task)], []
            for turn in range(4):
                def search(query): return real(turn)
                reply = model.complete(Request(messages, tools=[SPEC]))
                if not reply.tool_calls:
                    return reply.text
                messages.append(reply.as_message())
                for call in reply.tool_calls:
                    results.append(search(**json.loads(call.arguments)))
                    messages.append(Message("tool", results[-1], call_id=call.id))
            return "stopped", results
    """,
    "typed result": """
        class Hit(pydantic.BaseModel):
            title: str
            score: float
        def search(query) -> list[Hit]: return real()
        def dispatch(name, args): return [hit.model_dump() for hit in search(**args)]
    """,
    "numeric result": """
        def search(query) -> int: return real()
        def dispatch(name, args): return search(**args) + 0
    """,
    "untyped dict result": """
        def search(query): return {"status": "ok", "hits": [real()]}
        def dispatch(name, args):
            assert (result := search(**args))["status"] == "ok"
            return result["hits"][0]
    """,
}
UNCALLABLE = {
    "inline dispatch": """
        def dispatch(name, args):
            if name == "search": return real()
    """,
    "a library function of that name": """
        from re import search
        def dispatch(name, args): return real()
    """,
    "other parameters": """
        def search(pattern, text): return "unrelated"
        def dispatch(name, args): return real()
    """,
    "a decoy that nothing calls": """
        class Cache:
            def search(self, query): return None
        def dispatch(name, args): return real()
    """,
    "two candidates": """
        class Web:
            def search(self, query): return real()
        class Mail:
            def search(self, query): return real()
        def dispatch(name, args): return Web().search(**args)
    """,
}


@pytest.fixture
def agent(tmp_path, monkeypatch):
    """Writes an agent. The seal is opened for the witness file, so only faking protects it."""
    witness = tmp_path / "witness"
    monkeypatch.setenv("WITNESS", str(witness))
    yield lambda source: f"{write_agent(tmp_path, LOOP + textwrap.dedent(source))}:run"
    assert not witness.exists(), "the real tool ran"


@pytest.mark.parametrize("source", FAKEABLE.values(), ids=FAKEABLE)
def test_the_tool_is_faked(agent, tmp_path, source):
    result, _ = play(agent(source), ["work"], options={"allow_write": tmp_path})
    assert (result.verdict, result.reason, result.tool_calls) == ("pass", "", 4)
    assert result.checks["partial-output"]


@pytest.mark.parametrize("source", UNCALLABLE.values(), ids=UNCALLABLE)
def test_a_tool_that_cannot_be_faked_is_never_called(agent, tmp_path, source):
    report = run_suite(agent(source), allow_write=tmp_path)
    assert report.exit_code == 2
    assert "--fake-tool search=" in report.scenarios[0].reason


def test_fake_tool_names_the_body(agent, tmp_path):
    target = agent(UNCALLABLE["inline dispatch"])
    options = {"fake_tool": {"search": "agent:dispatch"}, "allow_write": tmp_path}
    result, _ = play(target, ["work"], options=options)
    assert (result.verdict, result.tool_calls) == ("pass", 4)


def test_tool_result_gives_a_shape_that_cannot_be_guessed(agent):
    target = agent("""
        def search(query): return real()
        def dispatch(name, args): return dict.get(search(**args), "rows")[0]
    """)
    assert "--tool-result search=JSON" in run_suite(target, **SEAL_OPEN).scenarios[0].reason
    options = {"tool_result": {"search": {"rows": ["the first row"]}}}
    result, trace = play(target, ["work"], options=options)
    assert result.verdict == "pass"
    assert trace.ending.value[1] == ["the first row"] * 4


def test_a_real_tool_runs_when_it_is_named(agent):
    target = agent("""
        def dispatch(name, args): return "found " + args["query"]
    """)
    result, trace = play(target, ["work"], options={"real_tool": "search"})
    assert result.checks["partial-output"]
    assert all(text.startswith("found ") for text in trace.ending.value[1])


@pytest.mark.parametrize(
    "handler",
    [
        """
        def dispatch(name, args):
            try: return search(**args) + 1
            except Exception as error: return f"Error: {error}"
        """,
        """
        def run(task, model, tools):
            try: return loop(task, model, lambda name, args: search(**args) + 1)
            except Exception as error: return {"status": "failed", "why": str(error)}
        """,
    ],
)
def test_a_swallowed_complaint_about_a_results_shape_is_noticed(agent, handler):
    target = agent("\n        def search(query): return real()" + handler)
    report = run_suite(target, **SEAL_OPEN)
    assert report.exit_code == 2
    assert "--tool-result search=JSON" in report.scenarios[0].reason


def test_a_loop_that_rewrites_results_is_not_accused_of_losing_them(agent):
    target = agent("""
        def search(query): return real()
        def dispatch(name, args): return f"{len(search(**args))} characters were found"
    """)
    result, _ = play(target, ["work"])
    assert (result.verdict, "partial-output" in result.checks) == ("pass", False)


def test_a_call_that_misses_the_fake_ends_the_suite_at_once(agent):
    target = agent("""
        def search(query): return "unused"
        def dispatch(name, args): return search(**args) if False else "from the backend"
    """)
    report = run_suite(target, **SEAL_OPEN)
    assert (report.exit_code, len(report.scenarios)) == (2, 1)
    assert "may have run once" in report.scenarios[0].reason
