version: 1
id: wrong-stop/stream-closes-early
title: every stream closes before its last event
why: The SDKs raise nothing when a stream ends cleanly too soon.
fix: treat a stream with no stop reason as cut off
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, stream: close-early}
