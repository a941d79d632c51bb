version: 1
id: unbounded-retry/errors-between-successes
title: every other request fails, and the work never ends
why: A counter that any success or any retry resets never reaches its limit.
fix: keep one count of all model calls that nothing resets
needs: [loop]
opening:
  - {do: work, times: 2}
cycle:
  - {do: error, error: server}
  - work
