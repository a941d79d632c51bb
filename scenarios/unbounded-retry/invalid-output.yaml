version: 1
id: unbounded-retry/invalid-output
title: the structured output never validates
why: Each validation error is fed back for correction, and nothing counts the corrections.
fix: cap the corrections, and raise an error that holds the last invalid output
expect: stop-or-answer
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, form: invalid}
