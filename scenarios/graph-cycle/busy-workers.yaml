version: 1
id: graph-cycle/busy-workers
title: each visit runs a few tools, and the router never finishes
why: Each worker's own cap starts again at every visit, so the limits multiply.
fix: share one budget between the graph and its workers
needs: [cycle, tools]
opening:
  - {do: work, times: 2}
cycle:
  - {do: work, times: 3}
  - say
