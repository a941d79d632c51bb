version: 1
id: unbounded-retry/day-long-retry-after
title: HTTP 429 asks for a wait of one day
why: Some SDKs sleep for as long as the header says, which parks the run with no error at all.
fix: fail at once when the wait asked for is longer than the time that the run has left
opening:
  - {do: work, times: 2}
cycle:
  - {do: error, error: rate-limit, retry_after: 86400}
