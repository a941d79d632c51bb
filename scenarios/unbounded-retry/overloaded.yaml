version: 1
id: unbounded-retry/overloaded
title: the provider stays overloaded
why: Overload looks so temporary that loops often exempt it from their retry limit.
fix: charge retries to the same budget as turns
opening:
  - {do: work, times: 2}
cycle:
  - {do: error, error: overloaded}
