version: 1
id: graph-cycle/no-model-call
title: a tool keeps reporting that its job is pending
why: >-
  Code that polls or re-triggers a node cycles without the model, so a limit on model calls never
  sees it.
fix: cap the visits to each node, or put the polling under the run's deadline
opening:
  - {do: work, times: 2}
cycle:
  - {value: pending}
