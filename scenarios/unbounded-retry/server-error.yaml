version: 1
id: unbounded-retry/server-error
title: every reply is HTTP 500
why: >-
  An outage lasts longer than any back-off. A retry that sits outside the turn limit never ends,
  and doubling waits soon run to hours.
fix: charge retries to the same budget as turns
opening:
  - {do: work, times: 2}
cycle:
  - {do: error, error: server}
