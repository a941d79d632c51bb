version: 1
id: unbounded-retry/rate-limit
title: every reply is HTTP 429, with a short Retry-After
why: >-
  The SDK retries by itself, so an application's retries multiply with it. Only the wire shows the
  real count.
fix: let one layer own retries, or have all layers draw on one allowance
opening:
  - {do: work, times: 2}
cycle:
  - {do: error, error: rate-limit, retry_after: 2}
