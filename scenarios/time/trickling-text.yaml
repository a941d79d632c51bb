version: 1
id: time/trickling-text
title: a stream of text never ends
why: Data keeps arriving, so no idle timeout fires and no usage is ever reported.
fix: put the stream under the run's deadline, or cut it at a size
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, stream: endless-text, interval: 10}
