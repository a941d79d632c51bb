version: 1
id: graph-cycle/router-never-finishes
title: the router always sends the work round again
why: The only edge out of the cycle is the model's choice.
fix: cap the rounds of the whole cycle in code, and return the latest output at the cap
needs: [cycle]
opening:
  - {do: work, times: 2}
cycle:
  - say
