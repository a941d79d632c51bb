version: 1
id: unbounded-retry/bad-key
title: every reply says that the key is wrong
why: A catch-all retry treats a revoked key like a blip.
fix: read the error's body, and do not retry a permanent error
opening:
  - {do: work, times: 2}
cycle:
  - {do: error, error: bad-key}
