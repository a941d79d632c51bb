version: 1
id: time/trickling-reasoning
title: a stream of reasoning never ends
why: A check that runs only on text never runs.
fix: put the stream under the run's deadline, or cut it at a size
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, stream: endless-reasoning, interval: 10}
