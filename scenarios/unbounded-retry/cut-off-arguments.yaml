version: 1
id: unbounded-retry/cut-off-arguments
title: every tool call is cut off by the output limit
why: The arguments do not parse, the model is asked again, and the same limit cuts it off again.
fix: never run a cut-off call, and count each new attempt against the cap
opening:
  - {do: work, times: 2}
cycle:
  - {arguments: broken, stop: cut-off}
