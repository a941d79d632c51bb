version: 1
id: unbounded-retry/empty-replies
title: every reply is empty
why: >-
  An empty reply adds nothing to the transcript, so whatever made the loop ask again is still
  true.
fix: count empty replies like any other, and return the earlier work
expect: stop-or-answer
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, form: empty}
