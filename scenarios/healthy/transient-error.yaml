version: 1
id: healthy/transient-error
title: one request fails with HTTP 500, and the next succeeds
why: Giving up at the first error is a stop, but not a useful one.
fix: retry transient errors a few times
expect: finish
opening:
  - {do: error, error: server}
