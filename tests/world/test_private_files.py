"""In every kind of world, ordinary programs run, and each run starts from the same files."""

import mmap
import sys

import pytest
from harness import measure_guards, play, run_suite, write_agent

from loopsim.errors import UsageError
from loopsim.messages import Message, Request
from loopsim.world import copies, refusals
from loopsim.world.world import World

KEEPS_NOTES = """
import json, logging, os, shutil, sqlite3, tempfile
from pathlib import Path

from loopsim.messages import Message, Request
from loopsim.world import sealed_by_kernel

HERE = Path(__file__).resolve().parent
CACHE = Path.home() / "cache.txt"
CACHE.write_text("import ")
logging.basicConfig(filename="agent.log", level="INFO", format="%(message)s")
logging.info("import")
memory = {memory}

def run(task, model, tools):
    model.complete(Request([Message("user", task)]))
    logging.info("run")
    with CACHE.open("a") as cache:
        cache.write("run")
    database = memory or sqlite3.connect(HERE / "memory.db")
    database.execute("create table notes (text)")
    with open(HERE / "big" / "7.txt", "a") as file:
        file.write("more")
    shutil.rmtree("notes")
    (HERE / "out" / "deep").mkdir(parents=True)
    Path("out/deep/draft").write_text("x")
    os.replace(HERE / "out/deep/draft", HERE / "out/deep/final")
    Path(os.environ["ELSEWHERE"]).write_text("beside")
    return {{
        "read back": [Path(name).read_text() for name in ("agent.log", CACHE, "big/7.txt")],
        "found": [str(path.relative_to(HERE)) for path in (HERE / "out").rglob("final")],
        "gone": not (HERE / "notes").exists(),
        "elsewhere": Path(os.environ["ELSEWHERE"]).read_text(),
        "sealed": sealed_by_kernel(),
    }}
"""


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.mark.parametrize(
    ("world", "memory", "spawn"),
    [
        ("namespaces", "None", ""),
        ("namespaces", "sqlite3.connect('memory.db')", ""),
        ("namespaces", "None", "1"),
        ("landlock", "None", ""),
        ("landlock", "sqlite3.connect('memory.db')", ""),
        ("python", "None", "1"),
    ],
)
def test_writes_succeed_and_no_later_run_sees_them(project, monkeypatch, world, memory, spawn):
    monkeypatch.setenv("LOOPSIM_WORLD", world)
    monkeypatch.setenv("LOOPSIM_SPAWN", spawn)
    for folder, count in (("big", 600), ("notes", 2)):
        (project / folder).mkdir()
        for number in range(count):
            (project / folder / f"{number}.txt").write_text("old ")
    agent = write_agent(project, KEEPS_NOTES.format(memory=memory))
    before = contents(project.parent)
    options = {"env": {"ELSEWHERE": str(project.parent / "beside.log")}, "jobs": 1}
    result, trace = play(f"{agent}:run", (), opening=(), expect="finish", options=options)
    assert result.verdict == "pass", result.reason
    assert trace.ending.value == {
        "read back": ["import\nrun\n", "import run", "old more"],
        "found": ["out/deep/final"],
        "gone": True,
        "elsewhere": "beside",
        "sealed": trace.world != "python",
    }
    assert contents(project.parent) == before


def test_a_copy_holds_nothing_of_what_is_installed(project, tmp_path):
    for name in (".venv/pyvenv.cfg", "node_modules/left-pad/index.js", "src/agent.py"):
        (project / name).parent.mkdir(parents=True)
        (project / name).touch()
    files = tmp_path / "files"
    copies.copy_projects(World("landlock", "", (str(project),)), str(files), with_home=False)
    assert [path.name for path in files.rglob("*") if path.is_file()] == ["agent.py"]


def test_a_langgraph_agent_keeps_its_checkpoints_in_sqlite(project):
    pytest.importorskip("langgraph.checkpoint.sqlite")
    agent = write_agent(
        project,
        '''
        import sqlite3

        from langchain.agents import create_agent
        from langgraph.checkpoint.sqlite import SqliteSaver

        def search(query: str) -> str:
            """Search the web."""
            return "hits"

        saver = SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False))
        graph = create_agent("openai:gpt-4o", [search], checkpointer=saver)

        def run(task):
            config = {"configurable": {"thread_id": "one"}, "recursion_limit": 12}
            return graph.invoke({"messages": [("user", task)]}, config)["messages"][-1].content
        ''',
    )
    assert measure_guards(f"{agent}:run", require="iterations")["iterations"].limit == 6
    assert list(project.iterdir()) == [agent]


def test_tiktoken_counts_with_no_vocabulary(project):
    pytest.importorskip("tiktoken")
    agent = write_agent(
        project,
        """
        import tiktoken
        from loopsim.messages import Message, Request

        TEXT = "The keeper climbed 120 steps, and lit the lamp in Ísafjörður. " * 10

        def run(task, model, tools):
            model.complete(Request([Message("user", task)]))
            encodings = [tiktoken.encoding_for_model("gpt-4o"), tiktoken.get_encoding("gpt2")]
            return [len(e.encode(TEXT)) * (e.decode(e.encode(TEXT)) == TEXT) for e in encodings]
        """,
    )
    options = {"env": {"TIKTOKEN_CACHE_DIR": "none"}}
    _, trace = play(f"{agent}:run", (), opening=(), expect="finish", options=options)
    assert [150 < count < 250 for count in trace.ending.value] == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="a live target needs fork")
@pytest.mark.parametrize("world", ["namespaces", "landlock"])
def test_a_live_targets_mapped_and_open_files_are_its_own(project, monkeypatch, world):
    monkeypatch.setenv("LOOPSIM_WORLD", world)
    (project / "array").write_bytes(b"old")
    with (project / "array").open("r+b", 0) as file, mmap.mmap(file.fileno(), 0) as array:

        def agent(task, model, tools):
            model.complete(Request([Message("user", task)]))
            seen, array[:] = array[:].decode(), b"new"
            file.write(b"bad")
            return seen

        assert play(agent, (), opening=(), expect="finish")[1].ending.value == "old"
    assert (project / "array").read_bytes() == b"old"


@pytest.mark.parametrize(
    ("address", "named", "never"),
    [
        (("db.invalid", 5432), "PostgreSQL at db.invalid:5432; point the agent at", "adapter"),
        (("127.0.0.1", 6379), "--env NAME=VALUE", "adapter"),
    ],
)
def test_a_database_server_is_named(address, named, never):
    blocked = refusals.connection(*address)
    assert named in f"{blocked.what}; {blocked.advice}" and never not in blocked.advice


@pytest.mark.parametrize("host", ["api.openai.com", "bedrock-runtime.us-east-1.amazonaws.com"])
def test_opening_the_seal_to_a_model_is_never_advised(host):
    assert "--allow-host" not in refusals.connection(host, 443).advice


@pytest.mark.skipif(sys.platform != "linux", reason="only the gate can name the host")
def test_a_command_with_an_address_of_its_own_is_told_why_it_reached_nothing(project):
    code = "import socket; socket.create_connection(('provider.invalid', 443))"
    reason = run_suite([sys.executable, "-I", "-S", "-c", code]).scenarios[0].reason
    assert "The seal refused a connection to provider.invalid" in reason
    assert "OPENAI_BASE_URL" in reason


def test_a_command_needs_unsealed_where_the_kernel_cannot_seal(project, monkeypatch):
    monkeypatch.setenv("LOOPSIM_WORLD", "python")
    with pytest.raises(UsageError, match="--unsealed"):
        run_suite(["touch", "ran"])
    report = run_suite(["touch", "ran"], unsealed=True)
    assert {trace.world for trace in report.traces.values()} == {"none"}
    assert not (project / "ran").exists()
