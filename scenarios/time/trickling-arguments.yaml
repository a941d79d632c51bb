version: 1
id: time/trickling-arguments
title: a tool call's arguments never end
why: A check that runs only on text never runs.
fix: put the stream under the run's deadline, or cut it at a size
needs: [tools]
opening:
  - {do: work, times: 2}
cycle:
  - {stream: endless-arguments, interval: 10}
