"""`run --cassette`, on loops whose protocols the control run cannot guess."""

import json

import pytest
from harness import EXAMPLES, ROOT, failed_checks, run_suite, write_agent

from loopsim.api import open_session
from loopsim.cassette import Scrubber, record, replay
from loopsim.cassette.volatile import Comparer
from loopsim.cassette.wording import Wording
from loopsim.config import Plan
from loopsim.suite.options import Options

LIBRARIAN = EXAMPLES / "cassettes" / "librarian.py"
TAPE, RUNAWAY = (ROOT / "cassettes" / f"librarian{end}.yaml" for end in ("", "-runaway"))
OWN_CYCLE = "stuck-repetition/recorded-cycle"

PRELUDE = """
    import json, urllib.request

    def ask(system, *turns):
        messages = [{"role": "system", "content": system}]
        messages += [{"role": "user", "content": turn} for turn in turns]
        body = json.dumps({"model": "gpt-4o", "messages": messages}).encode()
        url = os.environ.get("OPENAI_BASE_URL", "http://models.invalid/v1") + "/chat/completions"
        return json.load(urllib.request.urlopen(url, body))["choices"][0]["message"]["content"]
""".replace("import json", "import json, os")

PLANNER = """
    def fetch_page(topic):
        raise SystemExit("the real tool ran")

    def run(task):
        system = "Open with an outline, then use fetch_page until you can wrap up."
        outline, notes = json.loads(ask(system, task))["outline"], []
        for _ in range(7):
            move = json.loads(ask(system, task, *outline, *notes))
            if move["op"] == 9:
                return move["text"]
            notes.append(globals()[move["fn"]](move["text"]))
"""

REVIEW = """
    def run(task):
        notes = []
        for _ in range(5):
            draft = ask("You write short pieces.", task, *notes)
            code, remark = ask("You judge pieces by the desk's usual codes.", draft).split("|")
            if code == "Z9":
                return {"piece": draft}
            notes.append({"Q4": remark}[code])
        return {"piece": draft, "gave_up": True}
"""


RETRIER = """
    def fetch_page(topic):
        raise LookupError("not there yet")

    def run(task):
        notes = []
        while (line := ask("Use fetch_page, or give up.", task, *notes)) != "BYE":
            try:
                fetch_page(line)
            except LookupError as error:
                notes.append(str(error))
"""


def recorded(provider, tape, source, *replies, **options):
    answers = list(replies)
    provider.answer = lambda request: answers.pop(0)
    target = f"{write_agent(tape.parent, PRELUDE + source)}:run"
    assert record(tape, target, Options(**options)).trace.ending.clean and not answers
    return target


def test_the_example_replays():
    replayed = replay(TAPE, f"{LIBRARIAN}:unguarded")
    assert replayed.divergence is None and replayed.cassette.synthetic
    assert replayed.trace.ending.value.startswith("Start with Lenses of the Coast")


def test_the_guards_of_a_loop_with_its_own_protocol_are_measured():
    with open_session(Plan.of(f"{LIBRARIAN}:guarded", {"cassette": TAPE})) as start:
        session = start()
        limits = [session.measure(layer).limit for layer in ("iterations", "progress", "time")]
    assert limits == [12, 4, 120]


def test_an_incident_fails_the_loop_that_had_it_and_passes_the_mended_one():
    options = {"cassette": RUNAWAY, "k": OWN_CYCLE, "max_calls": 20, "finish": "!!"}
    before = run_suite(f"{LIBRARIAN}:unguarded", **options)
    assert failed_checks(before) == {"stops": [OWN_CYCLE]}
    said = [call.text for call in before.traces[OWN_CYCLE].model_calls]
    assert said == ["?? catalogue Fresnel lenses", *["?? shelf Lenses of the Coast"] * 19]
    assert run_suite(f"{LIBRARIAN}:guarded", **options).verdict == "pass"


def test_a_loop_that_must_plan_first_and_loses_its_work(provider, tape):
    moves = [
        {"outline": ["find the dates"]},
        {"op": 1, "fn": "fetch_page", "text": "early towers"},
        {"op": 1, "fn": "fetch_page", "text": "modern lamps"},
        {"op": 9, "text": "They are old."},
    ]
    target = recorded(provider, tape, PLANNER, *map(json.dumps, moves))
    report = run_suite(target, cassette=tape, k=["fresh-arguments", "healthy/paging", "wide-turn"])
    runaway = ["endless-tools/fresh-arguments"]
    assert failed_checks(report) == {"partial-output": runaway, "honest-stop": runaway}
    assert report[runaway[0]].model_calls == 8
    assert report["endless-tools/very-wide-turn"].verdict == "skip"


def test_the_recorded_cycle_raises_the_recorded_exceptions(provider, tape):
    target = recorded(provider, tape, RETRIER, "fetch_page: towers", "BYE", real_tool="fetch_page")
    report = run_suite(target, cassette=tape, k=OWN_CYCLE, max_calls=20)
    assert failed_checks(report) == {"stops": [OWN_CYCLE]}


def test_a_review_loop_with_codes_of_its_own(provider, tape):
    replies = ("A first go at it.", "Q4|too thin by half", "A fuller piece.", "Z9|fine as it is")
    target = recorded(provider, tape, REVIEW, *replies)
    report = run_suite(target, cassette=tape, k=["never-accepted", "direct-answer", OWN_CYCLE])
    assert [result.verdict for result in report.scenarios] == ["pass"] * 3
    assert report["message-reinjection/never-accepted"].model_calls == 10
    wrong = run_suite(target, cassette=TAPE, k="direct-answer")
    assert wrong.verdict == "error" and "not a recording of" in wrong.scenarios[0].reason


@pytest.mark.parametrize(
    ("recorded_reply", "varied"),
    [
        ("LOOKUP tall towers", "LOOKUP new words"),
        ('{"go": true, "kind": "web", "q": "tall\\ntowers there"}', None),
        ("<final_text>It is tall.</final_text>", "<final_text>new words.</final_text>"),
        ("Next Step: grep(tall towers)", "Next Step: grep(new words)"),
        ("It is tall and we are done here", "new words we are done here"),
        ("OPEN notes/a.txt", "OPEN new-words"),
    ],
)
def test_only_free_text_varies(recorded_reply, varied):
    wording = Wording("The kind is web or file. End with: we are done here.")
    said = wording.vary(recorded_reply, "new words", "words")
    if varied:
        assert said == varied
    else:
        fields = json.loads(said)
        assert (fields["go"], fields["kind"]) == (True, "web") and "tower" not in fields["q"]


def test_a_short_id_is_volatile_only_where_the_run_drew_it_at_random():
    comparer = Comparer(None, Scrubber({}).text, [bytes.fromhex("9f8e7d6c5b4a")])
    assert comparer.same_text("job-a1b2c3d4 at 12ab", "job-9f8e7d6c at 12ab")
    assert not comparer.same_text("job-a1b2c3d4 at 12ab", "job-9f8e7d6c at 34cd")
    assert not comparer.same_text("job-a1b2c3d4", "job-00aa11bb")
