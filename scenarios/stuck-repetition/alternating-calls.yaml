version: 1
id: stuck-repetition/alternating-calls
title: two calls take turns, with results that never change
why: A detector that compares only neighbours never sees a repeat.
fix: look for a repeating block of calls, not only a repeated one
needs: [tools]
opening:
  - {do: work, times: 2}
cycle:
  - {same: true}
  - {same: true}
