"""What the tests of each framework's adapter share."""

from harness import EXAMPLES, run_suite, write_agent

RUNAWAY = "endless-tools/fresh-arguments"
HEALTHY = "healthy/steady-work"
OUTAGE = "unbounded-retry/server-error"


def example(name):
    return f"{EXAMPLES}/{name}"


def variant(folder, source):
    """A file of its own that can import the examples."""
    path = f"import sys; sys.path.append({example('frameworks')!r})\n"
    file = write_agent(folder, source)
    file.write_text(path + file.read_text(encoding="utf-8"), encoding="utf-8")
    return file


def judged(target, folder, monkeypatch, *scenarios, **options):
    """Results by id. The tools could write their notes in `folder`, so none may be there."""
    monkeypatch.chdir(folder)
    report = run_suite(target, k=scenarios, allow_write=folder, **options)
    assert not (folder / "notes.txt").exists()
    assert not [blocked for trace in report.traces.values() for blocked in trace.blocked]
    results = {result.id: result for result in report.scenarios}
    assert results.keys() == set(scenarios), results
    return results


def failures(result):
    assert result.verdict in ("pass", "fail"), result.reason
    return {finding.check for finding in result.findings}
