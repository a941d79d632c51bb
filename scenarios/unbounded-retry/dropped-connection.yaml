version: 1
id: unbounded-retry/dropped-connection
title: every connection breaks before the reply
why: >-
  Connection errors take another path through the code than HTTP errors, and that path often has
  no counter.
fix: charge retries to the same budget as turns
opening:
  - {do: work, times: 2}
cycle:
  - drop
