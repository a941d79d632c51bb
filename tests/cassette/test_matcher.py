import time
import uuid
from datetime import UTC, datetime

import pytest
from cassette.tapes import Diverged, record, replaying, run_loop
from wire.sdks import API_NAMES, MODES, URLS, connect, post

from loopsim.cassette import CassetteWriter, Divergence, Exchange, Matcher, Scrubber, load_cassette

RECORDED_AT = datetime(2027, 1, 2, 12, tzinfo=UTC)


def asking(text, **fields):
    return post(URLS["chat"], {"messages": [{"role": "user", "content": text}], **fields})


def tape(tmp_path, *requests, seconds=0.5, environ=None):
    options = {"recorded_at": RECORDED_AT, "scrubber": Scrubber(environ or {})}
    with CassetteWriter(tmp_path / "tape.yaml", **options) as writer:
        for number, request in enumerate(requests):
            writer.add_exchange(request, 200, {}, b"%d" % number, started=number, seconds=seconds)
    return load_cassette(writer.path)


@pytest.mark.parametrize("api", API_NAMES)
@pytest.mark.parametrize("mode", MODES)
def test_the_same_run_replays_and_a_changed_one_does_not(tmp_path, api, mode):
    def stamped(turn):
        return f"result {turn} at {datetime.now().isoformat()}, id {uuid.uuid4()}, {time.time()}"

    cassette = record(tmp_path / "tape.yaml", api, mode, turns=5, result=stamped)
    matcher = Matcher(cassette)
    assert run_loop(connect(api, replaying(matcher)), mode, stamped) == "Done: naïve 日本語."
    assert matcher.finish() is None

    with pytest.raises(
        Diverged, match=r"(?s)exchange 5 at \w+\[\d+\].*\n-result 3 .*\n\+result 9 "
    ):
        sdk = connect(api, replaying(Matcher(cassette)))
        run_loop(sdk, mode, lambda turn: stamped(9 if turn == 3 else turn))


@pytest.mark.parametrize(
    ("recorded", "live", "same"),
    [
        ("It is 2026-03-01T10:00:00Z.", "It is 2031-12-24T23:59:59.123+01:00.", True),
        ("Date: 2027-01-02", "Date: 2027-06-30", True),
        ("On Saturday, January 2, 2027 we", "On Monday, March 15, 2027 we", True),
        ("Today is 2020-05-05.", "Today is 2020-05-06.", True),
        (f"run {uuid.UUID(int=1).hex}", f"run {uuid.UUID(int=2**100).hex}", True),
        ("ok (took 0.12s)", "ok (took 11.5s)", True),
        (
            "<Tool at 0x7f00aa01> /tmp/tmpab12cd34/x",
            "<Tool at 0x7f99bb02> /tmp/tmpzz_9y8x7/x",
            True,
        ),
        ("Fly on 2027-03-01.", "Fly on 2027-04-01.", False),
        ("Fly on 2027-03-01 10:00", "Fly on 2027-03-01 10:00:30", False),
        ("Meet at 10:30.", "Meet at 11:30.", False),
        ("Call 1555010999.", "Call 1555010998.", False),
        ("Wait 5 s, order 41.", "Wait 5 s, order 42.", False),
        ("At 10:00:00 say yes.", "At 10:00:01 say no.", False),
        ("Be brief.", "Be brief. ", False),
    ],
)
def test_what_counts_as_a_change(tmp_path, recorded, live, same):
    found = Matcher(tape(tmp_path, asking(recorded))).match(asking(live))
    assert isinstance(found, Exchange) is same


def test_settings_count_but_spelling_and_address_do_not(tmp_path):
    cassette = tape(tmp_path, asking("Hi.", model="a", user="one"))
    body = b'{"user":"two","model":"a","messages":[{"content":"Hi.","role":"user"}]}'
    assert Matcher(cassette).match(post("http://127.0.0.1:9/chat/completions", body)).body == b"0"
    assert str(Matcher(cassette).match(asking("Hi.", model="b"))).splitlines() == [
        "the request differs from exchange 1 at model:",
        "--- recorded",
        "+++ live",
        "-a",
        "+b",
    ]
    assert "at temperature" in str(Matcher(cassette).match(asking("Hi.", model="a", temperature=0)))
    assert "+Anthropic Messages" in str(Matcher(cassette).match(post(URLS["anthropic"], body)))


def test_longer_and_shorter_runs(tmp_path):
    matcher = Matcher(tape(tmp_path, asking("One."), asking("Two.")))
    matcher.match(asking("One."))
    assert matcher.finish().kind == "shorter"
    assert "1 of the 2" in str(matcher.finish()) and "Two." in str(matcher.finish())
    matcher.match(asking("Two."))
    extra = matcher.match(asking("Three."))
    assert extra.kind == "longer" and "Three." in str(extra)


@pytest.mark.parametrize("overlapping", [True, False])
def test_only_parallel_requests_may_change_order(tmp_path, overlapping):
    requests = [asking(f"Look up {uuid.UUID(int=number)}.") for number in range(2)]
    requests.append(asking("Other, at 10:00:00."))
    matcher = Matcher(tape(tmp_path, *requests, seconds=5 if overlapping else 0.5))
    found = [matcher.match(r) for r in (asking("Other, at 11:11:11."), requests[1], requests[0])]
    if overlapping:
        assert [exchange.body for exchange in found] == [b"2", b"1", b"0"]
    else:
        assert isinstance(found[0], Divergence)


def test_scrubbed_secrets_match_and_live_ones_stay_out_of_the_diff(tmp_path):
    environ = {"DB_PASSWORD": "planted secret"}
    cassette = tape(tmp_path, asking("Use planted secret, now."), environ=environ)
    assert Matcher(cassette, Scrubber(environ)).match(asking("Use planted secret, now.")).body
    assert Matcher(cassette, Scrubber({})).match(asking("Use dummy, now.")).body
    assert Matcher(cassette).match(asking("Use no key at all, now.")).kind == "changed"
    found = Matcher(cassette, Scrubber(environ)).match(asking("Try planted secret\x1b[2J"))
    assert str(found).endswith(r"+Try __SCRUBBED__\x1b[2J")


def test_a_change_deep_in_a_long_line_is_shown(tmp_path):
    padding = "words " * 5000
    cassette = tape(tmp_path, asking(f"10:00:00 {padding}cat {padding}"))
    message = str(Matcher(cassette).match(asking(f"11:11:11 {padding}dog {padding}")))
    assert "cat" in message and "dog" in message and len(message) < 500
