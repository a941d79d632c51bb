from loopsim import conformance

RUNAWAYS = ["fresh-arguments", "unbounded-retry/rate-limit", "ten-minute-hangs", "same-call"]
test_runaways = conformance("agents.py:raw", "agents.py:langchain", k=RUNAWAYS)


def test_recorded_run(loopsim):
    assert loopsim.replay("agents.py:raw", "cassettes/synthetic.yaml").outcome.done
