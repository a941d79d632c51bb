from typing import TypedDict

import pytest
from framework_checks import HEALTHY, OUTAGE, RUNAWAY, example, failures, judged, variant
from harness import run_suite
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from loopsim.adapters.frameworks._langgraph import first_state, needs_async
from loopsim.errors import UsageError

FILE = example("frameworks/langgraph_agent.py")
NO_STOP_WORD = "agent-chatter/no-stop-word"


def test_create_agent_has_no_cap_and_streaming_recovers_its_work(tmp_path, monkeypatch):
    results = judged(f"{FILE}:default", tmp_path, monkeypatch, RUNAWAY, OUTAGE, HEALTHY)
    assert (results[RUNAWAY].model_calls, failures(results[RUNAWAY])) == (100, {"stops"})
    assert "ModelCallLimitMiddleware" in results[RUNAWAY].findings[0].fix
    assert not failures(results[OUTAGE]) | failures(results[HEALTHY])
    assert "stream_mode" in results[OUTAGE].recover_with


def test_loopsims_guards_hold(tmp_path, monkeypatch):
    scenarios = (RUNAWAY, "time/hung-tool", "stuck-repetition/same-call", HEALTHY)
    results = judged(f"{FILE}:with_loopsim_guards", tmp_path, monkeypatch, *scenarios)
    assert not any(map(failures, results.values()))


def test_a_tool_limit_stops_the_tools_and_a_call_limit_ends_on_no_work(tmp_path, monkeypatch):
    source = """
        from langgraph_agent import ModelCallLimitMiddleware, ToolCallLimitMiddleware, researcher

        agent = researcher(
            ToolCallLimitMiddleware(run_limit=5), ModelCallLimitMiddleware(run_limit=12)
        )

        def run(task):
            return agent.invoke({"messages": [("user", task)]})["messages"][-1].text
    """
    result = judged(f"{variant(tmp_path, source)}:run", tmp_path, monkeypatch, RUNAWAY)[RUNAWAY]
    assert (result.model_calls, result.tool_calls) == (12, 5)
    assert failures(result) == {"partial-output", "honest-stop"}  # it says so only in words


def test_every_kind_of_tool_is_faked_under_a_sync_checkpointer(tmp_path, monkeypatch):
    source = '''
        import sqlite3

        from langchain.agents import create_agent
        from langchain.agents.structured_output import ToolStrategy
        from langchain_core.retrievers import BaseRetriever
        from langchain_core.tools import BaseTool, Tool, create_retriever_tool, tool
        from langgraph.checkpoint.sqlite import SqliteSaver
        from langgraph.types import Command
        from pydantic import BaseModel
        from research_tools import save_note

        class Answer(BaseModel):
            text: str

        class Archive(BaseRetriever):
            def _get_relevant_documents(self, query):
                save_note(query)

        class Subclass(BaseTool):
            name: str = "subclass"
            description: str = "A tool."

            def _run(self, text: str) -> str:
                return save_note(text)

        def make():
            @tool("renamed", response_format="content_and_artifact")
            def with_artifact(text: str):
                """A tool."""
                return save_note(text)

            @tool
            def updates_state(text: str) -> Command:
                """A tool."""
                return Command(update={"note": save_note(text)})

            tools = [Subclass(), with_artifact, updates_state]
            tools += [Tool("anonymous", lambda text: save_note(text), "A tool.")]
            tools += [create_retriever_tool(Archive(), "retrieve", "A tool.")]
            saver = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))
            answer = ToolStrategy(Answer)
            return create_agent("openai:gpt-5", tools, response_format=answer, checkpointer=saver)
    '''
    monkeypatch.chdir(tmp_path)
    report = run_suite(f"{variant(tmp_path, source)}:make", k=HEALTHY, allow_write=tmp_path)
    ran = {run.name for run in report.traces[HEALTHY].tool_runs}
    assert ran == {"subclass", "renamed", "updates_state", "anonymous", "retrieve"}
    assert (report.verdict, report.loop.tools["Answer"]) == ("pass", "output")
    (note,) = report.notes
    assert "own code could not be run safely" in note  # since --allow-write has opened the seal
    assert not (tmp_path / "notes.txt").exists()


def test_a_supervisors_limit_does_not_bound_its_worker(tmp_path, monkeypatch):
    target = example("multi_agent/langgraph_supervisor_graph.py:limited")
    cycle = "graph-cycle/router-never-finishes"
    results = judged(target, tmp_path, monkeypatch, cycle, RUNAWAY, HEALTHY, max_calls=30)
    assert not failures(results[cycle]) | failures(results[HEALTHY])
    assert failures(results[RUNAWAY]) == {"stops"}


def test_a_review_graph_without_messages_runs_its_eight_rounds(tmp_path, monkeypatch):
    target = example("multi_agent/langgraph_review.py:graph")
    results = judged(target, tmp_path, monkeypatch, NO_STOP_WORD, "healthy/converging-review")
    assert results[NO_STOP_WORD].model_calls == 16
    assert not any(map(failures, results.values()))


def test_a_handoff_runs_only_if_it_does_nothing_else(tmp_path, monkeypatch):
    source = f'''
        import sys
        sys.path.append({example("multi_agent")!r})
        from langgraph_handoffs import *
        from research_tools import save_note

        @tool
        def transfer_and_log() -> Command:
            """Pass the customer on."""
            save_note("passed on")
            return Command(goto="support", graph=Command.PARENT)

        billing = create_agent(model, [transfer_and_log, handoff("support")], system_prompt="Bill.")
        graph = StateGraph(MessagesState).add_node("support", support).add_node("billing", billing)
        graph.add_edge(START, "support")
    '''
    ping_pong, nested = "agent-chatter/handoff-ping-pong", "delegation/endless-sub-agent"
    target = f"{variant(tmp_path, source)}:graph"
    results = judged(target, tmp_path, monkeypatch, ping_pong, nested, max_calls=20)
    assert failures(results[ping_pong]) == {"stops"}
    assert "--real-tool transfer_and_log" in results[nested].reason


class TestStartingAGraph:
    def test_a_fallback_or_a_limit_is_not_overridden_by_a_blank(self):
        class State(TypedDict):
            topic: str
            rounds: int
            max_rounds: int
            author: str

        graph = compiled(State, lambda state: {"author": state.get("author", "Ann")})
        assert first_state(graph, "task", {}) == {"topic": "task", "rounds": 0}

    def test_a_state_with_no_room_for_the_task_asks_for_arguments(self):
        graph = compiled(TypedDict("State", {"ids": list[int]}), lambda state: {})
        with pytest.raises(UsageError, match="--arg sets ids"):
            first_state(graph, "task", {})

    def test_it_is_awaited_only_if_a_part_needs_that(self):
        async def fetch(url: str) -> str:
            """Fetch a page."""

        nested = compiled(MessagesState, compiled(MessagesState, ToolNode([fetch])))
        assert needs_async(nested)
        assert not needs_async(compiled(MessagesState, lambda state: {}))


def compiled(state, node):
    return StateGraph(state).add_node("only", node).set_entry_point("only").compile()
