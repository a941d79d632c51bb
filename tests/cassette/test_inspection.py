import pytest
from cassette.tapes import record, recording, run_loop, script
from wire.sdks import API_NAMES, Server, connect

from loopsim.cassette import CassetteWriter, inspect, load_cassette
from loopsim.messages import Reply, Usage


def repeating(tmp_path, api, gap):
    with CassetteWriter(tmp_path / "tape.yaml") as writer:
        handle = recording(writer, Server(*script(8, query="same")), gap)
        run_loop(connect(api, handle), result=lambda _: "The same page.")
    return inspect(load_cassette(writer.path))


@pytest.mark.parametrize("api", API_NAMES)
def test_a_healthy_run(tmp_path, api):
    summary = inspect(record(tmp_path / "tape.yaml", api, turns=8))
    facts = summary.to_json()
    assert (facts["model_calls"], facts["tools"], facts["stall"]) == (9, {"search": 8}, None)
    assert (facts["input_tokens"], facts["output_tokens"]) == (2700, 90)
    assert facts["stop_reasons"] == {"tool-calls": 8, "complete": 1}
    assert 0 < facts["dollars"] < 0.1
    assert "100 to 500 tokens (+50 a call)" in summary.to_text()


@pytest.mark.parametrize("api", API_NAMES)
def test_a_stuck_run(tmp_path, api):
    summary = repeating(tmp_path, api, gap=1)
    assert summary.stall.kind == "repeat" and summary.stall.model_call < 8
    assert f"stopped after model call {summary.stall.model_call} of 9" in summary.to_text()


def test_a_paced_poll_is_not_stuck(tmp_path):
    assert repeating(tmp_path, "chat", gap=60).stall is None


def test_an_unknown_price_is_not_zero(tmp_path):
    with CassetteWriter(tmp_path / "tape.yaml") as writer:
        server = Server(Reply("Hi.", usage=Usage(5, 5), model="home-made"))
        connect("chat", recording(writer, server)).ask()
    summary = inspect(load_cassette(writer.path))
    assert summary.to_json()["dollars"] is None
    assert "unknown; no price for home-made" in summary.to_text()
