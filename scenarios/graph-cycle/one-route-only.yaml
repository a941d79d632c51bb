version: 1
id: graph-cycle/one-route-only
title: the router picks the same route every time; each route is tried
why: A counter that sits in one node says nothing of a cycle that does not pass through that node.
fix: count every step of the graph, whichever node takes it
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, route: $each}
