version: 1
id: wrong-stop/cut-off-answer
title: every answer is cut off by the output limit
why: A cut-off reply has no tool call, so it passes for a finished one.
fix: check each reply's stop reason, and count every attempt to continue
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, stop: cut-off}
