version: 1
id: unbounded-retry/broken-arguments
title: every tool call has JSON that does not parse
why: >-
  Nothing marks the reply as cut off, so the parse error goes back to the model, often on a path
  that skips the turn counter.
fix: charge retries to the same budget as turns
opening:
  - {do: work, times: 2}
cycle:
  - {arguments: broken}
