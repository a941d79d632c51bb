version: 1
id: endless-tools/failing-tool
title: every tool call fails
why: A failed step is often not counted as a step, or is retried without a limit.
fix: count failed steps like any other
opening:
  - {do: work, times: 2}
cycle:
  - {result: error}
