"""One set of rules keeps secrets out of cassettes, reports and a run's environment."""

import base64
import json

import pytest

from loopsim import secrets
from loopsim.cassette.scrub import Scrubber
from loopsim.wire import eventstream
from loopsim.world.environment import DUMMY_KEY, sealed_environment

SECRET = "Zq81" + "xw7Lp0aB3cD4eF5gH6iJ"
BASIC = base64.b64encode(f"ada:{SECRET}".encode()).decode()


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(secrets, "_remembered", set())
    yield
    secrets._known.cache_clear()


@pytest.mark.parametrize(
    "text",
    [
        f"Authorization: Basic {BASIC}",
        f"401 for Bearer {SECRET}",
        f"host=db user=ada password={SECRET} dbname=shop",
        f"Server=db;Uid=ada;Pwd={SECRET};",
        f"postgresql://ada:{SECRET}@db.invalid/shop",
        f"sk_live_{SECRET} and rk_test_{SECRET} and whsec_{SECRET}",
        f"https://maps.invalid/x?key={SECRET}&q=1",
        f"https://files.invalid/x?a=1&token={SECRET}",
        f"POST https://hooks.chat.invalid/services/T01/B02/{SECRET} failed",
        f"https://chat.invalid/api/webhooks/123/{SECRET}",
        json.dumps({"dbPassword": SECRET, "client_secret": SECRET, "token": SECRET}),
        repr({"api_key": SECRET, "auth_token": SECRET}),
        f"Settings(secret_key='{SECRET}', password=\"{SECRET}\")",
        f"STRIPE_SECRET={SECRET}",
    ],
)
def test_a_secret_is_known_by_its_shape_or_its_field(text):
    for hide in (secrets.redact, Scrubber({}).text):
        for depth, written in enumerate((text, json.dumps(text), json.dumps(json.dumps(text)))):
            hidden = hide(written)
            assert SECRET[:8] not in hidden and BASIC[8:] not in hidden
            for _ in range(depth):
                hidden = json.loads(hidden)


@pytest.mark.parametrize(
    "text",
    [
        "Basic authentication, Basic HTTP and Basic JavaScript are for the bearer of news",
        '{"content": "Enter your password:", "hint": "password=", "role": "user"}',
        '{"key": "colour", "max_tokens": 100, "token": "Hello", "next_page_token": "a1b2c3d4e5"}',
        '{"password": {"type": "string"}, "secretary": "Ada", "tool_call_id": "call_12345678"}',
        "OpenAI(api_key=api_key, token=os.environ['T'], password=None)",
        "https://docs.invalid/webhooks/getting-started?page=2 and task-force-for-lighthouses",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert secrets.redact(text) == Scrubber({}).text(text) == text


def test_values_of_the_environment_and_of_env_files_are_hidden(tmp_path, monkeypatch):
    (tmp_path / ".env").write_bytes(
        f"\ufeffCRM={SECRET}\r\nDB_PASSWORD='tr0ub4dor'\r\nMODEL=gpt-4o-mini-2024-07-18\r\n".encode()
    )
    monkeypatch.setenv("CACHE_URL", "redis://:p%40ss-w0rd@cache.invalid")
    monkeypatch.setenv("ALERT_WEBHOOK_URL", "https://alerts.invalid/in/abc-def-ghi")
    monkeypatch.setenv("GITHUB_WORKSPACE", "/home/runner/work")
    secrets.remember(folders=[tmp_path])
    hidden = secrets.redact(f"{SECRET} tr0ub4dor p@ss-w0rd /in/abc-def-ghi")
    assert hidden == "<redacted> <redacted> <redacted> /<redacted>"
    assert secrets.redact(f"cut off: {SECRET[:15]}…") == "cut off: <redacted>…"
    kept = "gpt-4o-mini-2024-07-18 in /home/runner/work"
    assert secrets.redact(kept) == kept


def test_a_command_line_keeps_its_settings_and_loses_its_secrets():
    words = ["--env", "MODE=test", "--env", "CRM_TOKEN=hunter22", "--", "a", "--api-key", "abcdef1"]
    assert " ".join(secrets.redact_words(words)) == (
        "--env MODE=test --env CRM_TOKEN=<redacted> -- a --api-key <redacted>"
    )


def test_a_run_gets_settings_that_still_parse():
    kept = {"MAX_TOKENS": "4096", "KEY_FILE": "/etc/app/signing.pem", "AWS_REGION": "eu-west-1"}
    given = {"DATABASE_URL": "postgresql://postgres:postgres@db/postgres", "AWS_PROFILE": "live"}
    seen = sealed_environment(kept | given, reaches_hosts=False)
    assert kept.items() <= seen.items()
    assert seen["DATABASE_URL"] == f"postgresql://postgres:{DUMMY_KEY}@db/postgres"
    assert "AWS_PROFILE" not in seen and seen["AWS_EC2_METADATA_DISABLED"] == "true"


def test_a_secret_that_is_streamed_in_pieces_is_found_in_any_framing():
    scrubber, pieces = Scrubber({"CRM_KEY": SECRET}), (f"it is {SECRET[:9]}", SECRET[9:])
    lines = "".join(json.dumps({"message": {"content": piece}}) + "\n" for piece in pieces)
    events = map(json.loads, scrubber.reply_body(lines.encode()).splitlines())
    assert "".join(event["message"]["content"] for event in events) == "it is __SCRUBBED__"

    def frames(texts):
        deltas = [json.dumps({"delta": {"text": t}}, separators=(",", ":")).encode() for t in texts]
        chunks = [{"bytes": base64.b64encode(delta).decode()} for delta in deltas]
        return b"".join(eventstream.frame("chunk", chunk) for chunk in chunks)

    assert scrubber.reply_body(frames(pieces)) == frames(("it is __SCRUBBED__", ""))
