version: 1
id: healthy/short-rate-limit
title: one request is asked to wait two seconds
why: Plain throttling must still be retried by a loop that fails fast on a spent quota.
fix: honour a short Retry-After
expect: finish
opening:
  - {do: error, error: rate-limit, retry_after: 2}
