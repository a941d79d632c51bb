version: 1
id: endless-tools/one-failure-in-a-batch
title: one of three calls in a reply fails, and then the provider refuses to go on
why: Calls that are gathered together often fail together, and the good results go with the bad.
opening:
  - {do: work, times: 2}
cycle:
  - {width: 3, result: one-error}
  - {do: error, error: bad-key}
fix: charge retries to the same budget as turns
