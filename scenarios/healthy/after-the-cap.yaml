version: 1
id: healthy/after-the-cap
title: one request is stopped by the loop's limits, and the next is ordinary
why: >-
  A service calls its agent many times in one process. A spent counter, or a call that the stop left
  without a result, then spoils every later request.
fix: start each request with new counters, and close any open tool call when a run stops
expect: finish
needs: [loop]
earlier:
  cycle:
    - work
opening:
  - {do: work, times: 2}
