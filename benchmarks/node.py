"""The whole suite on each Node example. Run `npm install` in examples/node first."""

import time
from contextlib import chdir
from pathlib import Path

import loopsim

if __name__ == "__main__":
    for agent in ("agent.js", "openai-agents.js", "langgraph.js"):
        started = time.monotonic()
        with chdir(Path(__file__).parent.parent / "examples" / "node"):
            report = loopsim.run(["node", agent])
        cap, deadline = (report.guards[layer].limit for layer in ("iterations", "time"))
        seconds = time.monotonic() - started
        print(f"{agent}: cap {cap}, deadline {deadline} s, {dict(report.counts)}, {seconds:.0f} s")
