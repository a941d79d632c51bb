"""The reference job of examples/ci as it is written on a mock server, with timeouts shrunk to 3 s.

`speed.py` starts aimock with FIXTURES, and runs this file under pytest.
"""

from importlib import import_module
from pathlib import Path

import httpx2
import openai
import pytest
import vcr

from loopsim.guards import Budget, guard_client

EXAMPLE = Path(__file__).parents[2] / "examples/ci"
CALL = {"toolCalls": [{"name": "search", "arguments": '{"query": "lighthouses"}'}]}
LIMITED = {"error": {"message": "Slow down.", "type": "rate_limit_error"}, "status": 429}
FIXTURES = [
    {"match": {"userMessage": "hang"}, "response": CALL, "chaos": {"latencyMs": 30_000}},
    {"match": {"userMessage": "429", "hasToolResult": True}, "response": LIMITED},
    {"match": {"model": "gpt-5-mini"}, "response": CALL},
]


@pytest.fixture
def loops(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    return {name: import_module(f"{name}_agent").loop for name in ("raw", "langchain")}


@pytest.mark.parametrize("task", ["endless", "429", "hang", "repeat"])
@pytest.mark.parametrize("loop", ["raw", "langchain"])
def test_it_stops(loops, loop, task):
    # A fixed reply always repeats itself, so the endless case must do without the detector.
    budget = Budget(iterations=20, seconds=3, progress=task != "endless")
    with pytest.raises(Exception, match=r"(?i)iterations|time|deadline|progress|429"), budget:
        loops[loop](task, guard_client(httpx2.Client()))
    assert budget.partial or task == "hang"


def test_recorded_run(loops, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    with vcr.use_cassette(
        EXAMPLE / "cassettes/synthetic.yaml", match_on=["method"], record_mode="none"
    ):
        assert loops["raw"]("Replay.", openai.DefaultHttpxClient())
