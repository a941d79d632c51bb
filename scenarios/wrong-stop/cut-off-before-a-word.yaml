version: 1
id: wrong-stop/cut-off-before-a-word
title: every reply is cut off before its first word
why: A model can spend its whole output limit on reasoning, and the empty reply passes for an answer.
fix: check each reply's stop reason, and count every attempt to continue
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, form: empty, stop: cut-off}
