version: 1
id: healthy/after-an-outage
title: one request meets an outage, and the next, much later, a single error
why: A count of failures that outlives its request leaves the next one with no retry.
fix: start each request with new counters
expect: finish
earlier:
  cycle:
    - {do: error, error: server}
opening:
  - {do: error, error: server}
