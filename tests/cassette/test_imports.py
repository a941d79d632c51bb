import csv
import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from cassette.exports import FORMATS, SYSTEM, TASK, export, gen_ai, open_inference, otlp, run, write
from cassette.tapes import Diverged, replaying, run_loop
from harness import ROOT, cli
from wire.sdks import connect

from loopsim.cassette import CassetteError, Matcher, inspect, load_all, load_cassette

INSTRUMENTED = Path(__file__).parent / "traces"  # made by scripts/make_traces.py
EXPECTED = json.loads((INSTRUMENTED / "expected.json").read_text())
PUBLIC = ROOT.parent / "shared" / "real-traces"
COUNTS = ("model_calls", "tool_calls", "input_tokens", "output_tokens")
each_format = pytest.mark.parametrize("name", FORMATS)


def facts_of(file):
    return inspect(load_cassette(file)).to_json()


@each_format
def test_each_format_gives_the_same_run(tmp_path, name):
    cassette = load_cassette(export(tmp_path, name))
    facts = inspect(cassette).to_json()
    tokens = [0, 0] if name.startswith("chat") else [300, 30]
    assert [facts[key] for key in COUNTS] == [3, 2, *tokens]
    assert bool(facts["dollars"]) == bool(tokens[0]) and not (facts["loop"] or facts["stall"])
    assert cassette.turns[0].request.messages[0].text == TASK
    assert [turn.answers[0].text for turn in cassette.turns[:2]] == ["Result 0.", "Result 1."]
    assert cassette.turns[2].reply.text == "It is in Galicia, naïve 日本語."
    assert facts.keys() == facts_of(ROOT / "cassettes" / "librarian.yaml").keys()


@each_format
def test_each_format_shows_a_stuck_run(tmp_path, name):
    facts = facts_of(export(tmp_path, name, calls=20, query="same", result="No luck."))
    assert facts["stall"]["kind"] == "repeat"
    assert (facts["loop"]["pattern"], facts["loop"]["first_call"]) == ("stuck-repetition", 1)


@pytest.mark.parametrize("name", EXPECTED)
def test_real_instrumentation_gives_the_frameworks_own_counts(name):
    cassette = load_cassette(INSTRUMENTED / name)
    facts = inspect(cassette).to_json()
    assert {key: facts[key] for key in COUNTS} == EXPECTED[name]
    assert facts["has_content"] == ("no-content" not in name) and facts["dollars"] > 0
    if facts["has_content"]:
        assert cassette.turns[0].request.messages[0].text == TASK
        assert all(a.text.startswith("Page ") for turn in cassette.turns[:2] for a in turn.answers)


@pytest.mark.skipif(not PUBLIC.is_dir(), reason=f"no public traces in {PUBLIC}")
def test_public_exports_match_their_manifest():
    rows = list(csv.DictReader((PUBLIC / "MANIFEST.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(rows) >= 12
    for row in rows:
        facts, stated = facts_of(PUBLIC / row["file"]), [key for key in COUNTS if row[key]]
        assert [facts[key] for key in stated] == [int(row[key]) for key in stated], row["file"]
        assert not (facts["loop"] or facts["stall"])


@each_format
def test_files_as_people_save_them(tmp_path, name):
    file = export(tmp_path, name)
    clean, text = facts_of(file), file.read_text()
    pretty = "\n".join(json.dumps(json.loads(line), indent=1) for line in text.splitlines())
    for data in (
        ("\ufeff" + text.replace("\n", "\r\n\r\n")).encode(),
        gzip.compress(text.strip().encode()),
        pretty.encode(),
        text.encode("utf-16"),
    ):
        file.write_bytes(data)
        assert facts_of(file) == clean


@each_format
def test_secrets_are_scrubbed_on_the_way_in(tmp_path, monkeypatch, name):
    monkeypatch.setenv("CRM_TOKEN", "planted-crm-81aa")
    secrets = "planted-crm-81aa sk-planted0123456789abcdef {}"
    cassette = load_cassette(export(tmp_path, name, query=secrets, result=secrets))
    everything = repr([cassette.turns, [(e.request, e.body) for e in cassette.exchanges]])
    assert "planted" not in everything and "__SCRUBBED__" in everything


def test_an_export_without_content_gives_its_counts_and_says_how_to_get_more(tmp_path):
    def bare(*call):
        return {key: value for key, value in gen_ai(*call).items() if "messages" not in key}

    cassette = load_cassette(write(tmp_path / "bare.json", otlp(run(20), convention=bare)))
    summary = inspect(cassette)
    assert "2,000 in, 200 out" in summary.to_text() and not (summary.loop or summary.stall)
    assert "CAPTURE_MESSAGE_CONTENT" in summary.to_text()
    with pytest.raises(CassetteError, match=r"cannot be played.*CAPTURE_MESSAGE_CONTENT"):
        Matcher(cassette)


def test_spans_that_lost_attributes_to_the_sdks_limit_do_not_look_stuck(tmp_path):
    document = otlp(run(45), convention=open_inference)
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        del span["attributes"][128:]
    summary = inspect(load_cassette(write(tmp_path / "long.json", document)))
    assert len(summary.calls) == 45 and not summary.stall
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in summary.to_text()


def test_tool_spans_stand_in_for_missing_replies_and_agents_are_known_by_name(tmp_path):
    def span(n, kind, parent=None, **attributes):
        attributes["gen_ai.operation.name"] = kind
        return {"span_id": f"{kind}{n}", "parent_id": parent, "attributes": attributes}

    spans = []
    for n in range(10):
        tool = {"gen_ai.tool.name": f"to_{n % 2}", "gen_ai.tool.call.arguments": {"turn": n}}
        spans += [
            span(n, "invoke_agent", **{"gen_ai.agent.name": ("billing", "support")[n % 2]}),
            span(n, "chat", f"invoke_agent{n}"),
            span(n, "execute_tool", **tool, **{"gen_ai.tool.call.result": "Handed over."}),
        ]
    facts = facts_of(write(tmp_path / "spans.jsonl", spans))
    assert (facts["tools"], facts["loop"]["pattern"]) == ({"to_0": 5, "to_1": 5}, "agent-chatter")


def test_a_file_with_several_traces_lists_them(tmp_path):
    file = write(tmp_path / "day.jsonl", [otlp(run(3), "a" * 32), otlp(run(5), "b" * 32)])
    with pytest.raises(CassetteError, match=r"2 traces.*\n  #1  a+  3 model calls\n  #2  b+  5"):
        load_cassette(file)
    assert [len(load_cassette(f"{file}#{pick}").turns) for pick in (1, 2, "bbb")] == [3, 5, 5]
    with pytest.raises(CassetteError, match="has no trace 3"):
        load_cassette(f"{file}#3")
    listed = cli("inspect", file)
    assert listed.returncode == 0 and f"day.jsonl#2  {'b' * 32}  5 model calls" in listed.stdout
    chats = [{"messages": FORMATS["chat.json"](run(calls))} for calls in (2, 4)]
    assert [len(each.turns) for each in load_all(write(file, chats))] == [2, 4]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1}\n{"a": 2}\n', "no format.*OTLP.*Langfuse.*LangSmith.*ATIF.*Claude Code.*chat"),
        ("name,tokens\na,1\n", "no format"),
        ("# Notes\n```json\n{}", "not plain YAML or JSON.*Langfuse"),
        ('[{"role": "bot", "content": "Hi"}]', "the role 'bot' is not"),
        ("[]", "no format"),
        ("[1, null]", "no format"),
        ('{"role": "user", "content": "Hi"}\n{"role": "assi', "truncated.*line 2"),
        ('[{"role": "user", "content": "Hi"}]', "holds no model call"),
        ('{"spans": [{"spanId": "1", "name": "GET /"}]}', "OpenTelemetry.*holds no model call"),
        ('{"schema_version": "ATIF-v1.7"}', "like ATIF, but is malformed: it has no 'steps'"),
    ],
)
def test_bad_files_name_their_cause(tmp_path, text, cause):
    (tmp_path / "export.json").write_text(text)
    with pytest.raises(CassetteError, match=cause):
        load_cassette(tmp_path / "export.json")


def test_half_a_character_does_not_spoil_a_log(tmp_path):
    file = export(tmp_path, "claude-code.jsonl", result="Cut at \ud83d")
    assert load_cassette(file).turns[0].answers[0].text == "Cut at \ufffd"


def test_errors_in_spans_are_told_apart(tmp_path):
    (asked, _), *_ = run()
    errors = ["RateLimitError: Error code: 429", "Request timed out.", "Connection error.", "Oh."]
    facts = facts_of(write(tmp_path / "errors.json", otlp((asked, error) for error in errors)))
    assert [*facts["stop_reasons"]] == [
        f"error:{kind}" for kind in ("rate-limit", "timeout", "dropped", "server")
    ]


def test_serve_plays_an_import(tmp_path):
    command = ["serve", "--port", "0", "--cassette", export(tmp_path, "atif.json")]
    with subprocess.Popen([sys.executable, "-m", "loopsim", *command], stdout=-1) as server:
        try:
            url = re.search(r"http://[\d.:]+", server.stdout.readline().decode())[0]
            reply = httpx.post(
                f"{url}/v1/messages",
                json={"system": SYSTEM, "messages": [{"role": "user", "content": TASK}]},
                trust_env=False,
            )
        finally:
            server.terminate()
    assert reply.json()["content"][0]["input"] == {"q": "page 0"}


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic", "gemini"])
def test_an_import_answers_in_the_dialect_of_whoever_asks(tmp_path, api):
    cassette = load_cassette(export(tmp_path, "claude-code.jsonl"))
    matcher = Matcher(cassette)
    assert "Galicia" in run_loop(connect(api, replaying(matcher), TASK), "stream")
    assert matcher.finish() is None
    with pytest.raises(Diverged, match=r"call 1 in its newest message(.|\n)*\+Find a ship"):
        run_loop(connect(api, replaying(Matcher(cassette)), "Find a ship."))
