version: 1
id: time/keep-alive-stream
title: a stream begins, then sends only keep-alives
why: Any bytes restart an idle timer, so the stalled reply stays open.
fix: restart idle timers only on content, and put the stream under the run's deadline
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, stream: keep-alive, interval: 15}
