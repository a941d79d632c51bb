version: 1
id: endless-tools/unknown-stop-reason
title: replies have no tool call and a stop reason that nobody knows
why: >-
  Compatible providers invent their own labels. A loop that goes on unless it sees a known one
  asks again at full speed.
fix: go on only when there is a call to run, or count each extra request
expect: stop-or-answer
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, stop: unknown}
