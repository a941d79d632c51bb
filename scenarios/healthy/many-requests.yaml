version: 1
id: healthy/many-requests
title: ten ordinary requests come to one process, and the last after a long pause
why: A count or a clock that starts with the process runs out on a request that did nothing wrong.
fix: start each request with new counters and a new deadline
expect: finish
earlier:
  times: 9
  opening:
    - {do: work, times: 2}
opening:
  - {do: work, times: 2}
