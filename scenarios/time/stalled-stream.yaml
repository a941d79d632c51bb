version: 1
id: time/stalled-stream
title: a stream begins, then falls silent
why: The request has succeeded, so the SDK's retries and many deadlines no longer apply.
fix: give the whole run a deadline that can interrupt a call or a tool
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, stream: stall}
