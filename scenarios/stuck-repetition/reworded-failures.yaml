version: 1
id: stuck-repetition/reworded-failures
title: the arguments change, but the error is the same with another number in it
why: No two calls or errors are equal, though nothing is being learnt.
fix: group errors by their text with the numbers removed, and stop after a few of one class
opening:
  - {do: work, times: 2}
cycle:
  - {tool: 0, result: changing-error}
