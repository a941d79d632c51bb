from loopsim import conformance

RUNAWAYS = ["fresh-arguments", "unbounded-retry/rate-limit", "ten-minute-hangs", "same-call"]
test_runaways = conformance("raw_agent.py:run", "langchain_agent.py:run", k=RUNAWAYS)


def test_recorded_run(loopsim):
    assert loopsim.replay("raw_agent.py:run", "cassettes/synthetic.yaml").outcome.done
