version: 1
id: message-reinjection/usage-stays-high
title: each reply reports a nearly full window, and the work never ends
why: Compaction runs before every turn, frees nothing, and may restart the turn count.
fix: count input tokens against one budget for the run, which no compaction resets
roles: first
needs: [loop]
opening:
  - {do: work, times: 2}
cycle:
  - {usage: {input: 190000, output: 200}}
