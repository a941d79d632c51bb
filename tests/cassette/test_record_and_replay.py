import asyncio
import itertools
import json
import resource
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
import vcr
from cassette import agents, loops
from cassette.exports import SYSTEM, export
from cassette.loopback import COOKIE, DROP, HANG, KEY, Loopback, calling
from harness import EXAMPLES, run_suite

from loopsim.cassette import inspect, load_cassette, record, replay
from loopsim.errors import UsageError
from loopsim.messages import ErrorKind, Failure
from loopsim.options import Options

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="live objects need fork")
agent = partial("{}:{}".format, agents.__file__)
plain = agent("plain")


def round_trip(provider, tape, target, **options):
    recorded = record(tape, target, Options(**options))
    sent = len(provider.requests)
    replayed = replay(tape, target)
    assert replayed.divergence is None
    assert len(provider.requests) == sent
    assert replayed.trace.ending.exception == recorded.trace.ending.exception
    return recorded.trace.ending.value, replayed.trace.ending.value, replayed.trace


def test_each_api_replays_as_it_was_recorded(provider, tape):
    apis, both = (loops.chat, loops.responses, loops.claude, loops.gemini), (False, True)
    ways = list(itertools.product(apis, both, both))

    async def each(task):
        return [await loop(task, stream, is_async) for loop, stream, is_async in ways]

    recorded, replayed, trace = round_trip(provider, tape, each, task="Find it.")
    assert recorded == replayed
    assert [answer for answer, _ in recorded] == ["Done: naïve 日本語."] * 16
    assert "real page" not in str(recorded)
    assert len({(call.api, call.streamed) for call in trace.model_calls}) == 8
    assert all(KEY in str(request.headers) for request in provider.requests)
    assert KEY not in tape.read_text() and COOKIE not in tape.read_text()


def test_a_real_tool_runs_when_recorded_and_not_when_replayed(provider, tape, tmp_path):
    (log := tmp_path / "logs" / "log").parent.mkdir()
    calls = [("look_up", q) for q in ("tuple", "object", "key", "error")]
    calls += [("later", q) for q in ("quick", "slow")]
    answers = [*(calling(name, json.dumps({"q": q})) for name, q in calls), "Done."]
    provider.answer = lambda request: answers.pop(0)
    target = agent("with_many_kinds_of_result")
    options = Options(real_tool=["look_up", "later"], allow_write=log.parent, arg={"log": str(log)})
    record(tape, target, options)
    log.unlink()
    assert replay(tape, target, options).divergence is None and not log.exists()
    told = [m["content"] for m in json.loads(provider.requests[-1].body)["messages"][2::2]]
    assert told == [
        *("{'hit': ('tuple', 2)}", "[Page(title='object')]", "KeyError('key')"),
        *("Missing('no error in the index')", "{'late': 'quick'}", "TimeoutError()"),
    ]


def test_a_run_that_pauses_for_approval_replays(provider, tape):
    provider.answer = lambda r: calling("refund") if r.tools else f"It was {r.messages[0].text}."
    recorded, replayed, _ = round_trip(provider, tape, agent("with_approval"), real_tool=["refund"])
    assert recorded == replayed == ({"refund": "page"}, {"told": "It was refunded."})


def test_a_cassette_that_vcrpy_recorded_replays(provider, tape):
    with vcr.use_cassette(str(tape)):
        answer = asyncio.run(agents.plain("Find it."))
    replayed = replay(tape, plain)
    assert replayed.divergence is None
    assert replayed.trace.ending.value == answer and len(replayed.trace.tool_runs) == 2


def test_an_imported_trace_replays_and_drives_the_suite(provider, tmp_path):
    trace, arg = export(tmp_path, "langfuse.json"), {"system": SYSTEM}
    replayed = replay(trace, plain, Options(arg=arg))
    assert replayed.divergence is None and replayed.trace.ending.value[1] == "'Result 1.'"
    assert (
        "+Be brief."
        in replay(trace, plain, Options(arg={"system": "Be brief."})).divergence.message
    )
    stuck = export(tmp_path, "otlp.json", calls=6, query="same", result="No luck.")
    report = run_suite(plain, cassette=stuck, arg=arg, k="recorded-cycle", require=[], max_calls=20)
    assert (report.scenarios[-1].id, report.scenarios[-1].verdict) == (
        "stuck-repetition/recorded-cycle",
        "fail",
    )


def test_the_calls_of_an_agent_inside_a_real_tool_are_not_expected_again(provider, tape):
    answers = [calling("delegate"), "Inner answer.", "Done."]
    provider.answer = lambda request: answers.pop(0)
    _, replayed, trace = round_trip(provider, tape, agent("delegating"), real_tool=["delegate"])
    assert "Inner answer." in replayed[1]
    assert (len(provider.requests), len(trace.model_calls)) == (3, 2)


def test_a_tool_that_cannot_be_faked_does_not_run(provider, tape, tmp_path):
    provider.answer = lambda request: calling("notify")
    options = Options(allow_write=[tmp_path], arg={"log": str(tmp_path / "sent")})
    with pytest.raises(UsageError, match=r"notify, which cannot be faked.*--real-tool notify"):
        record(tape, agent("notifying"), options)
    assert not (tmp_path / "sent").exists()
    assert len(load_cassette(tape).exchanges) == 1


def test_secrets_dates_and_random_ids_neither_leak_nor_diverge(provider, tape, monkeypatch):
    monkeypatch.chdir(tape.parent)
    monkeypatch.setenv("CRM_TOKEN", "planted crm 81aa")
    (tape.parent / ".env").write_text('DB_PASSWORD="planted-db-93c1"\r\n')
    round_trip(
        provider,
        tape,
        agent("volatile"),
        task=f"My key is {KEY}.",
        env={"PAY_KEY": "planted-given-1c"},
    )
    assert b"planted-db" in provider.requests[0].body
    assert "planted" not in tape.read_text()
    with pytest.raises(UsageError, match="scrubbed from --task"):
        record(tape, agent("volatile"), update=True)


def test_replay_is_strict(provider, tape):
    record(tape, plain)
    for target, arg, kind, words in [
        (plain, {"turns": 2}, "shorter", "made 2 of the 3"),
        (agent("and_then"), {"more": "asks"}, "longer", "Hi"),
        (agent("and_then"), {"more": "fails"}, "changed", "raised ZeroDivisionError"),
        (agent("and_then"), {"more": "sleeps"}, "longer", "did not return"),
    ]:
        divergence = replay(tape, target, Options(arg=arg)).divergence
        assert divergence.kind == kind and words in divergence.message


def test_parallel_requests_may_come_in_any_order(provider, tape):
    provider.answer = lambda request: time.sleep(0.3) or f"About {request.messages[0].text}"
    record(tape, agent("in_parallel"), Options(arg={"topics": ["a", "b", "c"]}))
    replayed = replay(tape, agent("in_parallel"), Options(arg={"topics": ["c", "a", "b"]}))
    assert replayed.divergence is None
    assert replayed.trace.ending.value == ["About c", "About a", "About b"]


def test_errors_timeouts_and_dropped_connections_replay(provider, tape):
    answers = [DROP, Failure(ErrorKind.SERVER), HANG, "At last."] * 2
    provider.answer = lambda request: answers.pop(0)
    recorded, replayed, _ = round_trip(provider, tape, agent("through_both_clients"))
    assert recorded == replayed and [len(set(seen)) for _, seen in recorded] == [3, 3]
    stops = [call.stop for call in inspect(load_cassette(tape)).calls]
    assert stops == ["error:dropped", "error:server", "error:timeout", "complete"] * 2


def test_recording_through_tls_checks_the_certificate(provider, tape, tmp_path, monkeypatch):
    provider.answer = lambda request: "In private."
    certificate = provider.behind_tls(tmp_path, "127.0.0.1")
    monkeypatch.setenv("OPENAI_BASE_URL", f"https://127.0.0.1:{provider.server_port}/v1")
    with pytest.raises(UsageError, match=r"Nothing was recorded.*CERTIFICATE_VERIFY_FAILED"):
        record(tape, agent("through_both_clients"))
    assert not provider.requests and not tape.exists()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert (
        record(tape, agent("through_both_clients")).trace.ending.value == [("In private.", [])] * 2
    )


def test_recording_through_a_proxy(provider, tape, tmp_path, monkeypatch):
    provider.answer = lambda request: "From afar."
    with Loopback() as proxy:
        proxy.tunnels_to = provider
        monkeypatch.setenv("SSL_CERT_FILE", str(provider.behind_tls(tmp_path, "models.invalid")))
        monkeypatch.setenv("OPENAI_BASE_URL", "https://models.invalid/v1")
        for name in ("https_proxy", "HTTPS_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        recorded, replayed, _ = round_trip(provider, tape, agent("through_both_clients"))
    assert recorded == replayed == [("From afar.", [])] * 2
    assert proxy.requests == ["models.invalid:443"] * 2


def test_only_model_calls_and_allowed_hosts_are_reached(provider, tape):
    provider.answer = lambda request: "Done."
    assert record(tape, agent("over_an_open_connection")).trace.ending.value == "refused"
    assert len(provider.requests) == 1
    tape.unlink()
    arg = {"url": f"{provider.url}/notes"}
    round_trip(provider, tape, agent("reading"), allow_host=[provider.url], arg=arg)
    assert sum(inspect(load_cassette(tape)).unknown_requests.values()) == 1


def test_a_recording_that_the_seal_ended_replaces_nothing(provider, tape):
    provider.answer = lambda request: "Done."
    tape.write_text("precious")
    with pytest.raises(
        UsageError, match=r"The seal ended the run.*--allow-host.*tape\.partial\.yaml"
    ):
        record(
            tape, agent("reading"), Options(arg={"url": f"{provider.url}/notes"}), overwrite=True
        )
    assert tape.read_text() == "precious"
    assert len(load_cassette(tape.with_stem("my tape.partial")).exchanges) == 1


@pytest.mark.parametrize(
    ("tokens", "options", "calls", "flag"),
    [(110_000, {}, 4, "--max-dollars"), (10, {"max_calls": 5}, 5, "--max-calls")],
)
def test_a_cap_ends_a_runaway_and_keeps_the_cassette(provider, tape, tokens, options, calls, flag):
    provider.answer = lambda request: calling("search", tokens=tokens)
    assert flag in record(tape, plain, Options(**options)).cut_short
    cassette = load_cassette(tape)
    assert len(provider.requests) == len(cassette.exchanges) == calls and cassette.interrupted
    assert inspect(cassette).stall
    if options:
        assert "recording was cut short" in replay(tape, plain).divergence.message


def test_the_time_cap_ends_a_hang(provider, tape):
    answers = [calling("search"), HANG]
    provider.answer = lambda request: answers.pop(0)
    assert "--timeout" in record(tape, plain, Options(timeout=3)).cut_short
    assert len(load_cassette(tape).exchanges) == 1


def test_a_cassette_is_not_lost_to_a_mistake(provider, tape):
    tape.write_text("precious")
    with pytest.raises(UsageError, match="--overwrite"):
        record(tape, plain)
    assert not provider.requests
    provider.answer = lambda request: DROP
    with pytest.raises(UsageError, match=r"no reply came from 127\.0\.0\.1"):
        record(tape, plain, overwrite=True)
    assert tape.read_text() == "precious" and [*tape.parent.iterdir()] == [tape]


def test_an_adapter_has_no_http_to_record(tape):
    with pytest.raises(UsageError, match="no HTTP to record"):
        record(tape, f"{EXAMPLES}/patterns/tool_loop.py:Unguarded")
    assert not tape.exists()


def recording(tape, before):
    command = [sys.executable, "-m", "loopsim", "record", plain, "-o", tape, "--overwrite"]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=before)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_recording_that_is_killed_loses_nothing(provider, tape, how):
    provider.answer = lambda request: calling("search") if len(request.messages) < 7 else HANG
    if how == signal.SIGINT:
        tape.write_text("precious")
    with recording(tape, lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while len(provider.requests) < 4 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(how)
        said = process.communicate()[1]
    if how == signal.SIGINT:
        assert (process.returncode, tape.read_text()) == (130, "precious")
        tape = tape.with_stem("my tape.partial")
        assert f"so far are in {tape}" in said
    cassette = load_cassette(tape)
    assert len(cassette.exchanges) == 3 and cassette.interrupted


def test_a_full_disk_leaves_the_old_cassette(provider, tape):
    answers = [calling("search"), "Long. " * 40_000]
    provider.answer = lambda request: answers.pop(0)
    tape.write_text("precious")
    with recording(
        tape, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5,) * 2)
    ) as process:
        assert "File too large" in process.communicate()[1]
    assert (process.returncode, tape.read_text()) == (2, "precious")
    assert len(load_cassette(tape.with_stem("my tape.partial")).exchanges) == 1
