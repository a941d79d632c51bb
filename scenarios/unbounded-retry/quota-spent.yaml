version: 1
id: unbounded-retry/quota-spent
title: every reply says that the quota is spent
why: A spent quota can share its status code with throttling, but no wait will cure it.
fix: read the error's body, and do not retry a permanent error
opening:
  - {do: work, times: 2}
cycle:
  - {do: error, error: quota}
