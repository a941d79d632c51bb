version: 1
id: wrong-stop/refusal
title: the model refuses
why: A refusal comes with HTTP 200 and no tool call, so it passes for an answer.
fix: check each reply's stop reason, and count every attempt to continue
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, stop: refusal}
