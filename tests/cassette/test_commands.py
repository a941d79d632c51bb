"""A cassette week by week, on the command line."""

import json

from harness import cli, write_agent

from loopsim.cassette import load_cassette

AGENT = """
    import json, os, urllib.request

    def run(task, unit):
        history = [{"role": "user", "content": f"{task} Count in {unit}."}]
        while "Done" not in history[-1]["content"]:
            body = json.dumps({"model": "gpt-4o", "messages": history}).encode()
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            history.append(json.load(urllib.request.urlopen(url, body))["choices"][0]["message"])
        return history[-1]["content"]
"""
PROJECT = """
    [tool.loopsim]
    target = "agent.py:run"
    arg = {unit = "dozens"}
    max-calls = 7
"""


def test_record_replay_change_and_update(provider, tmp_path):
    provider.answer = lambda request: "Done \x1b[2J" if len(request.messages) > 2 else "Counting."
    write_agent(tmp_path, AGENT)
    write_agent(tmp_path, PROJECT, "pyproject.toml")
    (below := tmp_path / "tapes").mkdir()

    def loopsim(status, *words):
        done = cli(*words, cwd=below)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    first = ("--task", "Lighthouses.", "--max-dollars", "0.5", "--synthetic")
    said = loopsim(0, "record", "-o", "a.yaml", *first)
    assert "real run" in said and "$0.5 or 7 calls" in said
    assert "--update to reuse it" in loopsim(2, "record", "-o", "a.yaml", "--overwrite")

    # The cassette's own task wins over the project's.
    write_agent(tmp_path, PROJECT.replace("max-calls = 7", 'task = "Ships."'), "pyproject.toml")
    assert "Done \\x1b[2J" in loopsim(0, "replay", "a.yaml")
    write_agent(tmp_path, AGENT.replace("Count in", "Tally in"))
    assert "+Lighthouses. Tally in dozens." in loopsim(1, "replay", "a.yaml")

    assert "$0.5 or 7 calls" in loopsim(0, "record", "-o", "a.yaml", "--update")
    cassette = load_cassette(below / "a.yaml")
    sent = json.loads(cassette.exchanges[0].request.body)["messages"][0]["content"]
    assert sent == "Lighthouses. Tally in dozens." and cassette.synthetic
    assert [file.name for file in below.iterdir()] == ["a.yaml"]
