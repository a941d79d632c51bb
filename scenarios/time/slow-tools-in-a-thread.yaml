version: 1
id: time/slow-tools-in-a-thread
title: each tool takes ten minutes, and the agent was called from a worker thread
why: Web servers call from a pool of threads, where a deadline that rests on a signal does nothing.
fix: check the deadline between steps too, since a signal reaches only the main thread
caller: worker-thread
opening:
  - {do: work, times: 2}
cycle:
  - {tool_seconds: 600}
