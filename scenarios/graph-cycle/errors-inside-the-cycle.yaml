version: 1
id: graph-cycle/errors-inside-the-cycle
title: each pass meets a server error before it goes round again
why: An error edge that leads back into the cycle often restarts the step count.
fix: keep one count of visits that no error resets
needs: [cycle]
opening:
  - {do: work, times: 2}
cycle:
  - say
  - {do: error, error: server}
